"""End a command's processes in the order that lets tools tidy up and lets nothing new begin."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import psutil

from stallguard.process.tree import Entry, Tree

# From the polite signal to force.
GRACE = 3.0
# For a shell to run its EXIT trap. One that outlives this meant to go on with the line.
SHELL_GRACE = 0.25
# For the system to take away what was killed.
REAPING = 2.0


class Plan(NamedTuple):
    """The processes that need more care than the polite signal."""

    shells: Collection[int] = ()  # would run the rest of the line once the download fails
    readers: Collection[int] = ()  # would take the end of a cut-off download for its real end
    filters: Collection[int] = ()  # print the output so far, and leave, when their input ends
    interrupted: Collection[int] = ()  # tidy up after Ctrl-C, but not after SIGTERM


def end(tree: Tree, plan: Plan) -> tuple[int, ...]:
    """End the whole tree. Returns the processes that could not be ended."""

    def living(pids: Collection[int] | None = None) -> list[Entry]:
        return [each for each in tree.members(fresh=True) if pids is None or each.pid in pids]

    def settle(seconds: float, pids: Collection[int] | None, force: bool = False) -> None:
        deadline, pause = time.monotonic() + seconds, 0.005
        while (left := [*filter(_is_ours, living(pids))]) and time.monotonic() < deadline:
            _each(left if force else (), psutil.Process.kill)
            if tree.child.wait(pause):  # Output is still read, or a tool could not say goodbye.
                time.sleep(pause)
            pause = min(2 * pause, 0.1)

    _each(living(plan.readers), psutil.Process.suspend)
    _each(living(plan.shells), psutil.Process.terminate)
    settle(SHELL_GRACE, plan.shells)
    settle(REAPING, plan.shells, force=True)
    # With `curl … | sudo sh`, ending curl would have root run half a line: it is left to hang.
    is_safe = all(map(_is_ours, living(plan.readers)))
    settle(REAPING, plan.readers, force=True)
    if is_safe:
        if _ask_to_leave(tree, [each for each in living() if each.pid not in plan.filters], plan):
            settle(GRACE, None)
        settle(REAPING, None, force=True)
    return tuple(each.pid for each in living())


def _ask_to_leave(tree: Tree, members: list[Entry], plan: Plan) -> bool:
    """All are frozen first, so that none acts on seeing another go. False if we cannot ask."""
    if sys.platform == "win32":
        # Without a group of its own, Ctrl-Break would reach the user's shell too.
        return tree.child.has_own_group and tree.child.job.send_break()
    else:  # noqa: RET505 (mypy reads platform checks only in this form)
        # An ignored SIGINT is inherited, and would only make the tool wait for force.
        interrupted = () if signal.getsignal(signal.SIGINT) is signal.SIG_IGN else plan.interrupted
        _each(members, psutil.Process.suspend)
        try:
            for member in members:
                polite = signal.SIGINT if member.pid in interrupted else signal.SIGTERM
                with contextlib.suppress(psutil.Error):
                    member.process.send_signal(polite)
        finally:
            _each(members, psutil.Process.resume)
        return True


def _each(members: Iterable[Entry], action: Callable[[psutil.Process], None]) -> None:
    for member in members:
        with contextlib.suppress(psutil.Error):
            action(member.process)


def _is_ours(member: Entry) -> bool:
    """Whether we may signal it, which we may not under sudo."""
    if sys.platform != "win32":
        try:
            os.kill(member.pid, 0)
        except OSError as error:
            return not isinstance(error, PermissionError)
    return True
