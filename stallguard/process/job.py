"""A Windows job object: the list of a command's processes, which none can leave unasked."""

import ctypes
import signal
import sys
from ctypes import wintypes

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4

_SET_QUOTA_TERMINATE_RESUME = 0x100 | 0x1 | 0x800
_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9
_BREAKAWAY_OK = 0x800

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _ProcessIds(ctypes.Structure):
    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("ids", ctypes.c_size_t * 4096),
    )


class Job:
    """Takes in a process that was started suspended, and so has no children, and resumes it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid

    def __enter__(self) -> "Job":
        process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_TERMINATE_RESUME, 0, self._pid))
        if not process:
            raise ctypes.WinError(ctypes.get_last_error())
        self._handle = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        # A daemon that asks to leave may: refusing would make its start fail.
        limits = _Limits(flags=_BREAKAWAY_OK)
        _kernel.SetInformationJobObject(
            self._handle, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        )
        # If this is refused, the job stays empty and the tree is found by parents alone.
        _kernel.AssignProcessToJobObject(self._handle, process)
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        _kernel.CloseHandle(process)
        return self

    def __exit__(self, *_: object) -> None:
        _kernel.CloseHandle(self._handle)

    def send_break(self) -> bool:
        """Not os.kill, which on some Pythons raises SystemError where there is no console."""
        return bool(_kernel.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, self._pid))

    def pids(self) -> list[int]:
        found = _ProcessIds()
        _kernel.QueryInformationJobObject(
            self._handle, _BASIC_PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
        )
        return list(found.ids[: found.listed])
