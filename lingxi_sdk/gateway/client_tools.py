"""The client's own tools: describing them to the model, and matching the calls that it writes.

Lingxi's protocol has no field for them, so both happen in text.
"""

import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from .. import BadRequestError, Schema, SchemaMismatchError, convert_to_schema, say
from .call_syntax import CLOSING_TAG, MARKER, OPENING_TAG, WrittenCall
from .errors import bad_request

EXAMPLE = f'{OPENING_TAG}{{"name": "tool_name", "arguments": {{"key": "value"}}}}{CLOSING_TAG}'
# Since this names the workspace, the SDK does not add its order to write all files there.
HOW_TO_CALL = (
    "The user's program offers the tools listed below. They run on the user's computer. Your own "
    "sandbox (/home/lingxi/workspace) cannot see that computer, so use these tools for the user's "
    "files and commands. The sandbox's `output` folder is only for a download that these tools "
    "cannot make. To call a tool, write this in your answer, on a line of its own and not in a "
    "code block:\n"
    f"{EXAMPLE}\n"
    "Write this only for a tool in the list, with arguments that fit its parameters. After your "
    "calls, end your answer. Do not guess the results: they arrive in the next message.",
    "用户的程序提供了下列工具。这些工具在用户的电脑上运行，而你自己的沙箱（/home/lingxi/workspace）"
    "看不到那台电脑，所以涉及用户的文件和命令时请使用这些工具。沙箱的 `output` 目录只用于这些工具"
    "无法生成、需要下载的文件。调用工具时请在回答中单独写一行，不要放进代码块：\n"
    f"{EXAMPLE}\n"
    "这种写法只用于列表中的工具，arguments 必须符合该工具的 parameters。写完调用后请结束回答，"
    "不要猜测结果：结果会在下一条消息中给出。",
)
MUST_CALL = ("You must call a tool in this answer.", "本次回答必须调用工具。")
ONE_CALL = ("Make one call at most.", "最多只能调用一次。")
ANY_OBJECT = {"type": "object"}
CUSTOM_INPUT = "input"
"""A custom tool takes free text. The model sees it as a function with this one parameter."""


class Tool(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    namespace: str | None = None
    is_custom: bool = False

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)


def full_name(namespace: str | None, name: str) -> str:
    """The name that the model sees."""
    return f"{namespace}.{name}" if namespace else name


@dataclass(frozen=True)
class ClientCall:
    tool: Tool
    arguments: str
    """A JSON object, or the free text for a custom tool."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:24]}")


class ClientTools:
    """The tools that the model may call in one request."""

    def __init__(self, tools: list[Tool], required: bool = False, parallel: bool = True) -> None:
        if required and not tools:
            raise bad_request(
                "tool_choice asks for a function that is not in `tools`.",
                "tool_choice 要求调用的函数不在 `tools` 中。",
            )
        self.by_name = {tool.full_name: tool for tool in tools}
        self.required = required
        self.parallel = parallel
        self.forced = tools[0] if required and len(tools) == 1 else None
        """The only tool, if it must be called. Then its arguments are asked for as typed answer."""
        self._schemas: dict[str, Schema[Any]] = {}
        """By the tool's name. Each is built when it is first needed, which takes milliseconds."""

    def instructions(self) -> list[str]:
        if tool := self.forced:
            purpose = say(
                f"Your answer is the input of the user's function `{tool.full_name}`. ",
                f"你的回答将作为用户的函数 `{tool.full_name}` 的参数。",
            )
            return [purpose + (tool.description or ""), self._forced_schema.instruction]
        if not self.by_name:
            return []
        listing = [
            msgspec.json.encode(
                {"name": name, "description": tool.description, "parameters": tool.parameters}
            ).decode()
            for name, tool in self.by_name.items()
        ]
        rules = [say(*MUST_CALL)] if self.required else []
        rules += [] if self.parallel else [say(*ONE_CALL)]
        return ["\n".join([say(*HOW_TO_CALL), *rules, "<tools>", *listing, "</tools>"])]

    def client_call(self, written: WrittenCall) -> ClientCall:
        """Raises ValueError if the client must not get this call.

        The arguments are converted, but need not fit. The client checks them, and tells the model.
        """
        tool = self._tool_named(written.name)
        if written.may_be_cut and not _has_every_parameter(tool, written.arguments):
            raise ValueError(f"the call of {written.name!r} is cut off")
        return _call(tool, written.arguments)

    def fits_schema(self, call: ClientCall) -> bool:
        if call.tool.is_custom:
            return True
        name = call.tool.full_name
        if name not in self._schemas:
            self._schemas[name] = _readable_schema(call.tool)
        try:
            self._schemas[name].validate(json.loads(call.arguments))
        except SchemaMismatchError:
            return False
        return True

    def call_in_plain_json(self, answer: str) -> ClientCall | None:
        """A required call that has no tags: the whole call, or the forced tool's arguments."""
        if re.search(MARKER, answer):
            return None  # That call was only an example.
        whole_call = {
            "properties": {"name": {"enum": list(self.by_name)}, "arguments": ANY_OBJECT},
            "required": ["name", "arguments"],
        }
        with suppress(SchemaMismatchError, ValueError):
            value = Schema(whole_call).parse(answer)
            return _call(self.by_name[value["name"]], value["arguments"])
        with suppress(SchemaMismatchError, ValueError):
            if self.forced:
                return _call(self.forced, self._forced_schema.parse(answer))
        return None

    @cached_property
    def _forced_schema(self) -> Schema[Any]:
        return Schema((self.forced and self.forced.parameters) or ANY_OBJECT)

    def _tool_named(self, name: str) -> Tool:
        """Models change a name's letter case and separators, and leave out its namespace."""
        name = name if name in self.by_name else name.removeprefix("functions.")
        if name in self.by_name:
            return self.by_name[name]
        wanted = _letters(name)
        tools = [t for t in self.by_name.values() if wanted in map(_letters, (t.full_name, t.name))]
        if len(tools) != 1:
            raise ValueError(f"{name!r} is not the name of one offered tool")
        return tools[0]


def _readable_schema(tool: Tool) -> Schema[Any]:
    """A client may use a pattern that Python cannot read. Then any object fits."""
    try:
        return Schema(tool.parameters or ANY_OBJECT)
    except BadRequestError:
        return Schema(ANY_OBJECT)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _has_every_parameter(tool: Tool, arguments: Any) -> bool:
    """If so, no argument can have been lost to a cut."""
    names = (tool.parameters or {}).get("properties")
    return isinstance(names, dict) and bool(names) and all(name in arguments for name in names)


def _call(tool: Tool, arguments: Any) -> ClientCall:
    if tool.is_custom:
        match list(arguments.values()) if isinstance(arguments, dict) else [arguments]:
            case [str(text)]:
                return ClientCall(tool, text)
        raise ValueError(f"{tool.full_name!r} takes one text")
    if not isinstance(arguments, dict):
        raise ValueError(f"the arguments of {tool.full_name!r} are not a JSON object")
    converted = convert_to_schema(arguments, tool.parameters)
    return ClientCall(tool, json.dumps(converted, ensure_ascii=False))
