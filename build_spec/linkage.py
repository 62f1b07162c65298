"""Which libraries the Linux executable brings, and what it asks of the system."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Destination, source, and PyInstaller's name for the kind of file.
Entry = tuple[str, str, str]

# What docs/reference/executable.md promises. A build takes on the needs of the system that it is
# made on.
MINIMUM_VERSIONS = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30)}
# Any other system library is left to the system. Graphics drivers and desktop themes load into
# our process, and would break on an older copy of their own libstdc++, GLib or X11.
_BROUGHT = re.compile(
    r"lib(python3|ssl|crypto|ffi|z|bz2|lzma|gomp|uuid|sqlite3|mpdec|expat)[\d.]*\.so"
    # Small, and missing on many desktops.
    r"|libxcb-(cursor|icccm|image|keysyms|render-util|util)\.so"
)


@dataclass(frozen=True)
class Needs:
    libraries: tuple[str, ...]
    # By GLIBC or GLIBCXX: the latest version of any symbol.
    versions: dict[str, tuple[int, ...]]


@cache
def needs_of(path: Path) -> Needs:
    listing = subprocess.run(["objdump", "-p", path], capture_output=True, text=True).stdout
    versions: dict[str, tuple[int, ...]] = {}
    for family, number in re.findall(
        r" (GLIBC|GLIBCXX)_([\d.]+)$", listing.partition("Version References")[2], re.MULTILINE
    ):
        version = tuple(map(int, number.split(".")))
        versions[family] = max(version, versions.get(family, version))
    return Needs(tuple(re.findall(r"^\s*NEEDED\s+(\S+)", listing, re.MULTILINE)), versions)


def needed_only(entries: Sequence[Entry]) -> list[Entry]:
    """One copy of each library that something uses, and none that should be the system's."""
    libraries, kept = {}, []
    for entry in entries:
        folder, _, name = entry[0].rpartition("/")
        if (
            entry[2] != "BINARY"
            or (folder and not folder.endswith("Qt/lib"))
            or name.startswith("libpython")
        ):
            kept.append(entry)
        elif folder or _BROUGHT.match(name):
            libraries[name] = entry
    for _, source, _ in kept:
        # The list grows as it is walked.
        kept += [libraries.pop(x) for x in needs_of(Path(source)).libraries if x in libraries]
    return kept


def elf_files(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in folder.rglob("*") if path.is_file() and is_elf(path)]


def latest_versions(paths: Iterable[Path]) -> dict[str, tuple[tuple[int, ...], Path]]:
    """By family: the latest version that any needs, and a file that does."""
    needs = sorted(
        (v, path, family) for path in paths for family, v in needs_of(path).versions.items()
    )
    return {family: (version, path) for version, path, family in needs}
