"""The Chat Completions API: its request, and its reply as one object or as chunks."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from .. import Reasoning, Text
from .answer import Answer
from .client_request import RequestBody, convert
from .client_tools import ClientCall
from .errors import ApiError, bad_request
from .messages import Message
from .paid_run import Piece


class ChatBody(RequestBody):
    messages: Any = None
    reasoning_effort: str | None = None
    response_format: dict[str, Any] | None = None
    stream_options: dict[str, Any] | None = None
    n: int | None = None
    function_call: Any = None


class ChatCompletion:
    def __init__(self, name: str, fields: Any, use_client_tools: bool) -> None:
        body = convert(fields, ChatBody)
        if not isinstance(body.messages, list):
            raise bad_request("The body needs a list of messages.", "请求体需要 messages 列表。")
        if body.n not in (None, 1):
            raise bad_request("One request gives one choice: n must be 1.", "n 只能为 1。")
        if body.function_call not in (None, "auto", "none"):
            raise bad_request(
                "function_call is not supported. Use tools and tool_choice.",
                "不支持 function_call，请改用 tools 和 tool_choice。",
            )
        messages = convert(body.messages, list[Message], "messages")
        self.id = f"chatcmpl-{name}"
        self.request = body.request(
            messages, body.reasoning_effort, body.response_format, use_client_tools
        )
        self._include_usage = (body.stream_options or {}).get("include_usage")
        self._head = {"id": self.id, "created": int(time.time()), "model": self.request.model}

    def as_object(self, answer: Answer) -> dict[str, Any]:
        message: dict[str, Any] = {
            "role": "assistant",
            "content": answer.content or None,
            "reasoning_content": answer.reasoning,
        }
        if answer.calls:
            message["tool_calls"] = list(map(_tool_call, answer.calls))
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(answer)}],
            "usage": _usage(answer),
            "credits": answer.credits,
        }

    def as_events(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        yield self._chunk({"role": "assistant", "content": ""})
        try:
            for piece in pieces:
                match piece:
                    case Text(text) if text:
                        yield self._chunk({"content": text})
                    case Reasoning(text) if text:
                        yield self._chunk({"reasoning_content": text})
                    case None:
                        yield self._chunk({})  # Not an SSE comment, which LangChain ignores.
                    case Answer():
                        yield from self._last_chunks(piece)
        except ApiError as error:
            # No `choices` here. With it, Vercel's SDK takes this for an ordinary chunk.
            yield _event({"error": error.details})
        yield b"data: [DONE]\n\n"

    def _last_chunks(self, answer: Answer) -> Iterator[bytes]:
        for index, call in enumerate(map(_tool_call, answer.calls)):
            yield self._chunk({"tool_calls": [{"index": index, **call}]})
        yield self._chunk({}, _finish_reason(answer), credits=answer.credits)
        if self._include_usage:  # Sent unasked, it would crash programs that read choices[0].
            yield self._chunk({}, choices=[], usage=_usage(answer))

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return _event({**self._head, "object": "chat.completion.chunk", "choices": choices, **more})


def _event(body: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(body)


def _finish_reason(answer: Answer) -> str:
    return "tool_calls" if answer.calls else "stop"


def _tool_call(call: ClientCall) -> dict[str, Any]:
    kind, field = ("custom", "input") if call.tool.is_custom else ("function", "arguments")
    return {"id": call.id, "type": kind, kind: {"name": call.tool.name, field: call.arguments}}


def _usage(answer: Answer) -> dict[str, Any]:
    return {
        "prompt_tokens": answer.usage.input_tokens,
        "completion_tokens": answer.usage.output_tokens,
        "total_tokens": answer.usage.input_tokens + answer.usage.output_tokens,
        "credits": answer.credits,
    }
