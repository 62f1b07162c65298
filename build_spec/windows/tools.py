"""What building and testing for Windows needs from the machine."""

import platform
import shutil
import sys

from build_spec.prerequisites import SetupError
from build_spec.windows import mingw

_HOW_TO_GET = {
    "wine": "Wine (Debian or Ubuntu: sudo apt install wine wine64)",
    mingw.CXX: "MinGW-w64 (Debian or Ubuntu: sudo apt install g++-mingw-w64-x86-64-posix)",
    "micromamba": "micromamba, from conda-forge, which fetches Windows' Python",
    "Xvfb": "Xvfb (Debian or Ubuntu: sudo apt install xvfb)",
}


def check_tools(*further: str) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SetupError(
            "--windows works through Wine, and so only on x86-64 Linux.",
            "On Windows itself, leave the flag out.",
        )
    needed = ("wine", mingw.CXX, "micromamba", *further)
    if missing := [name for name in needed if not shutil.which(name)]:
        raise SetupError(
            f"--windows needs {' and '.join(missing)}, which the PATH does not hold.",
            "\n".join(f"Install {_HOW_TO_GET[name]}." for name in missing),
        )
