"""The compiler that makes Windows' libraries on Linux."""

import os
import subprocess
from pathlib import Path

from build_spec.prerequisites import SetupError

# Of Debian's two builds, only this one has std::thread.
CC, CXX = "x86_64-w64-mingw32-gcc-posix", "x86_64-w64-mingw32-g++-posix"
STRIP = "x86_64-w64-mingw32-strip"
RUNTIME_LIBRARIES = ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll")
_NOTICE_PACKAGES = ("gcc-mingw-w64-base", "mingw-w64-common")


def version() -> str:
    return _ask("--version").splitlines()[0]


def runtime_libraries() -> list[Path]:
    return [Path(_ask(f"-print-file-name={name}")) for name in RUNTIME_LIBRARIES]


def defines(macro: str) -> bool:
    return macro in _ask("-E", "-dM", "-include", "windows.h", "-x", "c", os.devnull).split()


def notices() -> str:
    """For the runtime libraries, and the start-up code that is linked into each of ours."""
    paths = (Path("/usr/share/doc", package, "copyright") for package in _NOTICE_PACKAGES)
    try:
        return "\n\n".join(path.read_text(encoding="utf-8") for path in paths)
    except FileNotFoundError as error:
        raise SetupError(
            f"The executable must carry the licence in {error.filename}, which is missing.",
            f"Debian or Ubuntu: sudo apt install --reinstall {' '.join(_NOTICE_PACKAGES)}",
        ) from None


def _ask(*question: str) -> str:
    answer = subprocess.run([CXX, *question], capture_output=True, text=True, check=True)
    return answer.stdout.strip()
