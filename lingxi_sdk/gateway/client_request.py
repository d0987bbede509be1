"""What a request asks of Lingxi, whichever API it came through. Checked before anything is sent."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from .. import DEFAULT_MODEL, Schema
from .client_notes import last_user_message
from .client_tools import ANY_OBJECT, CUSTOM_INPUT, ClientTools, Tool
from .errors import bad_request, stuck_agent
from .loops import MAX_REPEATS, is_stuck
from .messages import Message, text_messages, with_instructions

T = TypeVar("T")
log = logging.getLogger("lingxi_sdk.gateway")

EFFORTS = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "max"}
"""Lingxi's effort for each OpenAI name that Lingxi lacks."""
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class ClientRequest:
    messages: list[dict[str, str]]
    model: str
    reasoning_effort: str | None
    stream: bool
    tools: ClientTools
    schema: Schema | None
    meaning: bytes
    """Equal for requests that ask the same, whatever their order of keys and their metadata."""
    last_user_message: str

    @property
    def wants_json_only(self) -> bool:
        return self.tools.required or self.schema is not None


class ToolEntry(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class RequestBody(msgspec.Struct):
    """The fields that both APIs have. Unknown ones, such as `temperature`, are ignored."""

    model: str | None = None
    stream: bool | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None

    def request(
        self,
        messages: list[Message],
        effort: str | None,
        answer_format: dict[str, Any] | None,
        use_client_tools: bool,
    ) -> ClientRequest:
        tools, schema = self._client_tools(use_client_tools), _schema(answer_format or {})
        history = text_messages(messages)
        if is_stuck(messages):
            raise stuck_agent(MAX_REPEATS)
        instructions = tools.instructions()
        if schema and not tools.required:
            instructions.append(schema.instruction)
        model, effort = self.model or DEFAULT_MODEL, EFFORTS.get(effort or "", effort)
        offer = tools.by_name, tools.required, tools.parallel
        asked = history, model, effort, bool(self.stream), offer, schema and schema.json_schema
        return ClientRequest(
            messages=with_instructions(history, instructions),
            model=model,
            reasoning_effort=effort,
            stream=bool(self.stream),
            tools=tools,
            schema=schema,
            meaning=hashlib.sha256(msgspec.json.encode(asked, order="sorted")).digest(),
            last_user_message=last_user_message(messages),
        )

    def _client_tools(self, enabled: bool) -> ClientTools:
        tools = list(_tools(self.tools or []))
        mode = self.tool_choice or "auto"
        if isinstance(mode, dict):
            mode, names = _chosen_tools(mode)
            tools = [tool for tool in tools if tool.name in names or tool.namespace in names]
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


def read_body(raw: bytes) -> Any:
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


def _tools(entries: Any, namespace: str | None = None, about: str = "") -> Iterator[Tool]:
    for entry in convert(entries, list[dict[str, Any]], "tools"):
        kind, settings = entry.get("type"), _settings(entry)
        if kind not in ("function", "custom", "namespace"):
            log.warning("a tool of type %r cannot be offered to Lingxi, and is left out", kind)
            continue
        given = convert(settings, ToolEntry, "tools")
        description = f"{about}\n{given.description or ''}".strip() or None
        if kind == "namespace":
            yield from _tools(settings.get("tools"), given.name, given.description or "")
        elif kind == "custom":
            parameters = _text_parameter(settings.get("format"))
            yield Tool(given.name, description, parameters, namespace, is_custom=True)
        else:
            yield Tool(given.name, description, given.parameters, namespace)


def _text_parameter(text_format: Any) -> dict[str, Any]:
    """A custom tool's free text, as the one parameter of a function."""
    about = "The tool's whole input, as text. Pass it here even if the tool asks for no JSON."
    if isinstance(text_format, dict) and (grammar := _settings(text_format)).get("definition"):
        about += f" It must match this {grammar.get('syntax')} grammar:\n{grammar['definition']}"
    properties = {CUSTOM_INPUT: {"type": "string", "description": about}}
    return {"type": "object", "properties": properties, "required": [CUSTOM_INPUT]}


def _chosen_tools(choice: dict[str, Any]) -> tuple[Any, list[str]]:
    """The mode of a `tool_choice` object, and the names of its tools or namespaces."""
    settings = _settings(choice)
    mode, chosen = "required", [choice]
    if choice.get("type") == "allowed_tools":
        mode = settings.get("mode", "auto")
        chosen = convert(settings.get("tools"), list[dict[str, Any]], "tool_choice")
    return mode, [str(_settings(entry).get("name")) for entry in chosen]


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
