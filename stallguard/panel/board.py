"""What the panel knows: running calls, counters and the last events. In memory only; no I/O."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stallguard.results import Event, Running

RECENT = 10
RATE_SAMPLES = 60
# A guard reports each second. One that falls silent for this long was killed or suspended.
SILENCE = 6.0

COUNTED_AS = {
    "notice": ("notices",),
    "aborted": ("stalls",),
    "failed": ("stalls",),
    "recovered": ("switches",),  # Its abort was an event of its own.
    "searched": ("stalls", "switches"),
    "retried": ("stalls", "switches"),
}


@dataclass
class _Track:
    call: Running
    heard: float
    rates: deque[int] = field(default_factory=lambda: deque(maxlen=RATE_SAMPLES))


class Board:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._tracks: dict[str, _Track] = {}
        self._recent: deque[dict[str, Any]] = deque(maxlen=RECENT)
        self._stats = {"stalls": 0, "switches": 0, "notices": 0}
        self._events = 0  # Events are numbered from 1, and acknowledged up to a number.
        self._acknowledged = 0

    def running(self, call: Running) -> None:
        with self._lock:
            if call.id not in self._tracks:
                self._forget_silent()
            track = self._tracks.setdefault(call.id, _Track(call, self._clock()))
            seconds = call.elapsed - track.call.elapsed
            if call.received is not None and seconds > 0:
                gained = max(call.received - (track.call.received or 0), 0)
                track.rates.append(round(gained / seconds))
            track.call, track.heard = call, self._clock()

    def finished(self, call_id: str) -> None:
        with self._lock:
            self._tracks.pop(call_id, None)

    def event(self, event: Event) -> None:
        with self._lock:
            for counter in COUNTED_AS[event.action]:
                self._stats[counter] += 1
            self._events += 1
            self._recent.appendleft({"id": self._events, **event._asdict()})

    def acknowledge(self, seen: int | None = None) -> None:
        """End the alert, unless an event has come since the one numbered `seen`."""
        with self._lock:
            newest = self._events if seen is None else min(seen, self._events)
            self._acknowledged = max(self._acknowledged, newest)

    def state(self) -> dict[str, Any]:
        with self._lock:
            self._forget_silent()
            calm = "watching" if self._tracks else "idle"
            return {
                "mode": "alert" if self._acknowledged < self._events else calm,
                "running": [
                    {**track.call._asdict(), "rates": list(track.rates)}
                    for track in self._tracks.values()
                ],
                "stats": dict(self._stats),
                "recent": list(self._recent),
            }

    def _forget_silent(self) -> None:
        cutoff = self._clock() - SILENCE
        self._tracks = {key: track for key, track in self._tracks.items() if track.heard > cutoff}
