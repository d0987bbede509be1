"""The state of one download, and its clock. `decision` opens with an account of the states."""

import enum
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from stallguard import channels
from stallguard.channels import Role
from stallguard.detect.process_roles import Download
from stallguard.detect.progress_meter import HICCUP, Meter
from stallguard.sampling.reading import HANDSHAKE, Connection, Phase, Reading, Wait
from stallguard.sampling.snapshot import Limits

# A process that leaves this many bytes unread is slower than its network.
BACKLOG = 4096
# After this many new connections in a row that brought nothing, a tool is in a retry loop.
RETRY_LOOP = 2
# A tool's own timeout often equals our budget, and then it fires just before ours does.
NEARLY_SPENT = 0.9
# A download that pauses for this share of a budget has no steady rate.
LONG_PAUSE = 1 / 3
# The most peers that are remembered of one download.
MAX_PEERS = 16

# An idle connection looks like a cut-off one, so a pending request says more about a stall.
_PHASES: tuple[Phase | None, ...] = ("waiting", "connecting", "transfer", None)


class State(enum.Enum):
    NETWORK = enum.auto()
    PROMPT = enum.auto()
    QUESTION = enum.auto()
    UNCONNECTED = enum.auto()
    BEHIND = enum.auto()
    BLOCKED = enum.auto()


class _Cut(NamedTuple):
    """A transfer that has gone silent mid-file."""

    received: Mapping[Hashable, int]  # On each of its connections.
    total: int  # On all connections so far.
    file_size: int | None
    silent: float
    time: float


class Clock:
    def __init__(self, limits: Limits, now: float) -> None:
        self.meter = Meter(limits, now)
        self.state = State.BLOCKED
        self.phase: Phase | None = None
        self.began = now  # For the cap on a download's whole time.
        self.is_connected = False
        self.peers: list[
            tuple[str, int]
        ] = []  # All that it has tried, the likeliest to blame first.
        self.unchanged = 0.0  # Seconds that it has been silent on the same connections.
        self._cut: _Cut | None = None  # In this attempt,
        self._abandoned: _Cut | None = None  # and in the one before.
        self._commands: set[tuple[str, ...]] = set()
        self._written = 0
        self._waited_at = now  # When it last waited for the network,
        self._waited_on: set[Hashable] = set()  # on which connections,
        self._waited_in_vain = 0.0  # and for how many seconds nothing had come by then.
        self._retries = 0
        self._totals: deque[tuple[float, int]] = deque()  # Times, and the bytes received by then.

    @property
    def is_running(self) -> bool:
        if self.state is State.UNCONNECTED:
            # It may be polling a lock. But after failed attempts, it is pausing before the next.
            was_long = self._waited_in_vain >= NEARLY_SPENT * self.meter.budget
            return was_long or self._retries >= RETRY_LOOP
        return self.state in (State.NETWORK, State.PROMPT, State.QUESTION)

    @property
    def is_stalled(self) -> bool:
        return self.is_running and self.meter.is_stalled

    @property
    def is_active(self) -> bool:
        """Whether the process is downloading, or trying to."""
        return self.state is State.BEHIND or (self.is_running and self.state is not State.QUESTION)

    @property
    def is_retrying(self) -> bool:
        """Whether it has asked again since its last progress."""
        has_heard = self.meter.quiet - self.meter.silent >= HICCUP and not self.meter.is_blind
        return self._retries > 0 or has_heard

    def rate(self, seconds: float) -> float | None:
        """Bytes a second in the last `seconds`. None unless the network set the pace throughout."""
        end, total = self._totals[-1] if self._totals else (0, 0)
        for start, earlier in reversed(self._totals):
            if end - start >= seconds:
                return (total - earlier) / (end - start)
        return None

    def update(
        self, time: float, now: float, download: Download, readings: Mapping[int, Reading]
    ) -> None:
        meter = self.meter
        meter.update(time, now, readings)
        awaited = {c.key: c for each in readings.values() for c in _awaited(each)}
        self.is_connected = bool(awaited)
        before, self.state = self.state, _state(download, readings, is_connected=bool(awaited))
        is_retry = (
            self._waited_in_vain > 0 and bool(awaited) and self._waited_on.isdisjoint(awaited)
        )
        if is_retry:
            self._retries += 1
        if not meter.silent:
            self._retries, self._waited_in_vain = 0, 0

        commands = {member.argv for member in download.members}
        written = sum(each.written or 0 for each in readings.values())
        has_new_helper = not commands <= self._commands
        has_new_prompt = self.state is State.PROMPT and written != self._written
        self._commands, self._written = commands, written
        if has_new_helper or has_new_prompt or not self._is_same_wait(time, before, is_retry):
            meter.restart()
            self._retries, self._waited_in_vain = 0, 0
        self._carry_silence(time, awaited, readings.values())
        if awaited and self.state is State.NETWORK:
            is_same = meter.silent and awaited.keys() <= self._waited_on
            self.unchanged = self.unchanged + time - self._waited_at if is_same else 0
            self._waited_at, self._waited_on = time, set(awaited)
            self._waited_in_vain = meter.silent
            suspects = sorted(awaited.values(), key=lambda each: _PHASES.index(each.phase))
            self.phase = suspects[0].phase
            tried = [(each.address, each.port) for each in suspects if each.address]
            self.peers = list(dict.fromkeys([*tried, *self.peers]))[:MAX_PEERS]
        if not (self.is_active or download.only_downloads):
            self.began = now  # A build may work for long before and between its downloads.

        # One sample may fall between two connections.
        is_network_bound = State.NETWORK in (before, self.state) and self.state is not State.BEHIND
        is_steady = is_network_bound and meter.silent < LONG_PAUSE * meter.budget
        self._note_total(time, is_steady and not meter.is_working)

    def _carry_silence(
        self, time: float, awaited: Mapping[Hashable, Connection], readings: Iterable[Reading]
    ) -> None:
        """If the tool gives up mid-file and starts again from zero, its silence adds up."""
        meter, total = self.meter, self.meter.received or 0
        sizes = [each.file_size for each in readings if each.file_size is not None]
        file_size = sum(sizes) if sizes else None
        received = {key: each.received or 0 for key, each in awaited.items()}
        large = {key: size for key, size in received.items() if size > HANDSHAKE}
        if self._cut and self._cut.received.keys() - awaited.keys():
            self._abandoned, self._cut = self._cut, None
        meter.carried = 0
        if not large or self.state is not State.NETWORK:
            return
        if (before := self._abandoned) and meter.heard_at > before.time:
            has_more = total - before.total > sum(before.received.values()) + HANDSHAKE
            if file_size is None or before.file_size is None:  # A resume would not show.
                has_resumed = before.silent < NEARLY_SPENT * meter.budget
            else:
                has_resumed = file_size > before.file_size + HANDSHAKE
            meter.carried = 0 if has_more or has_resumed else before.silent
        if meter.silent >= HICCUP:
            self._cut = _Cut(large, total, file_size, meter.silent, time)
        elif self._cut and any(received[key] > size for key, size in self._cut.received.items()):
            self._cut = None

    def _is_same_wait(self, time: float, before: State, is_retry: bool) -> bool:
        if self.state is State.UNCONNECTED:
            is_brief = time - self._waited_at < self.meter.budget
            return self._waited_in_vain > 0 and (self.is_running or is_brief)
        return self.is_running and (self.state is before or is_retry)

    def _note_total(self, time: float, is_steady: bool) -> None:
        if not is_steady or self.meter.received is None or self.meter.is_blind:
            self._totals.clear()
            return
        self._totals.append((time, self.meter.received))
        while len(self._totals) > 1 and time - self._totals[1][0] >= self.meter.budget:
            self._totals.popleft()


def _awaited(reading: Reading) -> list[Connection]:
    if reading.listening is False:
        return []
    return [each for each in reading.connections if each.open and not each.unread]


def _state(download: Download, readings: Mapping[int, Reading], is_connected: bool) -> State:
    waits = {each.wait for each in readings.values()}
    connections = [c for each in readings.values() for c in each.connections]
    if Wait.STOPPED in waits:
        return State.BLOCKED
    if Wait.PROMPT in waits or any(task.traits.asks for task in download.tasks):
        return State.PROMPT if download.is_known else State.BLOCKED
    # Helpers read their standard input all the time, so only the tools' own reading matters.
    tools = [each for each in download.members if each.step.role is not Role.OTHER]
    if readers := [each.step for each in tools if each.reading.wait is Wait.INPUT]:
        tool = channels.tool_of(readers[-1])
        if tool.asks_to_proceed and not download.tasks:
            return State.QUESTION
        return State.PROMPT if connections and tool.prompts_on_stdin else State.BLOCKED
    if download.tasks or waits & {Wait.LOCK, Wait.OUTPUT} or _shows_nothing(readings.values()):
        return State.BLOCKED
    if any(each.unread >= BACKLOG for each in connections):
        return State.BEHIND
    is_offline = bool(readings) and all(each.offline for each in readings.values())
    last = download.members[-1].step
    backs_off = not last.wrapped and channels.tool_of(last).backs_off(last)
    return State.NETWORK if is_connected or (is_offline and backs_off) else State.UNCONNECTED


def _shows_nothing(readings: Iterable[Reading]) -> bool:
    """Whether a connection has no count, and no other counter can stand in for it."""
    readings = list(readings)
    is_uncounted = any(c.received is None for each in readings for c in each.connections)
    counters = [n for each in readings for n in (each.received, each.estimate, each.written)]
    return is_uncounted and all(each is None for each in counters)
