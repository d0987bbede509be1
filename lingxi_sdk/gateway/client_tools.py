"""The client's own tools: describing them to the model, and checking the calls that it writes.

Lingxi's protocol has no field for them, so both happen in text.
"""

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from .. import BadRequestError, Schema, SchemaMismatchError, say
from .errors import bad_request
from .tool_call_tags import CLOSING_TAG, OPENING_TAG

EXAMPLE = f'{OPENING_TAG}{{"name": "tool_name", "arguments": {{"key": "value"}}}}{CLOSING_TAG}'
HOW_TO_CALL = (
    "The user's program offers the tools listed below. They run on the user's computer. Your own "
    "sandbox cannot see that computer, so use these tools for the user's files and commands. To "
    "call one, write this in your answer, on a line of its own and not in a code block:\n"
    f"{EXAMPLE}\n"
    "The arguments must fit the tool's parameters. After your calls, end your answer. Do not "
    "guess the results: they arrive in the next message.",
    "用户的程序提供了下列工具。这些工具在用户的电脑上运行，而你自己的沙箱看不到那台电脑，"
    "所以涉及用户的文件和命令时请使用这些工具。调用时请在回答中单独写一行，不要放进代码块：\n"
    f"{EXAMPLE}\n"
    "arguments 必须符合该工具的 parameters。写完调用后请结束回答，不要猜测结果：结果会在下一条"
    "消息中给出。",
)
MUST_CALL = ("You must call a tool in this answer.", "本次回答必须调用工具。")
ONE_CALL = ("Make one call at most.", "最多只能调用一次。")
ANY_OBJECT = {"type": "object"}


class Tool(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


@dataclass(frozen=True)
class ClientCall:
    name: str
    arguments: str
    """A JSON object."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:24]}")


class ClientTools:
    """The tools that the model may call in one request."""

    def __init__(self, tools: list[Tool], required: bool = False, parallel: bool = True) -> None:
        if required and not tools:
            raise bad_request(
                "tool_choice asks for a function that is not in `tools`.",
                "tool_choice 要求调用的函数不在 `tools` 中。",
            )
        self.by_name = {tool.name: tool for tool in tools}
        self.required = required
        self.parallel = parallel
        self.forced = tools[0] if required and len(tools) == 1 else None
        """The only tool, if it must be called. Then its arguments are asked for as typed answer."""
        self._schemas: dict[str, Schema] = {}

    def instructions(self) -> list[str]:
        if tool := self.forced:
            purpose = say(
                f"Your answer is the input of the user's function `{tool.name}`. ",
                f"你的回答将作为用户的函数 `{tool.name}` 的参数。",
            )
            return [purpose + (tool.description or ""), self._schema(tool).instruction]
        if not self.by_name:
            return []
        listing = [msgspec.json.encode(tool).decode() for tool in self.by_name.values()]
        rules = [say(*MUST_CALL)] if self.required else []
        rules += [] if self.parallel else [say(*ONE_CALL)]
        return ["\n".join([say(*HOW_TO_CALL), *rules, "<tools>", *listing, "</tools>"])]

    def checked_call(self, value: Any) -> ClientCall | None:
        """The call in a tag's JSON, if it names one of the tools and its arguments fit."""
        match value:
            case {"name": str(name)} if name in self.by_name:
                return self._call(self.by_name[name], value.get("arguments", {}))
        return None

    def call_in_plain_json(self, answer: str) -> ClientCall | None:
        """A required call that has no tags: the whole call, or the forced tool's arguments."""
        if OPENING_TAG in answer:
            return None  # That tag was invalid, or only an example.
        whole_call = {
            "properties": {"name": {"enum": list(self.by_name)}},
            "required": ["name", "arguments"],
        }
        with suppress(SchemaMismatchError):
            return self.checked_call(Schema(whole_call).parse(answer))
        with suppress(SchemaMismatchError):
            if tool := self.forced:
                return self._call(tool, self._schema(tool).parse(answer))
        return None

    def _call(self, tool: Tool, arguments: Any) -> ClientCall | None:
        if not isinstance(arguments, dict):
            return None
        try:
            checked = self._schema(tool).validate(arguments)
        except SchemaMismatchError:
            return None
        return ClientCall(tool.name, json.dumps(checked, ensure_ascii=False))

    def _schema(self, tool: Tool) -> Schema:
        """Built on first use, because agents offer dozens of tools and call one or two."""
        if tool.name not in self._schemas:
            try:
                self._schemas[tool.name] = Schema(tool.parameters or ANY_OBJECT)
            except BadRequestError:
                if self.forced:
                    raise  # Nothing is spent yet, and this schema is the whole request.
                # Real agents send schemas that Python cannot read, such as ones with JavaScript
                # patterns. The client still checks these arguments itself.
                self._schemas[tool.name] = Schema(ANY_OBJECT)
        return self._schemas[tool.name]
