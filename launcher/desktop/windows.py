"""The Start menu, and the user's part of the registry."""

import contextlib
import os
import subprocess
import sys
import winreg
from collections.abc import Sequence
from pathlib import Path

from runtime.errors import UsageError

assert sys.platform == "win32"

_CLASSES = "Software\\Classes"
_PROGRAM_ID = "Pannier.File"
_SUFFIXES = (".kcpps", ".kcppt", ".gguf")
# The paths travel in the environment, where they need no quoting.
_MAKE_SHORTCUT = (
    "$s = (New-Object -ComObject WScript.Shell).CreateShortcut($env:LINK_PATH); "
    "$s.TargetPath = $env:LINK_TARGET; $s.Arguments = $env:LINK_ARGUMENTS; $s.Save()"
)


def register(command: Sequence[str]) -> list[str]:
    program, arguments = command[0], subprocess.list2cmdline(command[1:])
    values = {
        _PROGRAM_ID: "Pannier model or config",
        f"{_PROGRAM_ID}\\DefaultIcon": f'"{program}",0',
        f"{_PROGRAM_ID}\\shell\\open\\command": f'"{program}" {arguments} --showgui "%1"',
    }
    for path, value in values.items():
        winreg.SetValue(winreg.HKEY_CURRENT_USER, f"{_CLASSES}\\{path}", winreg.REG_SZ, value)
    for suffix in _SUFFIXES:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, f"{_CLASSES}\\{suffix}") as key:
            with winreg.CreateKey(key, "OpenWithProgids") as offers:
                winreg.SetValueEx(offers, _PROGRAM_ID, 0, winreg.REG_SZ, "")
            # Another program's claim is left as it is. This view holds the machine's too.
            if not winreg.QueryValue(winreg.HKEY_CLASSES_ROOT, suffix):
                winreg.SetValue(key, "", winreg.REG_SZ, _PROGRAM_ID)
    link = {
        "LINK_PATH": str(_shortcut()),
        "LINK_TARGET": program,
        "LINK_ARGUMENTS": arguments,
    }
    making = ["powershell", "-NoProfile", "-Command", _MAKE_SHORTCUT]
    if subprocess.run(making, env=os.environ | link).returncode:
        raise UsageError("PowerShell did not make the Start menu's entry.", "Pin Pannier by hand.")
    return [f"HKEY_CURRENT_USER\\{_CLASSES}\\{_PROGRAM_ID}", str(_shortcut())]


def unregister() -> list[str]:
    removed = []
    for suffix in _SUFFIXES:
        with (
            contextlib.suppress(FileNotFoundError),
            winreg.OpenKey(
                winreg.HKEY_CURRENT_USER, f"{_CLASSES}\\{suffix}", access=winreg.KEY_ALL_ACCESS
            ) as key,
        ):
            if winreg.QueryValue(key, None) == _PROGRAM_ID:
                winreg.DeleteValue(key, "")
            with winreg.OpenKey(key, "OpenWithProgids", access=winreg.KEY_ALL_ACCESS) as offers:
                winreg.DeleteValue(offers, _PROGRAM_ID)
    for part in ("\\shell\\open\\command", "\\shell\\open", "\\shell", "\\DefaultIcon", ""):
        with contextlib.suppress(FileNotFoundError):
            winreg.DeleteKey(winreg.HKEY_CURRENT_USER, f"{_CLASSES}\\{_PROGRAM_ID}{part}")
            removed = [f"HKEY_CURRENT_USER\\{_CLASSES}\\{_PROGRAM_ID}"]
    if _shortcut().exists():
        _shortcut().unlink()
        removed.append(str(_shortcut()))
    return removed


def _shortcut() -> Path:
    return Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Pannier.lnk")
