"""Find a process's children without the list of all processes, which a sandbox may deny."""

import contextlib
import os
import sys

# macOS fills the buffer that it is given, and leaves out the rest.
MOST_CHILDREN = 4096


def can_see() -> bool:
    """On Linux, a sandbox may have no /proc, or the host's, in which processes have other ids."""
    return sys.platform != "linux" or os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


def descendants(pid: int) -> list[int]:
    """`pid` and all processes below it, each parent before its children."""
    found = [pid]
    for parent in found:  # The list grows as we go.
        found += children(parent)
    return found


def children(pid: int) -> list[int]:
    """Empty if the process has ended, or if its children cannot be seen."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            return _from_libproc(pid)
        if sys.platform == "linux" and os.path.exists("/proc/thread-self/children"):  # Not always.
            return _from_proc(pid)
        return _from_psutil(pid)
    return []


def _from_proc(pid: int) -> list[int]:
    found: list[int] = []
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as ids:
            found += map(int, ids.read().split())
    return found


def _from_libproc(pid: int) -> list[int]:
    """psutil asks sysctl for kern.proc.all, which Codex's sandbox denies.

    proc_listchildpids is in libproc.h, with no manual page. In XNU's libproc.c it returns the
    number of ids, not of bytes, and 0 if the call is refused.
    """
    import ctypes

    ids = (ctypes.c_int * MOST_CHILDREN)()
    count = ctypes.CDLL("/usr/lib/libproc.dylib").proc_listchildpids(pid, ids, ctypes.sizeof(ids))
    return list(ids[: max(count, 0)])


def _from_psutil(pid: int) -> list[int]:
    import psutil

    with contextlib.suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []
