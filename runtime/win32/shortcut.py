"""Writes a Windows shortcut through the shell's own interface, which needs no other program."""

import ctypes
import sys
from contextlib import ExitStack
from ctypes import POINTER, byref, c_int, c_void_p, c_wchar_p
from pathlib import Path
from typing import Any
from uuid import UUID

assert sys.platform == "win32"

_SHELL_LINK_CLASS = UUID("00021401-0000-0000-c000-000000000046").bytes_le
_ISHELLLINKW = UUID("000214f9-0000-0000-c000-000000000046").bytes_le
_IPERSISTFILE = UUID("0000010b-0000-0000-c000-000000000046").bytes_le
_IN_PROCESS = 1
# Places in the interfaces' tables of methods.
_QUERY_INTERFACE, _RELEASE = 0, 2
_SET_ARGUMENTS, _SET_PATH = 11, 20
_SAVE = 6


def write_shortcut(path: Path, program: str, arguments: str) -> None:
    """Raises OSError."""
    ole32, link, file = ctypes.OleDLL("ole32"), c_void_p(), c_void_p()
    with ExitStack() as cleanup:
        ole32.CoInitialize(None)
        cleanup.callback(ctypes.WinDLL("ole32").CoUninitialize)
        ole32.CoCreateInstance(_SHELL_LINK_CLASS, None, _IN_PROCESS, _ISHELLLINKW, byref(link))
        cleanup.callback(_call, link, _RELEASE)
        _call(link, _SET_PATH, c_wchar_p(program))
        _call(link, _SET_ARGUMENTS, c_wchar_p(arguments))
        _call(link, _QUERY_INTERFACE, ctypes.c_char_p(_IPERSISTFILE), ctypes.pointer(file))
        cleanup.callback(_call, file, _RELEASE)
        _call(file, _SAVE, c_wchar_p(str(path)), c_int(True))


def _call(interface: c_void_p, place: int, *arguments: Any) -> None:
    methods = ctypes.cast(interface, POINTER(POINTER(c_void_p))).contents
    signature = ctypes.WINFUNCTYPE(ctypes.HRESULT, c_void_p, *map(type, arguments))
    signature(methods[place])(interface, *arguments)
