"""One prompt's run. The request that sent it follows the run, and so may its retries.

A run outlives its client: the prompt is paid for, and the client often comes back, after a timeout
or because the user pressed Stop and then Regenerate.
"""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import LingxiError, Reasoning, Text
from .answer import Answer
from .errors import ApiError, failed_after_sending
from .run_reader import RunEnd, RunReader, log

UNATTENDED_SECONDS = 120
"""How long a run goes on with no client."""
TURN_SECONDS = 0.05
"""How often a follower looks for new pieces while another one is reading."""
KEEP_ALIVE_SECONDS = 5
VISIBLE_KEEP_ALIVE_SECONDS = 60
"""DSH gives up after 300 s without a delta that has text. Empty deltas do not count."""

Piece = Text | Reasoning | Answer | None
"""None is a keep-alive. The complete Answer comes last."""


@dataclass(eq=False)
class Caller:
    """One HTTP request."""

    says_retry: bool
    wants_stream: bool
    is_disconnected: Callable[[], bool]
    is_finished: bool = False

    @property
    def has_left(self) -> bool:
        return self.is_finished or self.is_disconnected()


class PaidRun:
    def __init__(self, reader: RunReader, on_end: Callable[["PaidRun", RunEnd], None]) -> None:
        """`on_end` is called before any client hears of the end, because it may retry at once."""
        self.name = reader.name
        self.callers: list[Caller] = []
        self.outcome: Answer | ApiError = failed_after_sending()
        """Valid from `on_end` on."""
        self.is_delivered = False
        self._reader: RunReader | None = reader
        """None after the end. The run is remembered for minutes, but its prompt need not be."""
        self._on_end = on_end
        self._reading = threading.Lock()

    @property
    def is_abandoned(self) -> bool:
        return all(caller.has_left for caller in self.callers)

    def follow(self, caller: Caller) -> Iterator[Piece]:
        """The pieces from the start, or an ApiError. Whoever follows the run also reads it.

        The first piece is None, and comes once the prompt is sent. Until then no reply has begun,
        so an error can still set the HTTP status. Without a stream, only the Answer follows.
        """
        try:
            if reader := self._reader:
                yield from self._live_pieces(reader, caller)
            if isinstance(self.outcome, ApiError):
                raise self.outcome
            if not reader:
                texts = Reasoning(self.outcome.reasoning), Text(self.outcome.content)
                yield from (None, *texts) if caller.wants_stream else [None]
            self.is_delivered |= not caller.has_left
            yield self.outcome
        finally:
            caller.is_finished = True
            if self._reader:
                threading.Thread(target=self._go_on_alone, name="lingxi-run", daemon=True).start()

    def _live_pieces(self, reader: RunReader, caller: Caller) -> Iterator[Piece]:
        while self._reader and not reader.is_sent:
            if self.is_abandoned:
                reader.close()
            self._read()
        if not reader.is_sent:
            return
        yield None
        seen = 0
        last_piece = last_text = time.monotonic()
        while self._reader or seen < len(reader.pieces):
            now = time.monotonic()
            if seen < len(reader.pieces):
                seen, last_piece, last_text = seen + 1, now, now
                yield reader.pieces[seen - 1]
            elif caller.has_left:
                raise failed_after_sending()
            elif caller.wants_stream and now - last_text >= VISIBLE_KEEP_ALIVE_SECONDS:
                last_piece = last_text = now
                yield Reasoning("…")
                self._read()
            elif caller.wants_stream and now - last_piece >= KEEP_ALIVE_SECONDS:
                last_piece = now
                yield None
            else:
                self._read()

    def _go_on_alone(self) -> None:
        deadline = time.monotonic() + UNATTENDED_SECONDS
        while (reader := self._reader) and self.is_abandoned:
            if time.monotonic() >= deadline:
                reader.close()
            self._read()

    def _read(self) -> None:
        """Take one step, unless another thread is taking one."""
        if not self._reading.acquire(timeout=TURN_SECONDS):
            return
        try:
            if self._reader and (end := _step(self._reader)):
                self.outcome = end.outcome
                try:
                    self._on_end(self, end)
                finally:
                    self._reader = None
        finally:
            self._reading.release()


def _step(reader: RunReader) -> RunEnd | None:
    """Even a fault of ours must end the run, or its retries would be paid for."""
    try:
        return reader.step()
    except Exception as error:
        log.exception("%s failed unexpectedly", reader.name)
        reader.close()
        return RunEnd(failed_after_sending(), LingxiError(repr(error)))
