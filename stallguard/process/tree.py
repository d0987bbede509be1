"""Which processes belong to a command, orphans included."""

import contextlib
import functools
import operator
import os
import sys
import time

import psutil

from stallguard.process.start import MARKER, Child

# Calls that look within this many seconds of each other share one list of the machine's processes.
SHARED_FOR = 0.05

_BY_AGE = operator.attrgetter("order")


class Entry:
    """A process as it was when first seen, when its parent was most likely still alive."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.process = psutil.Process(pid)
        with self.process.oneshot():
            self.parent = self.process.ppid()
            self.order = (self.process.create_time(), pid)

    @functools.cached_property
    def marker(self) -> str | None:
        with contextlib.suppress(psutil.Error, OSError):
            return self.process.environ().get(MARKER)
        return None


class Tree:
    """A daemon, which has left both its parent and its session, is no longer the command's."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self._members: dict[int, Entry] = {}
        self._seen: dict[int, Entry] = {}

    def members(self, fresh: bool = False) -> list[Entry]:
        """The living processes, each parent before its children."""
        root = self.child.process.pid
        if sys.platform == "win32":
            # A dead parent's id is soon reused here, so only the job can say who belongs.
            known = _still_running(self._members)
            found = _entries(self.child.job.pids() or _descendants(root), known).values()
            self._members = {each.pid: each for each in sorted(found, key=_BY_AGE)}
        else:
            table = _table.read(fresh)
            self._members = {pid: each for pid, each in self._members.items() if pid in table}
            newcomers = [each for pid, each in table.items() if self._seen.get(pid) is not each]
            self._seen = table
            for entry in sorted(newcomers, key=_BY_AGE):
                if entry.pid == root or entry.parent in self._members or self._is_orphan(entry):
                    self._members[entry.pid] = entry
        return [entry for entry in self._members.values() if _is_alive(entry.process)]

    def _is_orphan(self, entry: Entry) -> bool:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                if self.child.has_own_group:
                    return os.getsid(entry.pid) == self.child.process.pid
                return os.getsid(entry.pid) == os.getsid(0) and entry.marker == self.child.marker
        return False


class _Table:
    """The machine's processes. Each is examined once, however many calls are watched."""

    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self._read_at = float("-inf")

    def read(self, fresh: bool) -> dict[int, Entry]:
        age = time.monotonic() - self._read_at
        entries = self._entries
        if age > 5:  # Long enough for an id to have been used again.
            entries = _still_running(entries)
        if fresh or age > SHARED_FOR:
            self._entries = entries = _entries(psutil.pids(), entries)
            self._read_at = time.monotonic()
        return entries


_table = _Table()


def _entries(pids: list[int], known: dict[int, Entry]) -> dict[int, Entry]:
    entries = {}
    for pid in pids:
        try:
            entries[pid] = known.get(pid) or Entry(pid)
        except (psutil.Error, OSError):
            continue
    return entries


def _still_running(entries: dict[int, Entry]) -> dict[int, Entry]:
    return {pid: each for pid, each in entries.items() if each.process.is_running()}


def _descendants(pid: int) -> list[int]:
    with contextlib.suppress(psutil.Error):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []


def _is_alive(process: psutil.Process) -> bool:
    try:
        # On Windows there are no zombies, and asking for a status lists every process.
        return sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False
