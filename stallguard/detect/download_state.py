"""The state of one download, and its clock. `decision` opens with an account of the states."""

import enum
from collections import deque
from collections.abc import Hashable, Iterable, Mapping

from stallguard import channels
from stallguard.channels import Role
from stallguard.detect.process_roles import Download
from stallguard.detect.progress_meter import Meter
from stallguard.sampling.reading import Connection, Phase, Reading, Wait
from stallguard.sampling.snapshot import Limits

# A process that leaves this many bytes unread is slower than its network.
BACKLOG = 4096
# After this many new connections in a row that brought nothing, a tool is in a retry loop.
RETRY_LOOP = 2
# A tool's own timeout often equals our budget, and then it fires just before ours does.
NEARLY_SPENT = 0.9
# A download that pauses for this share of a budget has no steady rate.
LONG_PAUSE = 1 / 3

# An idle connection looks like a cut-off one, so a pending request says more about a stall.
_PHASES: tuple[Phase, ...] = ("waiting", "connecting", "transfer")


class State(enum.Enum):
    NETWORK = enum.auto()
    PROMPT = enum.auto()
    UNCONNECTED = enum.auto()
    BEHIND = enum.auto()
    BLOCKED = enum.auto()


class Clock:
    def __init__(self, limits: Limits, now: float) -> None:
        self.meter = Meter(limits, now)
        self.state = State.BLOCKED
        self.phase: Phase | None = None
        self.began = now  # For the cap on a download's whole time.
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
        return self.state in (State.NETWORK, State.PROMPT)

    @property
    def is_stalled(self) -> bool:
        return self.is_running and self.meter.is_stalled

    @property
    def is_active(self) -> bool:
        """Whether the process is downloading, or trying to."""
        return self.is_running or self.state is State.BEHIND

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
        awaited = {c.key: c.phase for each in readings.values() for c in _awaited(each)}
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
        if awaited and self.state is State.NETWORK:
            self._waited_at, self._waited_on = time, set(awaited)
            self._waited_in_vain = meter.silent
            self.phase = next((each for each in _PHASES if each in awaited.values()), None)
        if not (self.is_active or download.only_downloads):
            self.began = now  # A build may work for long before and between its downloads.

        # One sample may fall between two connections.
        is_network_bound = State.NETWORK in (before, self.state) and self.state is not State.BEHIND
        is_steady = is_network_bound and meter.silent < LONG_PAUSE * meter.budget
        self._note_total(time, is_steady and not meter.is_working)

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
        is_login = connections and channels.tool_of(readers[-1]).prompts_on_stdin
        return State.PROMPT if is_login else State.BLOCKED
    if download.tasks or waits & {Wait.LOCK, Wait.OUTPUT} or _shows_nothing(readings.values()):
        return State.BLOCKED
    if any(each.unread >= BACKLOG for each in connections):
        return State.BEHIND
    is_offline = bool(readings) and all(each.offline for each in readings.values())
    last = download.members[-1].step
    backs_off = not (last.wrapped or last.runs) and channels.tool_of(last).backs_off(last)
    return State.NETWORK if is_connected or (is_offline and backs_off) else State.UNCONNECTED


def _shows_nothing(readings: Iterable[Reading]) -> bool:
    """Whether a connection has no count, and no other counter can stand in for it."""
    readings = list(readings)
    is_uncounted = any(c.received is None for each in readings for c in each.connections)
    counters = [n for each in readings for n in (each.received, each.estimate, each.written)]
    return is_uncounted and all(each is None for each in counters)
