"""What set-up needs from the machine. Any Python 3 from 3.6 on can read this file."""

import importlib.util
import os
import shutil
import subprocess
import sys

LEAST_PYTHON = (3, 11)

_GET_COMPILER = {
    "darwin": "Run: xcode-select --install",
    "win32": 'Install the Visual Studio Build Tools with "Desktop development with C++", or add '
    "that workload in the Visual Studio Installer. The released pannier.exe needs no compiler.",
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
    chosen = _chosen_compiler()
    if _compiler_is_on_path() or (not chosen and _visual_studio_has_compiler()):
        return
    raise SetupError(
        "The engine is built from source, and there is no C++ compiler"
        + (f" named {chosen}, as CXX asks." if chosen else "."),
        _GET_COMPILER.get(sys.platform, _GET_COMPILER["linux"]),
    )


def check_compiler_on_path() -> None:
    """Ninja does not look for Visual Studio, as the wheel's build does."""
    if sys.platform == "win32" and not _compiler_is_on_path():
        raise SetupError(
            "This build needs the C++ compiler on the PATH.",
            'Start run.py from Visual Studio\'s "x64 Native Tools Command Prompt".',
        )


def _chosen_compiler() -> str:
    chosen = os.environ.get("CXX", "").strip()
    # It may be a path with spaces, or a command with flags.
    return chosen if not chosen or shutil.which(chosen) else chosen.split()[0]


def _compiler_is_on_path() -> bool:
    chosen = _chosen_compiler()
    return any(map(shutil.which, [chosen] if chosen else ["c++", "g++", "clang++", "cl"]))


def _visual_studio_has_compiler() -> bool:
    """Its installer comes with every workload, and stays when the last is removed."""
    locator = r"%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe"
    compiler = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
    query = [
        "-prerelease",
        "-products",
        "*",
        "-requires",
        compiler,
        "-property",
        "installationPath",
    ]
    try:
        return bool(subprocess.check_output([os.path.expandvars(locator), *query]).strip())
    except (OSError, subprocess.CalledProcessError):
        return False
