"""End a command's processes in an order that lets tools clean up and lets nothing new start.

1. Freeze the programs that read a download through a pipe, so that they never see it end.
2. End the shells, so that the rest of the line does not run.
3. Kill the frozen readers.
4. Ask all other processes to stop, and kill those that have not stopped in time.
5. Move cut-off files away from their final names.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import psutil

from stallguard.process import partial_files
from stallguard.process.tree import Entry, Tree

# Seconds between the polite signal and the kill. Tools need under one to remove temporary files.
GRACE = 3.0
# Seconds for a shell's EXIT trap. A shell that takes longer is going on with the line.
SHELL_GRACE = 0.25
# Seconds for the later stages of a pipeline to print what they hold.
FILTER_GRACE = 1.0
# Seconds for the system to remove a killed process.
REAPING = 2.0
# Most processes end within milliseconds, so checks start close together and then slow down.
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.1


class Plan(NamedTuple):
    """Which processes to end, and which of them need more care than the polite signal."""

    shells: Collection[int] = ()  # They would run the rest of the line once the download fails.
    readers: Collection[int] = ()  # They would take a cut-off download for a complete one.
    filters: Collection[int] = ()  # They print what they hold, and exit, when their input ends.
    interrupted: Collection[int] = ()  # They clean up after Ctrl-C, but not after SIGTERM.
    only: Collection[int] | None = None  # These and their descendants; None for the whole tree.


class Ended(NamedTuple):
    survivors: tuple[int, ...]  # Processes that could not be ended.
    partial_files: tuple[str, ...]  # Where the cut-off files are now.


def terminate(tree: Tree, plan: Plan, announce: Callable[[Ended], None] | None = None) -> Ended:
    """End the processes that `plan` names.

    `announce` is told of the result just before the tool is ended. An agent stops reading a
    command's output when the command exits.
    """
    members = tree.members(fresh=True)
    parent_ids = {each.parent for each in members if each.pid in (plan.only or ())}
    # A script that goes on would run its next line at once, before the cut file has been moved.
    with _frozen([each for each in members if each.pid in parent_ids and not each.is_agent]):
        return _end(tree, plan, announce)


def end_shells(tree: Tree, shells: Collection[int], release: Callable[[], None]) -> None:
    """End a line whose download a shim has aborted. `release` lets that shim exit."""
    targets = _Targets(tree, shells)
    stages = [each.pid for each in targets.living() if each.parent in shells]
    targets.end_shells(shells)
    release()
    targets.wait(FILTER_GRACE, stages)  # `| tail` prints once the shim has gone.


def _end(tree: Tree, plan: Plan, announce: Callable[[Ended], None] | None) -> Ended:
    targets = _Targets(tree, plan.only)
    files = partial_files.find(each.process for each in targets.living())
    moved: tuple[str, ...] = ()
    if announce:
        beyond_us = tuple(each.pid for each in targets.living() if not _may_signal(each))
        moved = () if beyond_us else partial_files.set_aside(files)
        announce(Ended(beyond_us, moved))

    _each(targets.living(plan.readers), psutil.Process.suspend)
    targets.end_shells(plan.shells)
    # In `curl … | sudo sh` we cannot stop the reader. Ending curl would make root run half a
    # script, so curl is left to hang.
    is_safe = all(map(_may_signal, targets.living(plan.readers)))
    targets.kill(plan.readers)
    if is_safe:
        living = targets.living()
        # A shim passes the signal on. A second one would interrupt the tool's clean-up.
        shims = {each.pid for each in living if each.is_shim}
        asked = [
            each for each in living if each.pid not in plan.filters and each.parent not in shims
        ]
        if _ask_to_stop(tree, asked, plan):
            targets.wait(GRACE)
        targets.kill()
    survivors = tuple(each.pid for each in targets.living())
    return Ended(survivors, () if survivors else (*moved, *partial_files.set_aside(files)))


class _Targets:
    """The processes being ended, with any that they start meanwhile."""

    def __init__(self, tree: Tree, only: Collection[int] | None) -> None:
        self._tree = tree
        self._is_whole_tree = only is None
        self._chosen = set(only or ())
        self._entries: dict[int, Entry] = {}

    def living(self, pids: Collection[int] | None = None) -> list[Entry]:
        # Targets are remembered. Once we have ended a parent, the tree may drop its children.
        for entry in self._tree.members(fresh=True):
            is_chosen = entry.pid in self._chosen or entry.parent in self._entries
            if self._is_whole_tree or is_chosen:
                self._entries[entry.pid] = entry
        wanted = (each for each in self._entries.values() if pids is None or each.pid in pids)
        return [each for each in wanted if each.is_alive()]

    def end_shells(self, shells: Collection[int]) -> None:
        _each(self.living(shells), psutil.Process.terminate)
        self.wait(SHELL_GRACE, shells)
        self.kill(shells)

    def kill(self, pids: Collection[int] | None = None) -> None:
        self.wait(REAPING, pids, force=True)

    def wait(
        self, seconds: float, pids: Collection[int] | None = None, force: bool = False
    ) -> None:
        deadline, pause = time.monotonic() + seconds, FIRST_PAUSE
        while (left := [*filter(_may_signal, self.living(pids))]) and time.monotonic() < deadline:
            if force:
                _each(left, psutil.Process.kill)
            self._tree.pause(pause)
            pause = min(2 * pause, LONGEST_PAUSE)


def _ask_to_stop(tree: Tree, members: list[Entry], plan: Plan) -> bool:
    """Send the polite signal. False if there is none to send."""
    if sys.platform == "win32":
        # Ctrl-Break goes to a whole group: without one of its own, to the user's shell too.
        child = tree.child if plan.only is None else None
        return bool(child and child.has_own_group and child.job.send_break())
    else:  # noqa: RET505 (mypy reads platform checks only in this form)
        # If we ignore SIGINT, the tool has inherited that, and would only wait to be killed.
        interrupted = () if signal.getsignal(signal.SIGINT) is signal.SIG_IGN else plan.interrupted
        # They are frozen while the signals go out, so that none reacts to another's exit. Python
        # tools are not: a frozen process takes a signal on whichever thread wakes first, and
        # Python's main thread would stay blocked on its socket.
        with _frozen([each for each in members if each.pid not in interrupted]):
            for member in members:
                polite = signal.SIGINT if member.pid in interrupted else signal.SIGTERM
                with contextlib.suppress(psutil.Error):
                    member.process.send_signal(polite)
        return True


@contextlib.contextmanager
def _frozen(members: list[Entry]) -> Iterator[None]:
    _each(members, psutil.Process.suspend)
    try:
        yield
    finally:
        _each(members, psutil.Process.resume)


def _each(members: Iterable[Entry], action: Callable[[psutil.Process], None]) -> None:
    for member in members:
        with contextlib.suppress(psutil.Error):
            action(member.process)


def _may_signal(member: Entry) -> bool:
    """False for another user's process, as under sudo."""
    if sys.platform != "win32":
        try:
            os.kill(member.pid, 0)
        except OSError as error:
            return not isinstance(error, PermissionError)
    return True
