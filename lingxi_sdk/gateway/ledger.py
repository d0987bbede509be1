"""A record of recent prompts, so that a client's retry never pays for one again.

A request is a retry if it equals an earlier one whose client got no answer, or if it equals any
earlier one and its headers say that it is a retry. Other equal requests are meant: people do ask
for several answers to one prompt.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

from cachetools import TTLCache

from .answer import Answer
from .errors import ApiError, too_many_streams

WINDOW_SECONDS = 120
"""How long a prompt is remembered after its run. Clients' automatic retries come sooner."""


@dataclass(frozen=True)
class Caller:
    """One HTTP request."""

    key: Hashable
    """Equal for equal requests from one address."""
    says_retry: bool
    has_left: Callable[[], bool]


@dataclass(eq=False)
class Entry:
    """One prompt, with the caller that sent it and then its retries."""

    callers: list[Caller]
    outcome: "Future[Answer | ApiError]" = field(default_factory=Future)
    forget_at: float = math.inf

    @property
    def abandoned(self) -> bool:
        return all(caller.has_left() for caller in self.callers)


class Ledger:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._running: list[Entry] = []
        self._undelivered: list[Entry] = []
        """Runs that failed, and answers that no client has received."""
        self._delivered: TTLCache[Hashable, Entry] = TTLCache(math.inf, WINDOW_SECONDS)
        self._lock = threading.Lock()

    def admit(self, caller: Caller) -> Entry:
        """The earlier entry that `caller` retries, or else a new one with `caller` first."""
        with self._lock:
            now = time.monotonic()
            self._undelivered = [entry for entry in self._undelivered if entry.forget_at > now]
            if entry := self._retried_by(caller):
                entry.callers.append(caller)
                return entry
            if len(self._running) >= self._max_streams:
                raise too_many_streams(self._max_streams)
            self._running.append(entry := Entry([caller]))
            return entry

    def finish(self, entry: Entry, outcome: Answer | ApiError, was_sent: bool) -> None:
        """Record how a run ended. A prompt that was never sent is free to repeat."""
        with self._lock:
            self._running.remove(entry)
            if was_sent:
                entry.forget_at = time.monotonic() + WINDOW_SECONDS
                if isinstance(outcome, Answer) and not entry.abandoned:
                    self._delivered[entry.callers[0].key] = entry
                else:
                    self._undelivered.append(entry)
            entry.outcome.set_result(outcome)

    def mark_delivered(self, entry: Entry) -> None:
        """A retry has received the answer that was waiting for it."""
        with self._lock:
            if entry in self._undelivered:
                self._undelivered.remove(entry)
                self._delivered[entry.callers[0].key] = entry

    def _retried_by(self, caller: Caller) -> Entry | None:
        running = [entry for entry in self._running if entry.callers[0].key == caller.key]
        candidates = [entry for entry in running if entry.abandoned]
        candidates += [entry for entry in self._undelivered if entry.callers[0].key == caller.key]
        if candidates:
            return candidates[0]
        if caller.says_retry:
            return running[0] if running else self._delivered.get(caller.key)
        return None
