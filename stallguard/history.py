"""Where a guard's calls say what is happening: its history, and any panel that is running."""

import contextlib
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stallguard import locales, watchdog
from stallguard.policy import Rule
from stallguard.results import Action, Event, Running

KEPT_EVENTS = 10
REPORT_EVERY = 1.0
MAX_SUBJECT = 500

Text = Callable[[str], str]  # of a language

_serial = itertools.count(1)


class Call:
    """One guarded call. `subject` is its command, URL or query, and may hold credentials."""

    def __init__(
        self,
        events: deque[Event],
        tool: str,
        rule: Rule,
        subject: str | list[str],
        env: Mapping[str, str] = os.environ,
    ) -> None:
        self.id = f"{os.getpid()}-{next(_serial)}"
        self.tool, self.rule, self.unmasked = tool, rule, subject
        self.details: dict[str, Any] = {}  # fields of Running that only a download has
        self._events, self._env = events, env
        self._masked: str | None = None
        self._began = time.monotonic()
        self._reported = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def subject(self) -> str:
        if self._masked is None:
            import shlex

            from stallguard.channels import mask, secrets_of

            text = self.unmasked if isinstance(self.unmasked, str) else shlex.join(self.unmasked)
            self._masked = mask(text, secrets_of(text, self._env))[:MAX_SUBJECT]
        return self._masked

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        """Tell panels of the call until the block is left."""
        try:
            with watchdog.watching(self._report, REPORT_EVERY / 2):
                yield
        finally:
            if self._reported:
                from stallguard import panel_client

                panel_client.finished(self.id)

    def record(self, action: Action, text: Text, **details: Any) -> Event:
        from stallguard import panel_client

        texts = {lang: text(lang) for lang in locales.LANGUAGES}
        fields = self._fields() | details
        event = Event(at=time.time(), action=action, texts=texts, **fields)
        self._events.append(event)
        panel_client.event(event)
        return event

    def record_overrun(self) -> Event:
        """The notice for a call that is past its budget and goes on."""
        return self.record("notice", lambda lang: self.says("overrun", lang))

    def says(self, message: str, lang: str, **values: object) -> str:
        seconds = f"{self.rule.seconds:g}"
        return locales.text(f"watch.{message}", lang, tool=self.tool, seconds=seconds, **values)

    def _report(self, _: float) -> float:
        from stallguard import panel_client

        self._reported = True
        panel_client.running(Running(id=self.id, **self._fields() | self.details))
        return REPORT_EVERY

    def _fields(self) -> dict[str, Any]:
        return {
            "tool": self.tool,
            "kind": self.rule.kind,
            "command": self.subject,
            "elapsed": self.elapsed,
            "budget": self.rule.seconds,
        }
