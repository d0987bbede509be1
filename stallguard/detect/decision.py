"""Look at a running command, and say which of its downloads earn a notice or an abort."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import psutil

from stallguard import sampling
from stallguard.detect.download_state import Clock
from stallguard.detect.indirect import as_downloading
from stallguard.detect.process_roles import Member, Scene, Transfer, steps_in
from stallguard.detect.progress_meter import PATIENCE, Meter
from stallguard.process.launch import Dialect
from stallguard.process.start import Child
from stallguard.process.terminate import Plan
from stallguard.process.tree import Entry, Tree
from stallguard.sampling import Reading
from stallguard.stall import Stall

Cause = Literal["silent", "trickle", "cap", "prompt"]

# Most downloads begin within these first seconds, so looks are closer together then.
STARTING = 2.0
# Their tools are written in Python, which tidies up after Ctrl-C but not after SIGTERM.
_INTERRUPTED = ("pip", "conda", "huggingface")


class Limits(NamedTuple):
    budget: float
    rate: float
    cap: float | None


class Finding(NamedTuple):
    stall: Stall  # `stall.aborted` says whether to abort
    process: psutil.Process


class Judge:
    def __init__(
        self, child: Child, command: str | list[str], dialect: Dialect, limits: Limits
    ) -> None:
        self.tree = Tree(child)
        self._child, self._command, self._dialect, self._limits = child, command, dialect, limits
        self._line = steps_in(command, dialect)
        self._entries: dict[int, Entry] = {}
        self._bystanders = Meter(limits.budget, limits.rate, 0)
        self._watched: list[tuple[Transfer, Clock]] = []

    def keep_to(self, limits: Limits, now: float) -> None:
        """Under changed limits, every clock begins again."""
        if limits != self._limits:
            self._limits, self._watched = limits, []
            self._bystanders = Meter(limits.budget, limits.rate, now)

    def pause(self, now: float) -> float:
        """Seconds until the next regular look, or until a budget ends if that is sooner."""
        regular = sampling.INTERVAL / (3 if now < STARTING else 1)
        ends = [clock.meter.left + 0.01 for _, clock in self._watched if clock.meter.left > 0]
        return min(regular, self._limits.budget / 4, *ends)

    def look(self, now: float) -> Iterator[Finding]:
        scene = self._scene()
        read = functools.cache(self._read)
        clocks = {transfer.pid: clock for transfer, clock in self._watched}
        self._watched = [
            (each, clocks.get(each.pid) or Clock(self._limits.budget, self._limits.rate, now))
            for each in (*scene.transfers, *scene.scripts)
        ]
        for transfer, clock in self._watched:
            readings = {m.pid: r for m in transfer.members if (r := read(m.pid))}
            clock.update(now, transfer, as_downloading(transfer, readings, self._child.env))
        if any(each.named for each in scene.transfers):
            fetching = {m.pid for t in scene.transfers if t.only_fetches for m in t.members}
            others = {pid: r for pid in scene.members.keys() - fetching if (r := read(pid))}
            self._bystanders.update(now, others, fetches=False)
        for transfer, clock in self._watched:
            if clock.is_active and (finding := self._weigh(now, scene, transfer, clock)):
                yield finding

    def details(self) -> dict[str, object]:
        """What a panel shows of the download that is being waited for, if there is one."""
        waiting = [(t, clock) for t, clock in self._watched if clock.is_active and not t.guessed]
        if not waiting:
            return {}
        transfer, clock = max(waiting, key=lambda pair: pair[1].meter.quiet)
        step = transfer.named or transfer.step
        return {
            "kind": "download",
            "budget": self._limits.budget,
            "quiet": clock.meter.quiet,
            "received": clock.meter.received,
            "channel": step.channel,
            "host": step.host or transfer.step.host,
        }

    def plan(self) -> Plan:
        """How to end the tree as it is now."""
        scene = self._scene(fresh=True)
        members = scene.members.values()
        interrupted = {m.pid for m in members if m.step.channel in _INTERRUPTED}
        filters = scene.filters()
        return Plan(scene.shells(), scene.readers() - filters, filters, interrupted)

    def _weigh(self, now: float, scene: Scene, transfer: Transfer, clock: Clock) -> Finding | None:
        meter, (budget, _, cap) = clock.meter, self._limits
        is_attended = not self._child.capture and self._child.reads_terminal
        cause: Cause = meter.stall or "trickle"
        is_due = bool(meter.stall) and self._all_stalled() and not (clock.opaque and is_attended)
        if clock.state == "prompt":
            if is_attended:
                return None
            cause, is_due = "prompt", meter.quiet >= budget * (PATIENCE if _may_be_seen() else 1)
        elif cap and transfer.named and clock.is_past(now, cap):
            cause, is_due = "cap", True
        if transfer.in_shell and transfer.named and clock.phase != "connecting":
            is_due &= transfer.named.last  # Else the shell may be at its next statement.
        if is_due and scene.may_abort(transfer):
            return self._finding(now, transfer, clock, cause, aborted=True)

        # The clock of another process may have begun one look later, and then an abort follows.
        margin = min(sampling.INTERVAL, budget / 2) if transfer.named and meter.stall else 0
        if meter.quiet < budget + margin or meter.busy or clock.noticed:
            return None
        clock.noticed = True
        return self._finding(now, transfer, clock, cause, aborted=False)

    def _all_stalled(self) -> bool:
        """An abort ends the whole tree, so nothing in it may be getting anywhere."""
        rivals = [clock for each, clock in self._watched if each.only_fetches]
        is_idle = self._bystanders.stall is not None
        return is_idle and all(clock.is_running and clock.meter.stall for clock in rivals)

    def _finding(
        self, now: float, transfer: Transfer, clock: Clock, cause: Cause, aborted: bool
    ) -> Finding:
        process = self._entries[transfer.pid].process
        cwd, env = self._child.cwd, self._child.env
        with contextlib.suppress(psutil.Error, OSError):
            cwd, env = process.cwd(), process.environ() or env
        stall = Stall(
            step=transfer.named or transfer.step,
            live=transfer.step,
            command=self._command,
            seconds=(cause == "cap" and self._limits.cap) or self._limits.budget,
            elapsed=now,
            phase=clock.phase,
            cause=cause,
            aborted=aborted,
            shell=self._dialect,
            cwd=cwd,
            env=env,
        )
        return Finding(stall, process)

    def _scene(self, fresh: bool = False) -> Scene:
        self._entries = {each.pid: each for each in self.tree.members(fresh)}
        root = Member(self._child.process.pid, os.getpid(), tuple(self._child.argv))
        return Scene(self._line, root, _members(self._entries.values()))

    def _read(self, pid: int) -> Reading | None:
        try:
            return sampling.read(self._entries[pid].process)
        except psutil.AccessDenied:
            return Reading(opaque=True)
        except (psutil.Error, OSError):  # It has just ended.
            return None


def _members(entries: Iterable[Entry]) -> Iterator[Member]:
    for entry in entries:
        with contextlib.suppress(psutil.Error, OSError):
            try:
                argv = entry.process.cmdline()
            except psutil.AccessDenied:
                argv = [entry.process.name()]
            yield Member(entry.pid, entry.parent, tuple(argv))


def _may_be_seen() -> bool:
    """Whether a person could have a prompt before them, on a terminal or in a window."""
    has_desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    return bool(has_desktop) or os.isatty(0)
