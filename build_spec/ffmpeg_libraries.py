"""Keeps the video codecs that come with PyAV out of the executable.

Its FFmpeg links x264 and x265, which are under the GPL, and 20 MB of other libraries that audio
does not need. FFmpeg asks some of them what they support as it starts, so each of their functions
is replaced by one that returns zero.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from build_spec.linkage import Entry

_FOLDER = re.compile(r"av(\.libs|/(\.|__dot__)dylibs)/")
_NEEDED = re.compile(
    r"(lib)?(avcodec|avdevice|avfilter|avformat|avutil|swresample|swscale|opus|mp3lame)\b"
    # What MinGW's builds of those run on.
    r"|(libgcc_s_seh|libiconv|libstdc\+\+|libwinpthread|zlib1)-"
)
# It takes no arguments, and returns zero in any thread of ours.
_ZERO_LIBRARY, _ZERO_FUNCTION = b"kernel32.dll", b"IsThreadAFiber"
_POINTER_BYTES = 8


def without_video_codecs(entries: Iterable[Entry], work: Path) -> list[Entry]:
    entries = list(entries)
    (work := work / "ffmpeg").mkdir(parents=True, exist_ok=True)
    brought = {Path(x[0]).name for x in entries if _FOLDER.match(x[0].replace("\\", "/"))}
    unneeded = {name for name in brought if not _NEEDED.match(name)}

    def replaced(entry: Entry) -> Iterator[Entry]:
        destination, source, kind = entry
        name = Path(destination).name
        if sys.platform == "win32" and name in brought:
            if name not in unneeded:
                yield destination, str(_unlinked(Path(source), unneeded, work / name)), kind
        elif name in unneeded and kind != "SYMLINK":
            yield destination, str(_empty_library(Path(source), work / name)), kind
        else:
            yield entry

    return [each for entry in entries for each in replaced(entry)]


def _unlinked(library: Path, unneeded: set[str], copy: Path) -> Path:
    """A copy that imports one function of Windows in place of all that those DLLs have.

    Under Wine no compiler could make empty ones.
    """
    import pefile

    image = pefile.PE(data=library.read_bytes(), fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
    data = bytearray(image.__data__)

    def write(address: int, content: bytes) -> None:
        start = image.get_offset_from_rva(address)
        data[start : start + len(content)] = content

    for imported in image.DIRECTORY_ENTRY_IMPORT:
        if imported.dll.decode() not in unneeded:
            continue
        row = imported.struct
        # Both names go where the DLL's was. A function's follows a hint, at an even address.
        names = _ZERO_LIBRARY + bytes(2 + row.Name % 2)
        function = (row.Name + len(names)).to_bytes(_POINTER_BYTES, "little")
        names += bytes(2) + _ZERO_FUNCTION
        assert len(names) <= len(imported.dll), imported.dll
        write(row.Name, names.ljust(len(imported.dll), b"\0"))
        for table in (row.OriginalFirstThunk, row.FirstThunk):
            write(table, function * len(imported.imports))
    copy.write_bytes(data)
    return copy


def _empty_library(library: Path, empty: Path) -> Path:
    """It has that library's names, each for a function that does nothing."""
    by_version = _exported_names(library)
    source, versions = empty.with_suffix(".c"), empty.with_suffix(".map")
    names = sorted({name for each in by_version.values() for name in each})
    source.write_text("".join(f"long {name}(void) {{ return 0; }}\n" for name in names))
    versions.write_text(
        "".join(f"{key} {{ {'; '.join(each)}; }};\n" for key, each in by_version.items() if key)
    )
    if sys.platform == "darwin":
        flags = ["-dynamiclib", "-install_name", f"@rpath/{library.name}"]
        flags += ["-compatibility_version", "9999"]
    else:
        flags = ["-shared", "-fPIC", "-s", f"-Wl,-soname,{library.name}"]
        flags += [f"-Wl,--version-script,{versions}"] if any(by_version) else []
    subprocess.run(["cc", "-w", "-fno-builtin", *flags, source, "-o", empty], check=True)
    return empty


def _exported_names(library: Path) -> dict[str, list[str]]:
    """Those of C, by their symbol version where they have one."""
    is_mac = sys.platform == "darwin"
    command = ["nm", "-gU"] if is_mac else ["nm", "--dynamic", "--defined-only"]
    listing = subprocess.run([*command, library], capture_output=True, text=True, check=True).stdout
    found = defaultdict(list)
    pattern = rf" [TDRBS] {'_' if is_mac else ''}([a-zA-Z]\w*)(?:@@(\S+))?$"
    for name, version in re.findall(pattern, listing, re.MULTILINE):
        found[version].append(name)
    return found
