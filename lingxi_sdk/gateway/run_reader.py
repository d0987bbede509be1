"""Sending a request's prompt, and turning its run into the client's answer, one step at a time."""

import logging
from typing import NamedTuple, cast

from .. import Done, LingxiError, QuestionError, Reasoning, Result, Stream, Text
from .answer import Answer, LiveAnswer, complete_answer
from .client_request import ClientRequest
from .errors import ApiError, failed_after_sending, failed_before_sending

log = logging.getLogger("lingxi_sdk.gateway")

OPENING_STEP_SECONDS = 0.05
"""Short, because a client that leaves before the prompt is sent can still stop it for free."""
STEP_SECONDS = 1


class RunEnd(NamedTuple):
    outcome: Answer | ApiError
    paid_for: Result | LingxiError | None
    """None if the prompt was never sent."""


class RunReader:
    def __init__(self, name: str, request: ClientRequest, stream: Stream) -> None:
        self.name = name
        self.request = request
        self.is_sent = False
        self.pieces: list[Text | Reasoning] = []
        """What a client that streams gets, so far."""
        self._stream = stream
        self._live = LiveAnswer(request)

    def step(self) -> RunEnd | None:
        """Wait briefly for the next event. None until the run is over."""
        try:
            if not self.is_sent:
                self.is_sent = self._stream.start(OPENING_STEP_SECONDS)
                return None
            event = self._stream.next_event(STEP_SECONDS)
            if event and self.request.stream and (piece := self._live.piece(event)):
                self.pieces.append(piece)
            return self._answered(self._stream.result) if isinstance(event, Done) else None
        except QuestionError as error:
            # In a chat, this is a normal reply: the user's next message answers it.
            return self._answered(cast(Result, error.partial))
        except LingxiError as error:
            log.warning("%s failed: %s", self.name, error)
            if error.partial:
                return RunEnd(failed_after_sending(error), error)
            return RunEnd(failed_before_sending(error), None)

    def close(self) -> None:
        """The next step then ends with an error."""
        self._stream.close()

    def _answered(self, result: Result) -> RunEnd:
        log.info("%s: session %s, credits %s", self.name, result.session_id, result.credits)
        try:
            answer = complete_answer(self.request, result)
        except ApiError as error:
            log.warning("%s failed: %s", self.name, error.cause)
            return RunEnd(error, result)
        if answer.problem:
            log.warning("%s: the answer stops after its good calls: %s", self.name, answer.problem)
        if self.request.stream:
            self.pieces += self._live.last_pieces(result, answer)
        return RunEnd(answer, result)
