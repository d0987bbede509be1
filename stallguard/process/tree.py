"""Which processes belong to a command.

Its descendants do, and so do orphans that are still in its session. A daemon, which has left both
its parent and its session, does not. On Windows, a job object lists the processes.
"""

import contextlib
import functools
import operator
import os
import sys
import threading
import time

import psutil

from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.process.start import MARKER, Child

# Calls that sample within this many seconds of each other share one list of all processes.
SHARED_FOR = 0.05
# After this many seconds without a sample, a known id may belong to a new process.
ID_REUSED_AFTER = 5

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

    @functools.cached_property
    def is_shell(self) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            return name_of(self.process.name()) in POSIX_SHELLS
        return False

    def is_listening(self) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            return any(c.status == psutil.CONN_LISTEN for c in self.process.net_connections("tcp"))
        return False

    def is_alive(self) -> bool:
        try:
            if sys.platform == "win32":  # It has no zombies, and a status costs a list of all.
                return self.process.is_running()
            return self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.AccessDenied:
            return True
        except psutil.Error:
            return False


class Tree:
    """The processes of one command. Any thread may ask."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self._members: dict[int, Entry] = {}
        self._seen: dict[int, Entry] = {}
        self._lock = threading.Lock()

    def members(self, fresh: bool = False) -> list[Entry]:
        """The living processes, each parent before its children."""
        with self._lock:
            found = self._in_job() if sys.platform == "win32" else self._in_table(fresh)
            self._members = {each.pid: each for each in found}
        return found

    def _in_job(self) -> list[Entry]:
        """A dead parent's id is soon reused on Windows, so only the job can say who belongs."""
        listed: list[int] = []
        if sys.platform == "win32":
            listed = self.child.job.pids()
        pids = listed or _descendants(self.child.process.pid)
        self._seen = _entries(pids, _still_running(self._seen))
        entries = sorted(self._seen.values(), key=_BY_AGE)
        return without_servers(entries, self.child.process.pid)

    def _in_table(self, fresh: bool) -> list[Entry]:
        table = _table.read(fresh)
        known = [each for pid, each in self._members.items() if pid in table]
        newcomers = [each for pid, each in table.items() if self._seen.get(pid) is not each]
        self._seen = table
        found: dict[int, Entry] = {}
        # Known members are judged again: `pg_ctl start` is the server's parent for a while.
        for entry in (*known, *sorted(newcomers, key=_BY_AGE)):
            descends = entry.pid == self.child.process.pid or entry.parent in found
            if (descends or self._is_orphan(entry)) and entry.is_alive():
                found[entry.pid] = entry
        return list(found.values())

    def _is_orphan(self, entry: Entry) -> bool:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                if self.child.has_own_group:
                    return os.getsid(entry.pid) == self.child.process.pid
                # It shares our session with strangers, so it must be known or carry the marker.
                return os.getsid(entry.pid) == os.getsid(0) and (
                    entry.pid in self._members or entry.marker == self.child.marker
                )
        return False


class ForeignTree(Tree):
    """A process that we did not start, and its descendants."""

    def __init__(self, root: Entry) -> None:
        self._root = root
        self._members = {}

    def members(self, fresh: bool = False) -> list[Entry]:
        self._members = _entries(_descendants(self._root.pid), _still_running(self._members))
        # On Windows we are one of its children, since we cannot fork to leave it.
        return sorted((e for e in self._members.values() if e.pid != os.getpid()), key=_BY_AGE)


def without_servers(entries: list[Entry], root: int) -> list[Entry]:
    """Windows has no sessions. There, a daemon is an orphan that listens, or whose child does.

    A shell is never one, because Git Bash makes an orphan at every exec. `entries` are by age.
    """
    tops: dict[int, Entry] = {}
    for entry in entries:
        tops[entry.pid] = tops.get(entry.parent, entry)
    orphaned = [e for e in entries if tops[e.pid].pid != root and not tops[e.pid].is_shell]
    daemons = {tops[each.pid] for each in orphaned if each.is_listening()}
    return [each for each in entries if tops[each.pid] not in daemons]


class _Table:
    """The machine's processes. Each is examined once, however many calls are watched."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Also for a forked child, in which the lock may be held for ever."""
        self._entries: dict[int, Entry] = {}
        self._read_at = float("-inf")
        self._lock = threading.Lock()

    def read(self, fresh: bool) -> dict[int, Entry]:
        with self._lock:
            age = time.monotonic() - self._read_at
            if fresh or age > SHARED_FOR:
                known = _still_running(self._entries) if age > ID_REUSED_AFTER else self._entries
                self._entries = _entries(psutil.pids(), known)
                self._read_at = time.monotonic()
            return self._entries


_table = _Table()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_table.reset)


def _entries(pids: list[int], known: dict[int, Entry]) -> dict[int, Entry]:
    entries = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error, OSError):  # It has just ended.
            entries[pid] = known.get(pid) or Entry(pid)
    return entries


def _still_running(entries: dict[int, Entry]) -> dict[int, Entry]:
    return {pid: each for pid, each in entries.items() if each.process.is_running()}


def _descendants(pid: int) -> list[int]:
    with contextlib.suppress(psutil.Error):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []
