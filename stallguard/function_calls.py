"""Timers for tools that are Python functions. A function can be abandoned, but not killed."""

import contextvars
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from stallguard import hints, locales, policy, watchdog
from stallguard.config import Config
from stallguard.history import Call

T = TypeVar("T")
U = TypeVar("U")
Search = Callable[[str], Any]

MAX_RESULTS = 8
# The names that search libraries give to the title, the address and the text of a result.
_RESULT_FIELDS = (
    ("title",),
    ("url", "href", "link"),
    ("snippet", "body", "content", "description"),
)

_stop: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("stallguard_stop")


def cancelled() -> bool:
    """True inside a tool function that the guard has abandoned. It should return soon."""
    stop = _stop.get(None)
    return bool(stop and stop.is_set())


class Attempt(Generic[T]):
    """A function on a thread of its own. It sets `ended` when it returns or raises."""

    def __init__(self, function: Callable[[], T], ended: threading.Event) -> None:
        self.done = False
        self.error: BaseException | None = None
        self.stop = threading.Event()
        self._function, self._ended = function, ended

    @property
    def succeeded(self) -> bool:
        return self.done and self.error is None

    def start(self) -> None:
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._run,), name="stallguard-tool", daemon=True).start()

    def result(self) -> T:
        if self.error:
            raise self.error
        return self._value

    def _run(self) -> None:
        _stop.set(self.stop)
        try:
            self._value = self._function()
        except BaseException as error:
            self.error = error
        self.done = True
        self._ended.set()


def with_notice(call: Call, function: Callable[[], T]) -> T:
    """Run it on the caller's own thread, for as long as it takes."""

    def notice(_: float) -> None:
        call.record_overrun()

    with call.reported(), watchdog.watching(notice, call.rule.seconds):
        return function()


class Fallback(Generic[T]):
    """Replaces a stalled fetch with a search, or tries a stalled search once more."""

    def __init__(self, call: Call, config: Config, lang: str, search: Search | None) -> None:
        self._call, self._config, self._lang, self._search = call, config, lang, search
        self._ended = threading.Event()
        self._attempts: list[Attempt[Any]] = []

    def run(self, function: Callable[[], T]) -> T | str:
        try:
            with self._call.reported():
                first = self._attempt(function, self._call.rule.seconds)
                if first.done:
                    return first.result()
                if self._call.rule.action == "retry":
                    return self._retry(first, function)
                return self._search_instead(first)
        finally:
            for attempt in self._attempts:
                if not attempt.done:
                    attempt.stop.set()

    def _retry(self, first: Attempt[T], function: Callable[[], T]) -> T | str:
        second = self._attempt(function, self._call.rule.seconds)
        if first.succeeded:
            return first.result()
        facts = self._facts(query=self._call.subject)
        seconds = f"{self._call.rule.seconds:g}"
        event = self._call.record(
            "retried" if second.succeeded else "failed",
            lambda lang: (
                locales.text("command.retried", lang, tool=self._call.tool, seconds=seconds)
                if second.succeeded
                else hints.search(self._config, lang, **facts)
            ),
            told=not second.done,  # Otherwise the agent gets the result or the error.
        )
        return second.result() if second.done else event.texts[self._lang]

    def _search_instead(self, first: Attempt[T]) -> T | str:
        results: list[str] | None = None
        if search := self._search:
            query = hints.query_for(self._call.subject)
            seconds = policy.rule("web_search", self._config).seconds
            second = self._attempt(lambda: _as_lines(search(query)), seconds)
            if first.succeeded:
                return first.result()
            results = second.result() if second.succeeded else []
        sources = None if results is None else len(results)
        facts = self._facts(target=self._call.subject, sources=sources)
        event = self._call.record(
            "searched" if results else "failed",
            lambda lang: hints.fetch(self._config, lang, **facts),
        )
        return "\n\n".join([event.texts[self._lang], *(results or ())])

    def _attempt(self, function: Callable[[], U], seconds: float) -> Attempt[U]:
        """Wait until it ends, its time is up, or an earlier attempt succeeds after all."""
        attempt = Attempt(function, self._ended)
        self._attempts.append(attempt)
        expired = threading.Event()

        def expire(_: float) -> None:
            expired.set()
            self._ended.set()

        with watchdog.watching(expire, seconds):
            attempt.start()
            while not (attempt.done or expired.is_set() or self._attempts[0].succeeded):
                self._ended.wait(watchdog.BEAT)  # On Windows, Ctrl-C cannot end an endless wait.
                self._ended.clear()
        return attempt

    def _facts(self, **more: object) -> dict[str, Any]:
        call = self._call
        return {"tool": call.tool, "seconds": call.rule.seconds, "elapsed": call.elapsed, **more}


def _as_lines(found: object) -> list[str]:
    """A search function may answer with text, or with results that are text, dicts or objects."""
    if isinstance(found, Mapping):
        found = found.get("results", [found])
    if isinstance(found, str) or not isinstance(found, Iterable):
        return [str(found)] if found else []
    numbered = enumerate(itertools.islice(found, MAX_RESULTS), 1)
    return [f"{number}. {_as_line(result)}" for number, result in numbered]


def _as_line(result: object) -> str:
    fields = result if isinstance(result, Mapping) else getattr(result, "__dict__", {})
    values = [next(filter(None, map(fields.get, names)), None) for names in _RESULT_FIELDS]
    return "\n   ".join(str(value) for value in values if value) or str(result)
