"""From successive readings to how long there has been no progress. No I/O."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Literal

from stallguard.sampling.reading import HANDSHAKE, Connection, Reading

# A connection that keeps trickling is given this many budgets.
PATIENCE = 4
# The share of a core that is work. A spinner or a retry's handshake takes less, or not for long.
BUSY = 0.25
# For this many seconds, the first bytes on a new connection are taken for its handshake.
SETUP = 3
# What a tool may print about one failed attempt.
COMPLAINT = 512


class Meter:
    """Progress is bytes at `rate` or more, or work. Fewer bytes are only a sign of life."""

    def __init__(self, budget: float, rate: float, now: float) -> None:
        self.budget, self.rate = budget, rate
        self.received: int | None = None
        self.busy = False
        self.flowing = False  # bytes arrived since the reading before
        self._readings: Mapping[int, Reading] = {}
        self._connections: dict[Hashable, Connection] = {}
        self._opened: dict[Hashable, float] = {}
        self._recent: deque[tuple[float, int]] = deque()
        self._now = now
        self.restart()

    def restart(self) -> None:
        """Charge none of the time so far."""
        self._progressed = self._heard = self._now
        self._recent.clear()

    @property
    def quiet(self) -> float:
        return self._now - self._progressed

    @property
    def silent(self) -> float:
        return self._now - self._heard

    @property
    def left(self) -> float:
        """Until it stalls, if nothing more happens."""
        return min(self.budget - self.silent, PATIENCE * self.budget - self.quiet)

    @property
    def stall(self) -> Literal["silent", "trickle"] | None:
        if self.left > 0 or self.busy:
            return None
        return "silent" if self.silent >= self.budget else "trickle"

    def update(self, now: float, readings: Mapping[int, Reading], fetches: bool = True) -> None:
        """`fetches` is false for processes whose output need not have come from the network."""
        seconds, self._now = now - self._now, now
        pairs = [(self._readings[pid], r) for pid, r in readings.items() if pid in self._readings]
        self._readings = readings
        before = self._connections
        self._connections = {c.key: c for r in readings.values() for c in r.connections}

        arrived, sent = self._count(before)
        arrived += max((_estimated(old, new) for old, new in pairs), default=0)
        written = sum((new.written or 0) - (old.written or 0) for old, new in pairs)
        # Storage is charged by the page, so a line added to a log would pass for 4 kB.
        stored = sum(
            min(n.stored - o.stored, (n.written or 0) - (o.written or 0)) for o, n in pairs
        )
        has_closed = not before.keys() <= self._connections.keys()
        if fetches and (has_closed or not before):
            # A connection's last bytes go unseen, as do all of a brief one's. They are written out.
            logged = sum(new.logged - old.logged for old, new in pairs)
            is_complaint = 0 < logged <= COMPLAINT and written - logged <= sent
            saved = stored if has_closed and not is_complaint else 0
            arrived += max(written - sent - COMPLAINT, saved)
        self.flowing = arrived > 0
        if self.flowing:
            self._heard = now
        self._add(arrived + stored + sum(new.loaded - old.loaded for old, new in pairs))

        was_busy = self.busy
        cpu = sum(new.cpu - old.cpu for old, new in pairs)
        self.busy = cpu > BUSY * seconds or any(each.runnable for each in readings.values())
        if self.busy and was_busy:
            self.restart()

    def _count(self, before: Mapping[Hashable, Connection]) -> tuple[int, int]:
        """Bytes that moved either way on counted connections, handshakes aside, and bytes sent."""
        self._opened = {key: self._opened.get(key, self._now) for key in self._connections}
        moved = sent = 0
        for key, new in self._connections.items():
            if new.received is None:
                continue
            old = before.get(key, Connection(key))
            self.received = (self.received or 0) + max(0, new.received - (old.received or 0))
            sent += new.sent + new.unsent - old.sent - old.unsent
            is_young = self._now - self._opened[key] <= min(SETUP, self.budget / 3)
            floor = HANDSHAKE if is_young else 0
            moved += max(0, new.received - max(old.received or 0, floor))
            moved += max(0, new.sent - max(old.sent, HANDSHAKE))  # A long request, or an upload.
        return moved, sent

    def _add(self, size: int) -> None:
        if size <= 0:
            return
        self._recent.append((self._now, size))
        while self._recent[0][0] <= self._now - self.budget:
            self._recent.popleft()
        if sum(size for _, size in self._recent) >= self.rate * min(self.quiet, self.budget):
            self.restart()


def _estimated(old: Reading, new: Reading) -> int:
    if old.estimate is None or new.estimate is None:
        return 0
    is_needed = any(each.received is None for each in new.connections)
    return new.estimate - old.estimate if is_needed else 0
