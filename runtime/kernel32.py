"""The few calls to Windows that Python's library does not wrap. Each raises OSError."""

import ctypes
import msvcrt
import sys
from contextlib import ExitStack
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint64, c_void_p, c_wchar_p
from ctypes.wintypes import BOOL, DWORD, HANDLE
from pathlib import Path
from typing import IO, Any
from uuid import UUID

assert sys.platform == "win32"

_FSCTL_SET_SPARSE = 0x900C4
_RELATION_PROCESSOR_CORE = 0
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
_JOB_OBJECT_LIMIT_PROCESS_MEMORY = 0x100
_CURRENT_PROCESS = HANDLE(-1)
_SHELL_LINK_CLASS = UUID("00021401-0000-0000-c000-000000000046").bytes_le
_ISHELLLINKW = UUID("000214f9-0000-0000-c000-000000000046").bytes_le
_IPERSISTFILE = UUID("0000010b-0000-0000-c000-000000000046").bytes_le
_IN_PROCESS = 1
# Places in the interfaces' tables of methods.
_QUERY_INTERFACE, _RELEASE = 0, 2
_SET_ARGUMENTS, _SET_PATH = 11, 20
_SAVE = 6

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", DWORD),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", DWORD),
        ("affinity", c_size_t),
        ("priority_and_scheduling", DWORD * 2),
        ("io_counters", c_uint64 * 6),
        ("process_memory_bytes", c_size_t),
        ("job_memory_and_peaks", c_size_t * 3),
    )


def mark_sparse(file: IO[bytes]) -> None:
    handle, nothing = HANDLE(msvcrt.get_osfhandle(file.fileno())), (None, DWORD(0))
    code, returned_bytes = DWORD(_FSCTL_SET_SPARSE), DWORD()
    _call("DeviceIoControl", handle, code, *nothing, *nothing, byref(returned_bytes), None)


def core_records() -> bytes:
    """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX for each physical core."""
    relation, size = c_int(_RELATION_PROCESSOR_CORE), DWORD()
    # This call fails, and tells the size.
    _kernel32.GetLogicalProcessorInformationEx(relation, None, byref(size))
    records = ctypes.create_string_buffer(size.value)
    _call("GetLogicalProcessorInformationEx", relation, records, byref(size))
    return records.raw


def limit_own_memory(limit_bytes: int) -> None:
    job = HANDLE(_call("CreateJobObjectW", None, None, result=c_void_p))
    limits = _JobLimits(flags=_JOB_OBJECT_LIMIT_PROCESS_MEMORY, process_memory_bytes=limit_bytes)
    kind = c_int(_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION)
    _call("SetInformationJobObject", job, kind, byref(limits), DWORD(ctypes.sizeof(limits)))
    _call("AssignProcessToJobObject", job, _CURRENT_PROCESS)


def write_shortcut(path: Path, program: str, arguments: str) -> None:
    ole32, link, file = ctypes.OleDLL("ole32"), c_void_p(), c_void_p()
    with ExitStack() as cleanup:
        ole32.CoInitialize(None)
        cleanup.callback(ctypes.WinDLL("ole32").CoUninitialize)
        ole32.CoCreateInstance(_SHELL_LINK_CLASS, None, _IN_PROCESS, _ISHELLLINKW, byref(link))
        cleanup.callback(_call_method, link, _RELEASE)
        _call_method(link, _SET_PATH, c_wchar_p(program))
        _call_method(link, _SET_ARGUMENTS, c_wchar_p(arguments))
        _call_method(link, _QUERY_INTERFACE, ctypes.c_char_p(_IPERSISTFILE), ctypes.pointer(file))
        cleanup.callback(_call_method, file, _RELEASE)
        _call_method(file, _SAVE, c_wchar_p(str(path)), c_int(True))


def _call_method(interface: c_void_p, place: int, *arguments: Any) -> None:
    methods = ctypes.cast(interface, POINTER(POINTER(c_void_p))).contents
    signature = ctypes.WINFUNCTYPE(ctypes.HRESULT, c_void_p, *map(type, arguments))
    signature(methods[place])(interface, *arguments)


def _call(name: str, *arguments: object, result: Any = BOOL) -> int:
    function = _kernel32[name]
    function.restype = result
    if not (returned := function(*arguments)):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(returned)
