"""What tests do in one way on POSIX, and in another on Windows."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
# How the death of an engine is told after psutil has killed it. Windows has only the status.
KILLED = "ended with status 15" if IS_WINDOWS else "killed (SIGKILL)"
QUOTE = '"' if IS_WINDOWS else "'"
# Windows always has a display. Elsewhere the tests take it away.
NO_WINDOW = ("--skiplauncher",) if IS_WINDOWS else ()
# Windows has no such variable.
IS_WINE = IS_WINDOWS and "WINECONFIGDIR" in os.environ
# For Popen, so that a signal can reach it and its children, and not us.
OWN_TERMINAL = (
    {"creationflags": subprocess.CREATE_NO_WINDOW} if IS_WINDOWS else {"start_new_session": True}
)
# Only a process on a console can make its Ctrl-C.
_PRESS_CTRL_C = """
import ctypes, sys
kernel32 = ctypes.windll.kernel32
kernel32.FreeConsole()
assert kernel32.AttachConsole(int(sys.argv[1])) and kernel32.SetConsoleCtrlHandler(None, True)
assert kernel32.GenerateConsoleCtrlEvent(0, 0)
"""


def _can_make_symlinks():
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to("target")
        except OSError:
            return False
        return Path(folder, "link").is_symlink()


def windows_lacks(thing):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows lacks {thing}")


def wine_lacks(thing):
    return pytest.mark.skipif(IS_WINE, reason=f"Wine lacks {thing}")


HAS_SYMLINKS = _can_make_symlinks()


def signals(*names):
    """As parameters of a test. SIGKILL stands for Windows' TerminateProcess too."""
    return [
        pytest.param(name, marks=() if name in ("SIGINT", "SIGKILL") else windows_lacks(name))
        for name in names
    ]


def send_signal(process, name, to_group=False):
    """Returns the exit status that the signal would cause if it could not be caught."""
    if not IS_WINDOWS:
        (os.killpg if to_group else os.kill)(process.pid, number := getattr(signal, name))
        return -number
    if name == "SIGKILL":
        process.kill()
        return 1
    assert name == "SIGINT"
    subprocess.run([sys.executable, "-S", "-c", _PRESS_CTRL_C, str(process.pid)], check=True)
    return 0xC000013A


def ask_to_stop(process):
    send_signal(process, "SIGINT" if IS_WINDOWS else "SIGTERM")


def link(path, target):
    """Another name for a file."""
    if HAS_SYMLINKS:
        path.symlink_to(target)
        return
    try:
        path.hardlink_to(target)
    except OSError:
        shutil.copy(target, path)


def is_private(path):
    """Windows lacks modes. There, a file takes the access rules of its folder."""
    return IS_WINDOWS or path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)


def write_script(path, code):
    """A program that runs this Python code."""
    path.with_suffix(".py").write_text(code)
    command = f'"{sys.executable}" "{path.with_suffix(".py")}"'
    if IS_WINDOWS:
        (path := path.with_suffix(".bat")).write_text(f"@{command} %*\n")
    else:
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
    return path
