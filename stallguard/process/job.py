"""Windows job objects, which keep the list of a command's processes.

There are two, one inside the other. Git Bash asks to leave its job at every exec, and a daemon
asks once. Refusing would make the daemon's start fail. So the inner job lets them leave, and they
then stay in the outer job, which does not. The list is the outer job's.
"""

import ctypes
import signal
import subprocess
import sys
from ctypes import wintypes

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4

_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9
_BREAKAWAY_OK = 0x800
_KILL_ON_JOB_CLOSE = 0x2000
_MAX_PROCESSES = 4096

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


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

    def __init__(self, process: subprocess.Popen[bytes], dies_with_us: bool) -> None:
        self._pid = process.pid
        # Popen's own handle has every right. A sandbox may refuse to open another.
        self._handle = wintypes.HANDLE(process._handle)  # type: ignore[attr-defined]
        self._outer_limits = _KILL_ON_JOB_CLOSE if dies_with_us else 0

    def __enter__(self) -> "JobObject":
        self._outer = _new_job(self._handle, self._outer_limits)
        self._inner = _new_job(self._handle, _BREAKAWAY_OK)
        ctypes.WinDLL("ntdll").NtResumeProcess(self._handle)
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
