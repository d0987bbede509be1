"""The clock of one download, which runs only while it is waiting for the network. No I/O."""

import re
from collections.abc import Hashable, Mapping
from typing import Literal

from stallguard.channels import Role
from stallguard.detect.process_roles import Member, Transfer
from stallguard.detect.progress_meter import Meter
from stallguard.sampling.reading import Connection, Phase, Reading, Wait

# Waiting for the network; at a login prompt; with bytes yet to read; with no connection to wait
# on; held up by something else.
State = Literal["network", "prompt", "behind", "apart", "elsewhere"]

# A process that leaves this much unread is slower than its network.
BACKLOG = 4096
# This many new connections in a row, each as fruitless as the last, are a retry loop.
RETRY_LOOP = 2

_PHASES: tuple[Phase, ...] = ("waiting", "connecting", "transfer")
# Options with which curl and wget sleep on purpose.
_PACED = re.compile(r"--(wait|random-wait|rate|limit-rate)(=.*)?|-[a-zA-Z]*w.*")


class Clock:
    def __init__(self, budget: float, rate: float, now: float) -> None:
        self.meter = Meter(budget, rate, now)
        self.state: State = "elsewhere"
        self.phase: Phase | None = None
        self.opaque = False
        self.noticed = False
        self._began = now
        self._commands: set[tuple[str, ...]] = set()
        # When it last waited for the network, on which connections, and for how long in vain.
        self._waited_at, self._in_vain = now, 0.0
        self._waited_on: set[Hashable] = set()
        self._retries = 0

    @property
    def is_running(self) -> bool:
        if self.state == "apart":
            # A pause might be for a lock. After several attempts, or one that used up nearly all
            # of the budget, it is a back-off.
            return self._retries >= RETRY_LOOP or self._in_vain >= 0.9 * self.meter.budget
        return self.state in ("network", "prompt")

    @property
    def is_active(self) -> bool:
        return self.is_running or self.state == "behind"

    def is_past(self, now: float, cap: float) -> bool:
        """Not while it is at work without the network: it may be installing what it fetched."""
        is_receiving = self.state == "behind" or (self.meter.flowing and self._waited_at == now)
        return now - self._began >= cap and (is_receiving or self.meter.quiet >= 1)

    def update(self, now: float, transfer: Transfer, readings: Mapping[int, Reading]) -> None:
        self.meter.update(now, readings)
        self.opaque = any(each.opaque for each in readings.values())
        awaited = {c.key: c.phase for each in readings.values() for c in _awaited(each)}
        before, self.state = self.state, _state(transfer, readings, bool(awaited))
        is_retry = self._in_vain > 0 and bool(awaited) and self._waited_on.isdisjoint(awaited)
        self._retries += is_retry
        if not self.meter.silent:
            self._retries, self._in_vain = 0, 0

        commands = {member.argv for member in transfer.members}
        if not commands <= self._commands:  # A new helper, or the next file.
            goes_on = False
        elif self.state == "apart":
            is_brief = now - self._waited_at < self.meter.budget
            goes_on = self._in_vain > 0 and (self.is_running or is_brief)
        else:
            goes_on = self.is_running and (self.state == before or is_retry)
        self._commands = commands
        if not goes_on:
            self.meter.restart()
            self._retries, self._in_vain = 0, 0
        if awaited and self.state == "network":
            self._waited_at, self._waited_on = now, set(awaited)
            self._in_vain = self.meter.silent
            # An idle connection looks like a cut-off one, so a pending request is the better guide.
            self.phase = next((each for each in _PHASES if each in awaited.values()), None)


def _awaited(reading: Reading) -> list[Connection]:
    if reading.listening is False:
        return []
    return [each for each in reading.connections if each.open and not each.unread]


def _state(transfer: Transfer, readings: Mapping[int, Reading], is_connected: bool) -> State:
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
    if transfer.tasks or waits & {Wait.LOCK, Wait.OUTPUT} or any(map(_is_blind, readings.values())):
        return "elsewhere"
    if any(each.unread >= BACKLOG for each in connections):
        return "behind"
    if is_connected:
        return "network"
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
