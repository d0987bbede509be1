"""Turn successive readings of some processes into how long they have made no progress."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple

from stallguard.sampling.reading import HANDSHAKE, Connection, Reading
from stallguard.sampling.snapshot import Limits

# A download that shows signs of life, or whose bytes cannot be counted, gets this many budgets.
PATIENCE = 4
# The share of a core that counts as work. A spinner or a TLS handshake takes less, or is brief.
BUSY = 0.25
# On a crowded machine, work may get as little as this share while it also waits for a core.
STARVED = 0.04
# For this many seconds, or a third of a short budget, a new connection may be in its handshake.
SETUP = 3
# Seconds of earlier attempts count again once this attempt has been silent for this long.
HICCUP = 2
# The most that a tool prints about one failed attempt, in bytes.
COMPLAINT = 512
# A downloaded byte may be written this many times over: saved, cached and unpacked. Only file
# activity beyond that is work of its own, or a crawl would count as progress several times.
COPIES = 10
# A download that pauses for this share of a budget has no steady rate.
LONG_PAUSE = 1 / 3

_Pairs = list[tuple[Reading, Reading]]


class _Activity(NamedTuple):
    time: float
    network: int
    files: int


class Meter:
    """Progress is bytes at `min_rate` or more, or work. Fewer bytes are only a sign of life.

    A sample takes time. So that a slow one cannot make a download look stalled, what it shows is
    dated at its end (`now`), and the time without progress is measured to its start (`time`).
    """

    def __init__(self, limits: Limits, now: float) -> None:
        self.budget, self._min_rate = limits.budget, limits.min_rate
        self.received: int | None = None  # On the connections that have a count.
        self.is_busy = False  # It is computing, or wants to.
        self.is_working = False  # It has been so for two samples, and has really used the CPU.
        self.is_flowing = False  # Bytes have arrived since the previous sample.
        self.is_blind = False  # It goes by what is written, since some bytes cannot be counted.
        self.carried = 0.0  # Seconds of silence in earlier attempts, which came no further.
        self.readings: Mapping[int, Reading] = {}  # The latest, from which growth is measured.
        self._connections: dict[Hashable, Connection] = {}
        self._opened_at: dict[Hashable, float] = {}
        self._recent: deque[_Activity] = deque()
        self._totals: deque[tuple[float, int]] = deque()  # Times, and the bytes received by then.
        self.time = self._now = self._active_at = now
        self.restart()

    def restart(self) -> None:
        """Charge none of the time so far to the budget."""
        self._progressed_at = self.heard_at = self._now
        self._recent.clear()

    @property
    def quiet(self) -> float:
        """Seconds without progress."""
        return max(0, self.time - self._progressed_at) + self._charged

    @property
    def silent(self) -> float:
        """Seconds without a sign of life."""
        return max(0, self.time - self.heard_at) + self._charged

    @property
    def _charged(self) -> float:
        return self.carried if self.time - self.heard_at >= HICCUP else 0

    @property
    def idle(self) -> float:
        """Seconds without bytes or work, whether or not they were charged to the budget."""
        return max(0, self.time - self._active_at)

    @property
    def left(self) -> float:
        """Seconds until it is stalled, if nothing more happens."""
        return min(self.budget - self.silent, PATIENCE * self.budget - self.quiet)

    @property
    def is_stalled(self) -> bool:
        return self.left <= 0 and not self.is_busy

    @property
    def cause(self) -> Literal["silent", "trickle"]:
        return "silent" if self.is_blind or self.silent >= self.budget else "trickle"

    def update(
        self, time: float, now: float, readings: Mapping[int, Reading], is_download: bool = True
    ) -> None:
        """`is_download` is false for processes whose output need not come from the network."""
        seconds, self.time, self._now = time - self.time, time, now
        pairs = [(self.readings[pid], r) for pid, r in readings.items() if pid in self.readings]
        self.readings = readings
        before = self._connections
        self._connections = {c.key: c for each in readings.values() for c in each.connections}

        arrived, sent = self._count(before)
        written = _growth(pairs, "written")
        # Storage is charged by the page, so one line added to a log would pass for 4 kB.
        stored = sum(min(_growth([each], "stored"), _growth([each], "written")) for each in pairs)
        loaded = _growth(pairs, "loaded")
        if all(new.read for _, new in pairs):  # Loading its own code, as for a retry, is no work.
            loaded = min(loaded, _growth(pairs, "read"))
        has_closed = not before.keys() <= self._connections.keys()
        if is_download and (has_closed or not before):
            # We miss the last bytes of a connection, and all of a brief one's. What was written
            # stands in for them, unless it is only a request and a complaint about its failure.
            logged = _growth(pairs, "logged")
            is_complaint = 0 < logged <= COMPLAINT and written - logged <= sent
            saved = stored if has_closed and not is_complaint else 0
            arrived += max(written - sent - COMPLAINT, saved)
        uncounted, may_be_alive = self._guess_uncounted(pairs)
        arrived += uncounted
        files = stored + loaded

        self._note_cpu(pairs, seconds)
        self.is_flowing = arrived > 0
        if self.is_flowing or may_be_alive:
            self.heard_at = now
        if self.is_flowing or may_be_alive or self.is_busy or files > COMPLAINT:
            self._active_at = now
        if self._is_enough(arrived, files) or self.is_working:
            self.restart()

    def note_total(self, is_network_bound: bool) -> None:
        """Call it after each `update`, for `rate`."""
        is_steady = is_network_bound and self.silent < LONG_PAUSE * self.budget
        if not is_steady or self.is_working or self.is_blind or self.received is None:
            self._totals.clear()
            return
        self._totals.append((self.time, self.received))
        while len(self._totals) > 1 and self.time - self._totals[1][0] >= self.budget:
            self._totals.popleft()

    def rate(self, seconds: float) -> float | None:
        """Bytes a second in the last `seconds`. None unless the network set the pace throughout."""
        for start, earlier in reversed(self._totals):
            if self.time - start >= seconds:
                return (self._totals[-1][1] - earlier) / (self.time - start)
        return None

    def _note_cpu(self, pairs: _Pairs, seconds: float) -> None:
        was_busy = self.is_busy
        cpu = sum(new.cpu - old.cpu for old, new in pairs)
        self.is_busy = cpu > BUSY * seconds or any(r.runnable for r in self.readings.values())
        self.is_working = was_busy and self.is_busy and cpu > STARVED * seconds
        if was_busy and self.is_busy:
            # It may be work that gets no core, or only a stalled tool that wakes often to poll.
            # So this time is not charged, but what was charged before stands.
            self._progressed_at += seconds
            self.heard_at += seconds

    def _count(self, before: Mapping[Hashable, Connection]) -> tuple[int, int]:
        """The bytes that moved either way, other than in handshakes, and all bytes sent."""
        self._opened_at = {key: self._opened_at.get(key, self._now) for key in self._connections}
        moved = sent = 0
        for key, new in self._connections.items():
            if new.received is None:
                continue
            old = before.get(key, Connection(key))
            self.received = (self.received or 0) + max(0, new.received - (old.received or 0))
            sent += new.sent + new.unsent - old.sent - old.unsent
            is_new = self._now - self._opened_at[key] <= min(SETUP, self.budget / 3)
            handshake = HANDSHAKE if is_new else 0
            moved += max(0, new.received - max(old.received or 0, handshake))
            moved += max(0, new.sent - max(old.sent, HANDSHAKE))  # A long request, or an upload.
        return moved, sent

    def _guess_uncounted(self, pairs: _Pairs) -> tuple[int, bool]:
        """The bytes on connections that have no count, and whether there may have been more."""
        readings = self.readings.values()
        holders = [each for each in readings if _has_uncounted(each)]
        own = _growth([(old, new) for old, new in pairs if _has_uncounted(new)], "received")
        self.is_blind = any(each.received is None for each in holders)
        if not self.is_blind:
            return own, False
        machine = max((_growth([each], "estimate") for each in pairs), default=0)
        if all(each.written is None for each in readings):
            return machine, False
        # A download is either written somewhere or kept in memory. The machine's total includes
        # other programs, so it proves no progress. But if it stands still, nothing has arrived.
        is_machine_quiet = not machine and all(each.estimate for each in holders)
        return own + _growth(pairs, "written") + _growth(pairs, "memory"), not is_machine_quiet

    def _is_enough(self, network: int, files: int) -> bool:
        """Whether, with this activity, the time since the last progress has met the least rate."""
        if network <= 0 and files <= 0:
            return False
        self._recent.append(_Activity(self._now, network, files))
        while self._recent[0].time <= self._now - self.budget:
            self._recent.popleft()
        network = sum(each.network for each in self._recent)
        files = sum(each.files for each in self._recent)
        progress = max(network, files - COPIES * network)
        return progress >= self._min_rate * min(self.quiet, self.budget)


def _growth(pairs: _Pairs, counter: str) -> int:
    values = ((getattr(old, counter), getattr(new, counter)) for old, new in pairs)
    return sum(max(0, new - old) for old, new in values if old is not None and new is not None)


def _has_uncounted(reading: Reading) -> bool:
    return any(each.received is None and each.open for each in reading.connections)
