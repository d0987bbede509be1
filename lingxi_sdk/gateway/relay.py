"""The core of both APIs: it sends a job's prompt once, and relays the run to the client."""

import logging
import time
from collections.abc import Generator, Iterator
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import cast

from .. import Done, Lingxi, LingxiError, QuestionError, Reasoning, Result, Stream, Text
from .answer import Answer, LiveAnswer, complete_answer
from .errors import ApiError, failed_after_sending, failed_before_sending, repeated_request
from .job import Job
from .ledger import WINDOW_SECONDS, Caller, Entry, Ledger

log = logging.getLogger("lingxi_sdk.gateway")

OPENING_CHECK_SECONDS = 0.05
"""How often we check that the client is there before the prompt is sent, while stopping is free."""
CHECK_SECONDS = 1
KEEP_ALIVE_SECONDS = 5
VISIBLE_KEEP_ALIVE_SECONDS = 60
"""DSH gives up after 300 s without a delta that has text. Empty deltas do not count."""

Piece = Text | Reasoning | Answer | None
"""None is a keep-alive. The complete Answer comes last."""


class Relay:
    def __init__(self, lingxi: Lingxi, max_streams: int) -> None:
        self._lingxi = lingxi
        self._ledger = Ledger(max_streams)

    def pieces(
        self, job: Job, caller: Caller, output_dir: Path, name: str
    ) -> Generator[Piece, None, None]:
        """Answer a job, or raise ApiError. Closing the generator ends the run.

        The first piece is None. Until then no reply has begun, so an error can still set the HTTP
        status. A job without `stream` then yields only its Answer.
        """
        stream = self._lingxi.stream(
            job.messages,
            model=job.model,
            reasoning_effort=job.reasoning_effort,
            output_dir=output_dir,
        )
        entry = self._ledger.admit(caller)
        if entry.callers[0] is caller:
            yield from self._run(job, stream, entry, name)
        else:
            answer = self._earlier_answer(entry, caller)
            log.info("%s repeats an earlier request, and gets its answer", name)
            yield None
            if job.stream:
                yield from (Reasoning(answer.reasoning), Text(answer.content))
            yield answer

    def _run(self, job: Job, stream: Stream, entry: Entry, name: str) -> Iterator[Piece]:
        outcome: Answer | ApiError = failed_after_sending()  # Stays if the generator is closed.
        live = LiveAnswer(job)
        try:
            while not stream.start(OPENING_CHECK_SECONDS):
                if entry.abandoned:
                    stream.close()
            yield None
            with suppress(LingxiError):  # `stream.result` raises it again.
                if job.stream:
                    yield from _live_pieces(stream, live, entry.callers[0])
                else:
                    _wait_while_wanted(stream, entry)
            result = _result(stream)
            log.info("%s: session %s, credits %s", name, result.session_id, result.credits)
            outcome = complete_answer(job, result)
        except LingxiError as error:
            log.warning("%s failed: %s", name, error)
            outcome = failed_after_sending(error) if error.partial else failed_before_sending(error)
        except ApiError as error:
            log.warning("%s failed: the answer is empty, or not in the requested format", name)
            outcome = error
        finally:
            # Before the client hears of the end, because it may retry at once.
            stream.close()
            self._ledger.finish(entry, outcome, was_sent=stream.session_id is not None)
        if isinstance(outcome, ApiError):
            raise outcome
        if job.stream:
            yield from live.last_pieces(result, outcome)
        yield outcome

    def _earlier_answer(self, entry: Entry, caller: Caller) -> Answer:
        while not futures.wait([entry.outcome], CHECK_SECONDS).done:
            if caller.has_left():
                raise failed_after_sending()
        outcome = entry.outcome.result()
        if isinstance(outcome, ApiError):
            raise repeated_request(outcome)
        if not caller.has_left():
            self._ledger.mark_delivered(entry)
        return outcome


def _live_pieces(stream: Stream, live: LiveAnswer, caller: Caller) -> Iterator[Piece]:
    """A client that leaves a stream has usually pressed Stop, so its run is closed at once."""
    last_piece = last_text = time.monotonic()
    while not caller.has_left():
        event = stream.next_event(CHECK_SECONDS)
        if isinstance(event, Done):
            return
        piece, now = live.piece(event) if event else None, time.monotonic()
        if piece or now - last_text >= VISIBLE_KEEP_ALIVE_SECONDS:
            last_piece = last_text = now
            yield piece or Reasoning("…")
        elif now - last_piece >= KEEP_ALIVE_SECONDS:
            last_piece = now
            yield None
    stream.close()


def _wait_while_wanted(stream: Stream, entry: Entry) -> None:
    """A client that leaves without a stream has usually timed out, and will ask again.

    So the run goes on, and is closed only if no client has waited for it for a whole window.
    """
    last_wanted = time.monotonic()
    while not isinstance(stream.next_event(CHECK_SECONDS), Done):
        if not entry.abandoned:
            last_wanted = time.monotonic()
        elif time.monotonic() - last_wanted > WINDOW_SECONDS:
            stream.close()
            return


def _result(stream: Stream) -> Result:
    """In a chat, the agent's question is a normal reply: the user's next message answers it."""
    try:
        return stream.result
    except QuestionError as error:
        return cast(Result, error.partial)  # A question comes only after the prompt is sent.
