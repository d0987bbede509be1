"""The Responses API: its request, and its reply as one object or as events."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from .. import Reasoning, Text
from .answer import Answer
from .client_request import RequestBody, convert
from .errors import ApiError, bad_request
from .messages import Message
from .paid_run import Piece
from .response_input import Item, ResponseStore, to_messages
from .response_output import OutputEvents, output_items


class TextOptions(msgspec.Struct):
    format: dict[str, Any] | None = None


class ReasoningOptions(msgspec.Struct):
    effort: str | None = None


class ResponseBody(RequestBody):
    input: str | list[Item] = ""
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    background: bool | None = None
    conversation: Any = None


class ModelResponse:
    def __init__(
        self, name: str, fields: Any, use_client_tools: bool, store: ResponseStore
    ) -> None:
        body = convert(fields, ResponseBody)
        if body.background or body.conversation:
            raise bad_request(
                "`background` and `conversation` are not supported.",
                "不支持 `background` 和 `conversation`。",
            )
        given = body.input
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self._input = store.resolve(body.previous_response_id, items)
        self._store = None if body.store is False else store
        system = [Message("system", body.instructions)] if body.instructions else []
        effort = body.reasoning.effort if body.reasoning else None
        answer_format = body.text.format if body.text else None
        messages = system + to_messages(self._input)
        self.id = f"resp_{name}"
        self.request = body.request(messages, effort, answer_format, use_client_tools)
        self._in_progress: dict[str, Any] = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": self.request.model,
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "instructions": body.instructions,
            "previous_response_id": body.previous_response_id,
            "tools": body.tools or [],
            "tool_choice": body.tool_choice or "auto",
            "parallel_tool_calls": self.request.tools.parallel,
        }

    def as_object(self, answer: Answer) -> dict[str, Any]:
        return self._completed(answer, output_items(answer))

    def as_events(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        events = OutputEvents()
        yield events.event("response.created", response=self._in_progress)
        yield events.event("response.in_progress", response=self._in_progress)
        try:
            for piece in pieces:
                match piece:
                    case Text(text) | Reasoning(text) if text:
                        yield events.delta(piece)
                    case None:
                        yield events.event("response.in_progress", response=self._in_progress)
                    case Answer():
                        yield from events.finish(piece.calls)
                        response = self._completed(piece, events.output)
                        yield events.event("response.completed", response=response)
        except ApiError as error:
            # The API reference puts the details at the top level. The openai package raises only
            # if they are under `error`. So they are in both places.
            details = {key: error.details[key] for key in ("code", "message", "param")}
            yield events.event("error", **details, error=error.details)
            failed = self._in_progress | {"status": "failed", "error": error.details}
            yield events.event("response.failed", response=failed)

    def _completed(self, answer: Answer, output: list[Item]) -> dict[str, Any]:
        if self._store:
            self._store.save(self.id, self._input, output)
        usage = {
            "input_tokens": answer.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.usage.input_tokens + answer.usage.output_tokens,
            "credits": answer.credits,
        }
        done = {"status": "completed", "output": output, "usage": usage, "credits": answer.credits}
        return self._in_progress | done
