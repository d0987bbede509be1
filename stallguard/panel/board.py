"""What the panel knows: running calls, counters and the last events. In memory only; no I/O."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stallguard.events import Event, Running

RECENT = 10
# An event can be revised, and still be counted once, until this many newer ones have come.
REVISABLE = 1000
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


class _Numbered(NamedTuple):
    number: int  # Counts from 1. Alerts are acknowledged up to a number.
    event: Event

    def json(self) -> Json:
        attempts = [each._asdict() for each in self.event.attempts]
        key = self.event.id or self.number
        return self.event._asdict() | {"id": self.number, "key": key, "attempts": attempts}


class Board:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = time.time()
        self._lock = threading.Lock()
        self._tracks: dict[str, _Track] = {}
        self._events: dict[object, _Numbered] = {}  # Oldest first.
        self._counts: Counter[str] = Counter()
        self._last_number = 0
        self._acknowledged = 0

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
        """Add an event, or replace the one that it revises."""
        with self._lock:
            self._counts.update(COUNTED_AS[event.action])
            if earlier := self._events.get(event.id):
                self._counts.subtract(COUNTED_AS[earlier.event.action])
                if earlier.event.action == event.action:  # One more attempt is no new alert.
                    self._events[event.id] = earlier._replace(event=event)
                    return
                del self._events[event.id]
            self._last_number += 1
            self._events[event.id or self._last_number] = _Numbered(self._last_number, event)
            if len(self._events) > REVISABLE:
                del self._events[next(iter(self._events))]

    def acknowledge(self, seen: int | None = None) -> None:
        """End the alert, unless an event has come since the one numbered `seen`."""
        with self._lock:
            newest = self._last_number if seen is None else min(seen, self._last_number)
            self._acknowledged = max(self._acknowledged, newest)

    def state(self) -> Json:
        with self._lock:
            self._forget_silent()
            events = list(reversed(self._events.values()))
            alert = next(filter(self._is_alerting, events), None)
            return {
                "mode": "alert" if alert else "watching" if self._tracks else "idle",
                "alert": alert and alert.json(),
                "started": self._started,
                "running": [track.json() for track in self._tracks.values()],
                "stats": {name: self._counts[name] for name in COUNTERS},
                "recent": [each.json() for each in events[:RECENT]],
            }

    def _is_alerting(self, numbered: _Numbered) -> bool:
        # A crawling download is still getting somewhere, so it needs nobody's attention.
        is_crawling = numbered.event.action == "notice" and numbered.event.cause == "crawl"
        return numbered.number > self._acknowledged and not is_crawling

    def _forget_silent(self) -> None:
        cutoff = self._clock() - SILENCE
        self._tracks = {key: track for key, track in self._tracks.items() if track.heard > cutoff}
