"""The compiler that makes Windows' libraries on Linux."""

import subprocess
from pathlib import Path

# Of Debian's two builds, only this one has std::thread.
CC, CXX = "x86_64-w64-mingw32-gcc-posix", "x86_64-w64-mingw32-g++-posix"
STRIP = "x86_64-w64-mingw32-strip"
RUNTIME_LIBRARIES = ("libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll")


def version() -> str:
    return _ask("--version").splitlines()[0]


def runtime_libraries() -> list[Path]:
    return [Path(_ask(f"-print-file-name={name}")) for name in RUNTIME_LIBRARIES]


def _ask(question: str) -> str:
    answer = subprocess.run([CXX, question], capture_output=True, text=True, check=True)
    return answer.stdout.strip()
