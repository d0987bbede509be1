"""The clock of one download, which runs only while it is waiting for the network. No I/O."""

import re
from collections.abc import Mapping
from typing import Literal

from stallguard.channels import Role
from stallguard.progress.reading import Connection, Phase, Reading, Wait
from stallguard.watch.meter import Meter
from stallguard.watch.scene import Member, Transfer

State = Literal["network", "prompt", "apart", "elsewhere"]

# A process that leaves this much unread is slower than its network.
BACKLOG = 4096
# Options with which curl and wget sleep on purpose.
_PACED = re.compile(r"--(wait|random-wait|rate|limit-rate)(=.*)?|-[a-zA-Z]*w.*")


class Clock:
    def __init__(self, budget: float, rate: float, now: float) -> None:
        self.meter = Meter(budget, rate, now)
        self.began = now
        self.state: State = "elsewhere"
        self.phase: Phase | None = None
        self.opaque = False
        self._commands: set[tuple[str, ...]] = set()
        self._gave_up_at: float | None = None

    @property
    def is_running(self) -> bool:
        return self.state in ("network", "prompt")

    def update(self, now: float, transfer: Transfer, readings: Mapping[int, Reading]) -> None:
        was_silent = self.meter.silent > 0
        self.meter.update(now, readings)
        self.opaque = any(each.opaque for each in readings.values())
        awaited = [c for each in readings.values() for c in _awaited(each)]
        phases = {each.phase for each in awaited}
        # An idle connection looks like a cut-off one, so a pending request is the better guide.
        self.phase = next((p for p in ("waiting", "connecting", "transfer") if p in phases), None)

        before, self.state = self.state, _state(transfer, readings, bool(awaited))
        if (before, self.state) == ("network", "apart") and was_silent:
            self._gave_up_at = now
        # Between two attempts the clock goes on, though only an attempt is ever aborted.
        is_retrying = (
            self._gave_up_at is not None
            and now - self._gave_up_at < self.meter.budget
            and self.state in ("network", "apart")
        )
        commands = {member.argv for member in transfer.members}
        has_moved_on = not commands <= self._commands
        self._commands = commands if has_moved_on else self._commands
        if has_moved_on or not (is_retrying or (self.is_running and self.state == before)):
            self.meter.restart()
            self._gave_up_at = None


def _awaited(reading: Reading) -> list[Connection]:
    if reading.wait is Wait.SLEEP:
        return []
    return [each for each in reading.connections if each.open and not each.unread]


def _state(transfer: Transfer, readings: Mapping[int, Reading], is_connected: bool) -> State:
    """`apart` has no connection to wait on, and `elsewhere` is held up by something else."""
    waits = {each.wait for each in readings.values()}
    connections = [c for each in readings.values() for c in each.connections]
    # Helpers read their standard input all the time. Of the tools, only pip asks for a login on it.
    reading_input = [
        member
        for member in transfer.members
        if member.step.role is not Role.OTHER
        and readings.get(member.pid, Reading()).wait is Wait.INPUT
    ]
    if Wait.STOPPED in waits:
        return "elsewhere"
    if Wait.PROMPT in waits or any(task.asks for task in transfer.tasks):
        return "prompt"
    if reading_input:
        return "prompt" if connections and reading_input[-1].step.tool == "pip" else "elsewhere"
    if transfer.tasks or waits & {Wait.LOCK, Wait.OUTPUT}:
        return "elsewhere"
    if any(each.unread >= BACKLOG for each in connections) or any(
        map(_is_blind, readings.values())
    ):
        return "elsewhere"
    if is_connected:
        return "network"
    if any(each.open and not each.unread for each in connections):
        return "elsewhere"
    is_offline = bool(readings) and all(each.offline for each in readings.values())
    return "network" if is_offline and _only_backs_off(transfer.members[-1]) else "apart"


def _is_blind(reading: Reading) -> bool:
    return reading.estimate is None and any(each.received is None for each in reading.connections)


def _only_backs_off(member: Member) -> bool:
    """Whether, idle and unconnected, it can only be about to try again: these poll no lock."""
    step = member.step
    if step.wrapped or step.runs:
        return False
    if step.tool in ("curl", "wget"):
        return not any(map(_PACED.fullmatch, member.argv))
    return step.tool == "npm"
