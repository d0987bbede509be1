"""One guarded call, which reports to its guard's history and to any panel that is running."""

import contextlib
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stallguard import locales, watchdog
from stallguard.events import Action, Event, Progress, Running
from stallguard.policy import Rule
from stallguard.results import Outcome

KEPT_EVENTS = 10
FIRST_REPORT = 0.5  # A call that ends sooner is never shown, and never opens a socket.
REPORT_EVERY = 1.0
MAX_SUBJECT = 500
# Bytes arrive in bursts, so a rate over less time than this would jump up and down.
RATE_WINDOW = 2.0

_serial = itertools.count(1)


class Throughput:
    """The bytes and the current rate of all the downloads of one call."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.rate: float | None = None
        self._by_pid: dict[int, int] = {}
        self._samples: deque[tuple[float, int]] = deque()

    def update(self, now: float, downloads: Sequence[Progress]) -> None:
        """Call it when the counts are taken: the time between two reports is not theirs."""
        counts = {each.pid: each.received for each in downloads if each.received is not None}
        if not counts:
            if not downloads and self._samples and now - self._samples[-1][0] < RATE_WINDOW:
                return  # A short gap, as between two files, keeps the rate.
            # With no download, nothing arrives. With one that has no count, the rate is unknown.
            self.rate = None if downloads or self.received is None else 0
            self._samples.clear()
            return
        for pid, count in counts.items():
            before = self._by_pid.get(pid, 0)
            # A lower count belongs to the next download of the same process.
            self.received = (self.received or 0) + (count - before if count >= before else count)
        self._by_pid |= counts
        self._samples.append((now, self.received or 0))
        while len(self._samples) > 1 and now - self._samples[1][0] >= RATE_WINDOW:
            self._samples.popleft()
        (start, first), (_, last) = self._samples[0], self._samples[-1]
        self.rate = (last - first) / (now - start) if now - start >= RATE_WINDOW else None


class Call:
    """`subject` is the call's command, URL or query, and may hold credentials."""

    def __init__(
        self,
        events: deque[Event],
        tool: str,
        rule: Rule,
        subject: str | list[str],
        env: Mapping[str, str] = os.environ,
        lang: str | None = None,
    ) -> None:
        self.id = f"{os.getpid()}-{next(_serial)}"
        self.tool, self.rule, self.unmasked = tool, rule, subject
        self.lang = locales.language(lang)
        self._events, self._env = events, env
        self._masked: str | None = None
        self.began = time.monotonic()
        self._is_reported = False
        self._throughput = Throughput()
        self._quietest: Progress | None = None
        self._active: dict[object, Sequence[Progress]] = {}
        self._observing = threading.Lock()
        # In a lent shim: it sends our progress to `run`, which shows it as part of its line.
        self.forward: Callable[[Sequence[Progress]], None] | None = None
        self.reaches_agent = True  # False if its events are only for the panel.
        self.last_outcome: Outcome | None = None  # Of the latest run of its command.

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def subject(self) -> str:
        """With its credentials masked."""
        if self._masked is None:
            # This import and those of panel_client wait, because most calls end unreported.
            import shlex

            from stallguard.redact import mask, secrets_of

            text = self.unmasked if isinstance(self.unmasked, str) else shlex.join(self.unmasked)
            self._masked = mask(text, secrets_of(text, self._env))[:MAX_SUBJECT]
        return self._masked

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        """Show the call in panels until the block is left."""
        try:
            with watchdog.watching(self._report, FIRST_REPORT):
                yield
        finally:
            if self._is_reported:
                from stallguard import panel_client

                panel_client.finished(self.id)

    def observe(self, downloads: Sequence[Progress], source: object = None) -> None:
        """Take note of the downloads that are active at this check, even if there is none.

        `source` tells the reports of a line's shims from each other, and from our own.
        """
        if self.forward:
            return self.forward(downloads)
        with self._observing:
            self._active = {key: each for key, each in self._active.items() if key is not source}
            if downloads:
                self._active[source] = downloads
            active = [each for group in self._active.values() for each in group]
            if downloads or not active:  # Otherwise there is no new count.
                self._throughput.update(time.monotonic(), active)
            self._quietest = max(active, key=lambda each: each.quiet, default=None)
        return None

    def record(self, action: Action, text: Callable[[str], str], **fields: Any) -> Event:
        """Add an event. `text` gives its message in a language, and `fields` are those of Event."""
        from stallguard import panel_client

        event = Event(
            at=time.time(),
            tool=self.tool,
            kind=self.rule.kind,
            command=self.subject,
            elapsed=self.elapsed,
            budget=self.rule.seconds,
            action=action,
            texts={lang: text(lang) for lang in locales.LANGUAGES},
            lang=self.lang,
            told=self.reaches_agent,
        )._replace(**fields)
        self._events.append(event)
        panel_client.event(event)
        return event

    def adopt(self, events: Sequence[Event]) -> None:
        """Add the events of an inner guard, which has sent them to the panels itself."""
        self._events.extend(events)

    def record_overrun(self) -> Event:
        """The notice for a call that is past its timer and runs on."""
        facts = {"tool": self.tool, "seconds": f"{self.rule.seconds:g}"}
        return self.record(
            "notice",
            lambda lang: locales.text("command.overrun", lang, **facts),
            cause="overrun",
            told=False,
        )

    def _report(self, _: float) -> float | None:
        from stallguard import panel_client

        if self.forward:
            return None
        self._is_reported = True
        running = Running(
            id=self.id,
            tool=self.tool,
            kind="download" if self._quietest else self.rule.kind,
            command=self.subject,
            elapsed=self.elapsed,
            download=self._quietest,
            received=self._throughput.received,
            rate=self._throughput.rate,
        )
        panel_client.running(running)
        return REPORT_EVERY
