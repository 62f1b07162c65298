"""Keeps set-up's paths within the 260 characters of Windows, or says at once that it cannot."""

import re
import sys
from pathlib import Path

from build_spec.prerequisites import SetupError

# With its closing zero, that is MAX_PATH. MSVC keeps to it even where Windows is set not to.
LONGEST_PATH = 259
# Apps and reports in the engine's source that no build reads. The deepest has 214 characters.
UNUSED_SOURCE = re.compile(
    r"[^/]+/vendor/llama\.cpp/"
    r"(ui/lib|ui/apps/\w+/(src|tests)|benches|examples/llama\.(android|swiftui))(/|$)"
)
# Characters below a build's folder: CUDA's object files, and about as many for the source.
BUILD_DEPTH = 140
# Its shader generator is a project within the project, with compiler trials of its own.
_VULKAN_BUILD_DEPTH = 203
# Below .venv: Qt's images, and a module of the tests' libraries with its bytecode.
VENV_DEPTH, DEV_VENV_DEPTH = 136, 174


def check_build_folder(folder: Path, flavour: str) -> None:
    depth = _VULKAN_BUILD_DEPTH if flavour == "vulkan" else BUILD_DEPTH
    _check(folder, depth, r"Set PANNIER_BUILD_CACHE to a short folder, such as C:\build.")


def check_venv_folder(folder: Path, dev_tools: bool) -> None:
    if not _python_may_exceed():
        remedy = r"Move the checkout to a short folder, such as C:\pannier."
        _check(folder, DEV_VENV_DEPTH if dev_tools else VENV_DEPTH, remedy)


def _check(folder: Path, depth: int, remedy: str) -> None:
    longest = len(str(folder)) + 1 + depth
    if sys.platform == "win32" and longest > LONGEST_PATH:
        raise SetupError(
            f"Paths in {folder} would have {longest} characters, and Windows takes {LONGEST_PATH}.",
            remedy,
        )


def _python_may_exceed() -> bool:
    if sys.platform == "win32":
        import winreg

        settings = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, settings) as key:
                return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
        except FileNotFoundError:
            return False
    return True
