"""The blocking iterator that users hold."""

import math
import threading
import weakref
from collections.abc import Iterator

from .events import Event, Text
from .result import Result
from .run import Run


class Stream:
    """The events of one run. The prompt is sent on entering `with`, or at the first event."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._consumer: int | None = None
        self._end_known = False
        """Whether the consumer has been told how the run ended, or ended it itself."""
        # The reader thread holds the run but not this handle, so dropping it ends the run, as does
        # exiting. A finished run is let go: the traceback of its error leads back here.
        run.on_finish = weakref.finalize(self, run.finish).detach

    def __enter__(self) -> "Stream":
        self._consumer = threading.get_ident()
        self._run.wait_until_sent()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Event:
        event = self.next_event()
        assert event, "only a timeout gives None"
        return event

    def next_event(self, timeout: float = math.inf) -> Event | None:
        """Like `next(stream)`, but None if `timeout` seconds pass first. The run goes on."""
        self._consumer = threading.get_ident()
        try:
            return self._run.next_event(timeout)
        except StopIteration:
            if self._end_known:
                raise
        self._end_known = True
        self._run.result()  # Raises unless the answer is whole.
        raise StopIteration

    @property
    def text_stream(self) -> Iterator[str]:
        """The answer's pieces alone."""
        return (event.text for event in self if isinstance(event, Text))

    @property
    def result(self) -> Result:
        """Waits for the end. Raises if the run failed, or was closed before its end."""
        return self._run.result()

    def close(self) -> None:
        """End the run. A loop in another thread then raises, lest it take the part for whole."""
        self._end_known = self._end_known or self._consumer == threading.get_ident()
        self._run.finish()
