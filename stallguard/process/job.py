"""Windows job objects, which keep the list of a command's processes.

There are two, one inside the other. Git Bash asks to leave its job at every exec, and a daemon
asks once. Refusing would make the daemon's start fail. So the inner job lets them leave, and they
then stay in the outer job, which does not. The list is the outer job's.
"""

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
_KILL_ON_JOB_CLOSE = 0x2000
_MAX_PROCESSES = 4096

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
        ("ids", ctypes.c_size_t * _MAX_PROCESSES),
    )


class JobObject:
    """Takes in a process that was started suspended, and so has no children, and resumes it."""

    def __init__(self, pid: int, dies_with_us: bool) -> None:
        self._pid = pid
        self._outer_limits = _KILL_ON_JOB_CLOSE if dies_with_us else 0

    def __enter__(self) -> "JobObject":
        process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_TERMINATE_RESUME, 0, self._pid))
        if not process:
            raise ctypes.WinError(ctypes.get_last_error())
        self._outer = _new_job(process, self._outer_limits)
        self._inner = _new_job(process, _BREAKAWAY_OK)
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        _kernel.CloseHandle(process)
        return self

    def __exit__(self, *_: object) -> None:
        _set_limits(self._outer, 0)  # We were not killed, so background processes live on.
        _kernel.CloseHandle(self._inner)
        _kernel.CloseHandle(self._outer)

    def send_break(self) -> bool:
        """os.kill would do, but some Pythons raise SystemError in it if there is no console."""
        return bool(_kernel.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, self._pid))

    def pids(self) -> list[int]:
        found = _ProcessIds()
        _kernel.QueryInformationJobObject(
            self._outer, _BASIC_PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
        )
        return list(found.ids[: found.listed])


def _new_job(process: wintypes.HANDLE, limits: int) -> wintypes.HANDLE:
    job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    _set_limits(job, limits)
    # If Windows refuses, the job stays empty, and the processes are found by their parents.
    _kernel.AssignProcessToJobObject(job, process)
    return job


def _set_limits(job: wintypes.HANDLE, flags: int) -> None:
    limits = _Limits(flags=flags)
    _kernel.SetInformationJobObject(
        job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    )
