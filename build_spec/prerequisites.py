"""What set-up needs from the machine. Any Python 3 from 3.6 on can read this file."""

import importlib.util
import os
import shutil
import sys

LEAST_PYTHON = (3, 11)

_GET_COMPILER = {
    "darwin": "Run: xcode-select --install",
    "win32": 'Install the Visual Studio Build Tools, with "Desktop development with C++".',
    "linux": "Debian or Ubuntu: sudo apt install build-essential. "
    "Fedora: sudo dnf install gcc-c++. Arch: sudo pacman -S base-devel.",
}


class SetupError(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"Error: {cause}\n{remedy}")


def check_python() -> None:
    if sys.version_info < LEAST_PYTHON:
        raise SetupError(
            "Pannier needs Python {}.{} or newer, and this is {}.{}.".format(
                *LEAST_PYTHON, *sys.version_info[:2]
            ),
            "Get one from python.org or your package manager, and start run.py with it.",
        )


def check_venv() -> None:
    if not all(map(importlib.util.find_spec, ("venv", "ensurepip"))):
        raise SetupError(
            "This Python cannot make virtual environments.",
            "Debian or Ubuntu: sudo apt install python{}.{}-venv".format(*sys.version_info[:2]),
        )


def check_compiler() -> None:
    chosen = os.environ.get("CXX", "").split()[:1]
    if any(map(shutil.which, chosen or ["c++", "g++", "clang++", "cl"])):
        return
    installer = r"%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe"
    if not chosen and shutil.which(os.path.expandvars(installer)):
        return
    raise SetupError(
        "The engine is built from source, and there is no C++ compiler"
        + (f" named {chosen[0]}, as CXX asks." if chosen else "."),
        _GET_COMPILER.get(sys.platform, _GET_COMPILER["linux"]),
    )
