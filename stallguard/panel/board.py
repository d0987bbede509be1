"""What the panel knows: running calls, counters and the last events. In memory only; no I/O."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stallguard.events import Event, Running

RECENT = 10
RATE_SAMPLES = 60
# A guard reports each second. One that falls silent for this long was killed or suspended.
SILENCE = 6.0

COUNTERS = ("stalls", "switches", "notices")
COUNTED_AS = {
    "notice": ("notices",),
    "aborted": ("stalls",),
    "failed": ("stalls",),
    "recovered": ("stalls", "switches"),
    "searched": ("stalls", "switches"),
    "retried": ("stalls", "switches"),
}

Json = dict[str, Any]


@dataclass
class _Track:
    call: Running
    heard: float
    rates: deque[int] = field(default_factory=lambda: deque(maxlen=RATE_SAMPLES))

    def json(self) -> Json:
        download = self.call.download and self.call.download._asdict()
        return self.call._asdict() | {"download": download, "rates": list(self.rates)}


class Board:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = time.time()
        self._lock = threading.Lock()
        self._tracks: dict[str, _Track] = {}
        self._recent: deque[Json] = deque(maxlen=RECENT)
        self._counts: Counter[str] = Counter()
        self._last_id = 0
        self._alert: Json | None = None  # The newest event that waits to be acknowledged.

    def running(self, call: Running) -> None:
        with self._lock:
            if call.id not in self._tracks:
                self._forget_silent()
            track = self._tracks.setdefault(call.id, _Track(call, self._clock()))
            track.call, track.heard = call, self._clock()
            if call.rate is not None:
                track.rates.append(round(call.rate))

    def finished(self, call_id: str) -> None:
        with self._lock:
            self._tracks.pop(call_id, None)

    def event(self, event: Event) -> None:
        with self._lock:
            self._counts.update(COUNTED_AS[event.action])
            self._last_id += 1
            attempts = [each._asdict() for each in event.attempts]
            self._recent.appendleft(event._asdict() | {"id": self._last_id, "attempts": attempts})
            # A crawling download is still getting somewhere, so it needs nobody's attention.
            if (event.action, event.cause) != ("notice", "crawl"):
                self._alert = self._recent[0]

    def acknowledge(self, seen: int | None = None) -> None:
        """End the alert, unless it is for a later event than the one whose id is `seen`."""
        with self._lock:
            if self._alert and (seen is None or seen >= self._alert["id"]):
                self._alert = None

    def state(self) -> Json:
        with self._lock:
            self._forget_silent()
            return {
                "mode": "alert" if self._alert else "watching" if self._tracks else "idle",
                "alert": self._alert,
                "started": self._started,
                "running": [track.json() for track in self._tracks.values()],
                "stats": {name: self._counts[name] for name in COUNTERS},
                "recent": list(self._recent),
            }

    def _forget_silent(self) -> None:
        cutoff = self._clock() - SILENCE
        self._tracks = {key: track for key, track in self._tracks.items() if track.heard > cutoff}
