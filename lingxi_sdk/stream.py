"""The blocking iterator over a run's events."""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic

from .errors import LingxiError
from .events import Event, Text
from .protocol.prompt import attached_names
from .result import Result
from .run.run import Run
from .schema import Parsed


class Stream(Generic[Parsed]):
    """The events of one run. The prompt is sent on entering `with`, or at the first event."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._between_events: int | None = None
        """The thread whose loop body is running."""
        self._end_known_to: int | None = None
        """The thread that was told how the run ended, or that ended it from its own loop."""
        # The reader thread refers to the run but not to this object, so dropping the stream ends
        # the run, and so does the program's exit. A finished run detaches the finalizer: its
        # error's traceback refers to this object, which could then never be collected.
        run.on_finish = weakref.finalize(self, run.finish).detach

    def __enter__(self) -> "Stream[Parsed]":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._run.finish()

    def __iter__(self) -> "Stream[Parsed]":
        return self

    def __next__(self) -> Event:
        event = self.next_event()
        assert event, "only a timeout gives None"
        return event

    @property
    def session_id(self) -> str | None:
        """What `pull` needs, however the run ends. None until the prompt is sent."""
        return self._run.session_id

    @property
    def attachments(self) -> list[str]:
        """The names of the prompt's attachments."""
        return attached_names(self._run.request.messages[-1]["content"])

    @property
    def notices(self) -> list[str]:
        """How attachments were read, and what a follow-up carries. Known before the send.

        Each also arrives as a `Notice` of the kind "attachment".
        """
        return self._run.request.notices

    def start(self, timeout: float = math.inf) -> bool:
        """Send the prompt, unless it has been sent. False if `timeout` seconds pass first."""
        return self._run.wait_until_sent(timeout)

    def next_event(self, timeout: float = math.inf) -> Event | None:
        """Like `next(stream)`, but None if `timeout` seconds pass first. The run continues."""
        thread, self._between_events = threading.get_ident(), None
        with suppress(StopIteration):
            event = self._run.next_event(timeout)
            self._between_events = thread
            return event
        if self._end_known_to != thread:
            self._end_known_to = thread
            self._run.result()  # Raises unless the answer is complete.
        raise StopIteration

    @property
    def text_stream(self) -> Iterator[str]:
        """The answer's pieces alone."""
        return (event.text for event in self if isinstance(event, Text))

    @property
    def result(self) -> Result[Parsed]:
        """Waits for the end. Raises if the run failed, or was closed before its end."""
        return self._run.result()

    def outcome(self) -> Result[Parsed] | LingxiError:
        """Like `result`, but a `LingxiError` is returned instead of raised."""
        return self._run.outcome()

    def close(self) -> None:
        """End the run.

        A loop that is still reading raises TransportError, so that a partial answer is not
        mistaken for a complete one. If the loop's own body called close(), the loop just ends.
        """
        if self._between_events == threading.get_ident():
            self._end_known_to = self._between_events
        self._run.finish()
