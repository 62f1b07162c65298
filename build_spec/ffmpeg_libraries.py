"""Keeps the video codecs that come with PyAV out of the executable.

Its FFmpeg links x264 and x265, which are under the GPL, and 20 MB of other libraries that audio
does not need. Only calls that we never make would reach them.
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
_IMPORT_BYTES = 20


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
    """A copy that does not ask for those DLLs. Under Wine no compiler could make empty ones."""
    import pefile

    data = bytearray(library.read_bytes())
    image = pefile.PE(data=bytes(data), fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
    imports = [(x.dll.decode(), x.struct.get_file_offset()) for x in image.DIRECTORY_ENTRY_IMPORT]
    kept = b"".join(data[at : at + _IMPORT_BYTES] for name, at in imports if name not in unneeded)
    start, size = imports[0][1], len(imports) * _IMPORT_BYTES
    # A row of zeros ends the table.
    data[start : start + size] = kept.ljust(size, b"\0")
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
