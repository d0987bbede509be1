"""Which processes belong to a command.

Its descendants do, and so do orphans that are still in its session. A daemon, which has left both
its parent and its session, does not. On Windows, a job object lists the processes.
"""

import contextlib
import operator
import os
import sys
import threading
import time
from collections.abc import Iterable

import psutil

from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.process import LIFELINE, ONLY_REPORTS, OPTIONS, launch
from stallguard.process.children import descendants
from stallguard.process.start import MARKER, Child

# Calls that sample within this many seconds of each other share one list of all processes.
SHARED_FOR = 0.05
# After this many seconds without a sample, a known id may belong to a new process.
ID_REUSED_AFTER = 5
# A process that is no shell has started its final program within this many seconds.
SETTLES_WITHIN = 2

# On macOS, psutil raises the last two when a sandbox refuses a call.
REFUSED = (psutil.Error, OSError, RuntimeError, SystemError)

_BY_AGE = operator.attrgetter("order")


class Entry:
    """A process. `parent` is the one that it had when first seen, which was most likely alive."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.process = psutil.Process(pid)
        with self.process.oneshot():
            self.parent = self.process.ppid()
            self.order = (self.process.create_time(), pid)
        self.argv: list[str] = []  # These two are as of the last `update`.
        self.env: dict[str, str] = {}
        self.is_agent = False  # It is an agent or one of its servers, and no command.
        self.has_own_guard = False  # It is another guard, or is watched by one.
        self._settles_at = time.monotonic() + SETTLES_WITHIN
        self._is_settled = False

    def update(self) -> None:
        """Read its arguments and variables again, if it may have started another program."""
        if self._is_settled:
            return
        with contextlib.suppress(*REFUSED):
            if (argv := self.process.cmdline()) != self.argv:
                self._settles_at = time.monotonic() + SETTLES_WITHIN
                self.argv, self.env = argv, {}
                self.env = self.process.environ()
        may_exec = self.is_shell or self.is_shim or time.monotonic() < self._settles_at
        self._is_settled = not may_exec

    @property
    def is_shell(self) -> bool:
        return bool(self.argv) and name_of(self.argv[0]).lstrip("-") in POSIX_SHELLS

    @property
    def is_shim(self) -> bool:
        return launch.shim_call(self.argv) is not None

    def is_listening(self) -> bool:
        with contextlib.suppress(*REFUSED):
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
    """The process `root` and all that belongs to it. Any thread may ask.

    `marker` is the value of MARKER that we gave it. `child` is there if `run` has started it.
    """

    def __init__(self, root: int, marker: str, child: Child | None = None) -> None:
        self.root, self.marker, self.child = root, marker, child
        self._members: dict[int, Entry] = {}
        self._seen: dict[int, Entry] = {}
        self._guards: set[Entry] = set()  # They have been seen with a child of another marker.
        self._lock = threading.Lock()

    def member(self, pid: int) -> Entry | None:
        """As of the latest call of `members`."""
        return self._members.get(pid)

    def members(self, fresh: bool = False) -> list[Entry]:
        """The processes, each parent before its children. Some may be zombies."""
        with self._lock:
            found = self._in_job() if sys.platform == "win32" else self._in_table(fresh)
            self._members = {each.pid: each for each in found}
            self._mark(found)
        # A shim's lifeline is the guard's own child, and none of the command's work.
        return [each for each in found if LIFELINE not in each.argv[3:4]]

    def pause(self, seconds: float) -> None:
        """Wait, and keep reading the output: a tool that cannot print does not exit."""
        if not self.child or self.child.wait(seconds):
            time.sleep(seconds)

    def _mark(self, members: list[Entry]) -> None:
        watched = set()
        for entry in members:
            entry.update()
            marker = entry.env.get(MARKER, self.marker)
            has_other_marker = marker != self.marker and entry.pid != self.root
            is_watching = entry.is_shim and ONLY_REPORTS not in entry.env.get(OPTIONS, "")
            if has_other_marker and (parent := self._members.get(entry.parent)):
                self._guards.add(parent)
            if has_other_marker or is_watching or entry.parent in watched:
                watched.add(entry.pid)
        self._guards.intersection_update(members)
        for entry in members:
            entry.has_own_guard = entry.pid in watched or entry in self._guards

    def _in_job(self) -> list[Entry]:
        """A dead parent's id is soon reused on Windows, so only the job can say who belongs."""
        listed: list[int] = []
        if sys.platform == "win32" and self.child:
            listed = self.child.job.pids()
        pids = listed or set(descendants(self.root)).difference(self._own_processes())
        self._seen = _entries(pids, _still_running(self._seen))
        entries = sorted(self._seen.values(), key=_BY_AGE)
        for entry in entries:
            entry.update()
        return without_servers(entries, self.root)

    def _own_processes(self) -> list[int]:
        """We are part of the tree if it is our parent's, as under DSH."""
        return descendants(os.getpid()) if self.root == os.getppid() else []

    def _in_table(self, fresh: bool) -> list[Entry]:
        try:
            table = _table.read(fresh)
        except REFUSED:  # A sandbox denies the list of all processes.
            table = _entries(descendants(self.root), self._seen)
        known = [each for pid, each in self._members.items() if pid in table]
        newcomers = [each for pid, each in table.items() if self._seen.get(pid) is not each]
        self._seen = table
        found: dict[int, Entry] = {}
        # Known members are judged again: `pg_ctl start` is the server's parent for a while.
        for entry in (*known, *sorted(newcomers, key=_BY_AGE)):
            descends = entry.pid == self.root or entry.parent in found
            if entry.pid != os.getpid() and (descends or self._is_orphan(entry)):
                found[entry.pid] = entry
        return list(found.values())

    def _is_orphan(self, entry: Entry) -> bool:
        if sys.platform != "win32" and self.child:
            with contextlib.suppress(OSError):
                if self.child.has_own_group:
                    return os.getsid(entry.pid) == self.root
                # It shares our session with strangers, so it must be known or carry the marker.
                if os.getsid(entry.pid) == os.getsid(0):
                    return entry.pid in self._members or self._is_stray(entry)
        return False

    def _is_stray(self, entry: Entry) -> bool:
        """Whether the command has started it. What we start with its variables is not its work."""
        ancestor: Entry | None = entry
        while ancestor and ancestor.parent != os.getpid():
            ancestor = self._seen.get(ancestor.parent) if ancestor.parent != ancestor.pid else None
        if ancestor and os.getpid() != 1:  # In a container, process 1 is given every orphan.
            return False
        entry.update()
        return entry.env.get(MARKER) == self.marker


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


def _entries(pids: Iterable[int], known: dict[int, Entry]) -> dict[int, Entry]:
    entries = {}
    for pid in pids:
        with contextlib.suppress(*REFUSED):  # It has just ended.
            entries[pid] = known.get(pid) or Entry(pid)
    return entries


def _still_running(entries: dict[int, Entry]) -> dict[int, Entry]:
    return {pid: each for pid, each in entries.items() if each.process.is_running()}
