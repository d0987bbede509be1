"""A chat completion request, checked before anything is spent."""

import json
from typing import Any, NamedTuple

from .. import say
from .refusals import Refusal

EFFORTS = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "max"}
"""OpenAI's names that Lingxi lacks."""


class Chat(NamedTuple):
    messages: list[Any]
    model: str | None
    reasoning_effort: str | None
    stream: bool
    include_usage: bool


def parse_chat(raw: bytes) -> Chat:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"The body is not JSON: {error}", f"请求体不是 JSON：{error}") from None
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise _invalid("The body needs a list of messages.", "请求体需要 messages 列表。")
    if any(body.get(key) not in (None, "auto", "none") for key in ("tool_choice", "function_call")):
        raise _invalid(
            "Lingxi runs its own tools and cannot call yours: leave tool_choice on auto.",
            "灵犀只运行自己的工具，无法调用客户端工具：请将 tool_choice 保持为 auto。",
        )
    if body.get("n") not in (None, 1):
        raise _invalid("One request gives one choice: n must be 1.", "n 只能为 1。")
    effort = _field(body, "reasoning_effort", str)
    return Chat(
        body["messages"],
        _field(body, "model", str),
        EFFORTS.get(effort, effort),
        bool(_field(body, "stream", bool)),
        bool((_field(body, "stream_options", dict) or {}).get("include_usage")),
    )


def _field(body: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(body.get(name), kind | None):
        raise _invalid(f"{name} must be a {kind.__name__}.", f"{name} 应为 {kind.__name__} 类型。")
    return body.get(name)


def _invalid(english: str, chinese: str) -> Refusal:
    return Refusal(400, "bad_request", say(english, chinese))
