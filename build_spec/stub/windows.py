"""Windows cannot replace a process, so there the stub waits, and looks after the console."""

import contextlib
import ctypes
import signal
import subprocess
import sys

assert sys.platform == "win32"

_HIDE, _SHOW = 0, 5
# The bootloader and the stub. A shell would be a third.
_OUR_PROCESSES = 2


def run_application(command: list[str], window_is_coming: bool) -> int:
    # Or the application would look for its libraries in our temporary folder.
    ctypes.windll.kernel32.SetDllDirectoryW(None)
    # Ctrl-C reaches the application too, and it decides.
    signal.signal(signal.SIGINT, lambda *_: None)
    if window_is_coming and _owns_console():
        _show_console(_HIDE)
    if exit_code := subprocess.call(command):
        keep_console_open()
    return exit_code


def keep_console_open() -> None:
    """A console that a double-click made would close with the explanation unread."""
    if _owns_console() and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        _show_console(_SHOW)
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            input("Press Enter to close.")


def _owns_console() -> bool:
    room = (ctypes.c_uint32 * 8)()
    return int(ctypes.windll.kernel32.GetConsoleProcessList(room, len(room))) == _OUR_PROCESSES


def _show_console(how: int) -> None:
    ctypes.windll.kernel32.GetConsoleWindow.restype = ctypes.c_void_p
    console = ctypes.c_void_p(ctypes.windll.kernel32.GetConsoleWindow())
    ctypes.windll.user32.ShowWindow(console, how)
