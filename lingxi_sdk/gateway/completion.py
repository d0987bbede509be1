"""One run as a chat completion, whole or in chunks."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from .. import (
    Done,
    Event,
    LingxiError,
    MarkdownWriter,
    Notice,
    Reasoning,
    Result,
    Stream,
    ToolStarted,
    Usage,
    tool_title,
)
from .ledger import Ticket
from .refusals import Refusal, after_spending

log = logging.getLogger("lingxi_sdk.gateway")

CHECK_SECONDS = 1
"""How often a silent run looks whether its client is still there."""
KEEP_ALIVE_SECONDS = 5
SIGN_OF_LIFE_SECONDS = 60
"""DSH counts only non-empty deltas, and a long download of files yields none."""


class Completion:
    def __init__(
        self, name: str, model: str, stream: Stream, ticket: Ticket, end: Callable[[], None]
    ) -> None:
        self._head = {"id": name, "created": int(time.time()), "model": model}
        self._stream = stream
        self._ticket = ticket
        self._end = end

    def whole(self) -> dict[str, Any]:
        for _ in self._events():
            pass
        result = self._result()
        message = {"role": "assistant", "content": result.markdown}
        message["reasoning_content"] = result.reasoning
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        self._ticket.delivered = not self._ticket.client_left()
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(result)}
        return self._head | body | {"credits": result.credits}

    def chunks(self, include_usage: bool) -> Iterator[bytes]:
        writer = MarkdownWriter()
        yield self._chunk({"role": "assistant", "content": ""})
        try:
            for delta in self._deltas(writer):
                yield self._chunk(delta)
            result = self._result()
        except Refusal as refusal:
            self._end()  # Before the client hears of it, and retries.
            yield _line(refusal.body | {"choices": []})
        else:
            if summary := writer.block(result.file_summary):
                yield self._chunk({"content": summary})
            self._ticket.delivered = not self._ticket.client_left()
            self._end()
            yield self._chunk({}, "stop", credits=result.credits)
            if include_usage:
                yield self._chunk({}, choices=[], usage=_usage(result))
        yield b"data: [DONE]\n\n"

    def _deltas(self, writer: MarkdownWriter) -> Iterator[dict[str, str]]:
        silent = 0
        for event in self._events():
            silent = 0 if event else silent + CHECK_SECONDS
            match event:
                case None if silent % SIGN_OF_LIFE_SECONDS == 0:
                    yield {"reasoning_content": "…"}
                case None if silent % KEEP_ALIVE_SECONDS == 0:
                    yield {}
                case Reasoning(text):
                    yield {"reasoning_content": text}
                case ToolStarted(name, brief):
                    yield {"reasoning_content": f"\n[{tool_title(name, brief)}]\n"}
                case Notice(text, "revised"):
                    yield {"content": writer.block(text)}
                case Notice(text):
                    yield {"reasoning_content": f"\n[{text}]\n"}
                case _ if event and (content := writer.write(event)):
                    yield {"content": content}

    def _events(self) -> Iterator[Event | None]:
        """Events until the run ends or the client leaves, with None for each silent second."""
        with suppress(LingxiError):  # `_result` raises it again.
            while not self._ticket.client_left():
                event = self._stream.next_event(CHECK_SECONDS)
                if isinstance(event, Done):
                    return
                yield event
        self._stream.close()

    def _result(self) -> Result:
        name = self._head["id"]
        try:
            result = self._stream.result
        except LingxiError as error:
            log.warning("%s failed: %s", name, error)
            raise after_spending(error.state) from None
        if not result.markdown.strip():
            log.warning("%s failed: the answer is empty", name)
            raise after_spending()
        log.info("%s: session %s, credits %s", name, result.session_id, result.credits)
        return result

    def _chunk(self, delta: dict[str, str], finish: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return _line({**self._head, "object": "chat.completion.chunk", "choices": choices, **more})


def _line(body: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(body)


def _usage(result: Result) -> dict[str, Any]:
    usage = result.usage or Usage(0, 0)
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "credits": result.credits,
    }
