"""What a request asks of Lingxi, whichever API it came through. Checked before anything is sent."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from .. import DEFAULT_MODEL, Schema
from .client_tools import ANY_OBJECT, ClientTools, Tool
from .errors import bad_request
from .messages import Message, text_messages

T = TypeVar("T")

EFFORTS = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "max"}
"""Lingxi's effort for each OpenAI name that Lingxi lacks."""
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Job:
    messages: list[dict[str, str]]
    model: str
    reasoning_effort: str | None
    stream: bool
    tools: ClientTools
    schema: Schema | None

    @property
    def wants_json_only(self) -> bool:
        return self.tools.required or self.schema is not None


class RequestBody(msgspec.Struct):
    """The fields that both APIs have. Unknown ones, such as `temperature`, are ignored."""

    model: str | None = None
    stream: bool | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None

    def job(
        self,
        messages: list[Message],
        effort: str | None,
        answer_format: dict[str, Any] | None,
        use_client_tools: bool,
    ) -> Job:
        tools, schema = self._client_tools(use_client_tools), _schema(answer_format or {})
        instructions = tools.instructions()
        if schema and not tools.required:
            instructions.append(schema.instruction)
        return Job(
            messages=text_messages(messages, instructions),
            model=self.model or DEFAULT_MODEL,
            reasoning_effort=EFFORTS.get(effort or "", effort),
            stream=bool(self.stream),
            tools=tools,
            schema=schema,
        )

    def _client_tools(self, enabled: bool) -> ClientTools:
        tools = _functions(self.tools or [])
        mode = self.tool_choice or "auto"
        if isinstance(mode, dict):
            mode, names = _chosen_tools(mode)
            tools = [tool for tool in tools if tool.name in names]
        required = mode == "required"
        if required and len(tools) > 1 and not enabled:
            raise bad_request(
                "Client tools are turned off, so tool_choice can only force a single function.",
                "客户端工具已关闭，tool_choice 只能指定一个函数。",
            )
        offered = required or (enabled and mode == "auto")
        return ClientTools(
            tools if offered else [], required, self.parallel_tool_calls is not False
        )


def read_json(raw: bytes) -> Any:
    """Half of an emoji, which JavaScript leaves when it shortens a string, becomes U+FFFD."""
    try:
        text = json.dumps(json.loads(raw), ensure_ascii=False)
        return msgspec.json.decode(LONE_SURROGATE.sub("\ufffd", text))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise bad_request(f"The body is not JSON: {error}", f"请求体不是 JSON：{error}") from None


def convert(value: Any, kind: type[T], name: str = "request") -> T:
    """`value` as `kind`, or an error that names the wrong field."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise bad_request(f"Invalid {name}: {error}", f"{name} 无效：{error}") from None


def _settings(option: dict[str, Any]) -> dict[str, Any]:
    """Chat Completions nests an option's settings under its type. Responses does not nest them."""
    nested = option.get(str(option.get("type")))
    return nested if isinstance(nested, dict) else option


def _functions(tools: list[dict[str, Any]]) -> list[Tool]:
    """Other kinds of tool, such as web search, are OpenAI's own."""
    return [convert(_settings(t), Tool, "tools") for t in tools if t.get("type") == "function"]


def _chosen_tools(choice: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The mode and the tool names of a `tool_choice` object."""
    settings = _settings(choice)
    if choice.get("type") != "allowed_tools":
        return "required", [settings.get("name")]
    allowed = convert(settings.get("tools"), list[dict[str, Any]], "tool_choice")
    return settings.get("mode", "auto"), [tool.name for tool in _functions(allowed)]


def _schema(answer_format: dict[str, Any]) -> Schema | None:
    kind = answer_format.get("type", "text")
    if kind == "text":
        return None
    if kind == "json_object":
        return Schema(ANY_OBJECT)
    schema = _settings(answer_format).get("schema")
    if kind != "json_schema" or not isinstance(schema, dict):
        raise bad_request(
            "The response format must be text, json_object, or json_schema with a `schema`.",
            "回答格式应为 text、json_object，或带有 `schema` 的 json_schema。",
        )
    return Schema(schema)
