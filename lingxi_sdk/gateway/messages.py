"""A client's chat history as messages of plain text, which is all that Lingxi takes."""

import json
from typing import Any

import msgspec

from .. import say
from .call_syntax import CLOSING_TAG, OPENING_TAG
from .client_tools import CUSTOM_INPUT, full_name
from .errors import bad_request


class Function(msgspec.Struct):
    name: str = ""
    namespace: str | None = None
    arguments: Any = "{}"
    input: str | None = None
    """In place of `arguments`, for a custom tool."""


class PastCall(msgspec.Struct):
    id: str | None = None
    function: Function = msgspec.field(default_factory=Function)
    custom: Function | None = None

    def as_function(self) -> Function:
        """With the name and the arguments that the model would write."""
        given = self.custom or self.function
        arguments = given.arguments if given.input is None else {CUSTOM_INPUT: given.input}
        return Function(full_name(given.namespace, given.name), arguments=arguments or "{}")


class Message(msgspec.Struct):
    """A message of Chat Completions. The items of Responses are converted to this form too."""

    role: str
    content: str | list[Any] | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    function_call: Function | None = None
    """The older form of `tool_calls`."""

    @property
    def calls(self) -> list[PastCall]:
        older = [PastCall(function=self.function_call)] if self.function_call else []
        return [*(self.tool_calls or ()), *older]


def text_messages(messages: list[Message]) -> list[dict[str, str]]:
    tool_names = {call.id: call.as_function().name for m in messages for call in m.calls}
    converted = []
    for message in messages:
        is_new_question = message is messages[-1] and message.role == "user"
        texts = [content_text(message, is_new_question), *map(_call_text, message.calls)]
        if call_id := message.tool_call_id:
            label = f"name={_quoted(tool_names.get(call_id, ''))} id={_quoted(call_id)}"
            texts = [f"<tool_result {label}>", *texts, "</tool_result>"]
        converted.append({"role": message.role, "content": "\n".join(filter(None, texts))})
    if not any(message["content"].strip() for message in converted):
        raise bad_request("The prompt is empty.", "提示词为空。")
    return converted


def content_text(message: Message, is_new_question: bool = False) -> str:
    if not isinstance(message.content, list):
        return message.content or ""
    return "\n".join(filter(None, (_part_text(part, is_new_question) for part in message.content)))


def with_instructions(
    history: list[dict[str, str]], instructions: list[str]
) -> list[dict[str, str]]:
    """Our `instructions` go after the history's opening system messages."""
    others = (i for i, m in enumerate(history) if m["role"] not in ("system", "developer"))
    position = next(others, 0)
    ours = [{"role": "system", "content": "\n\n".join(instructions)}] if instructions else []
    return [*history[:position], *ours, *history[position:]]


def _part_text(part: Any, is_new_question: bool) -> str:
    """Refuse an image in the new question, because an answer that ignores it would waste credits.

    Anywhere else it becomes a note. Clients resend the whole history, so refusing it there would
    block the rest of the chat.
    """
    text = part.get("text", part.get("refusal")) if isinstance(part, dict) else part
    if isinstance(text, str):
        return text
    kind = part.get("type") if isinstance(part, dict) else type(part).__name__
    if is_new_question:
        raise bad_request(
            f"The last message has a part of type {kind!r}; Lingxi takes text only.",
            f"最后一条消息含有 {kind!r} 类型的内容，灵犀只接受文本。",
        )
    return say(
        f"[A part of type {kind!r} was left out here: only text can be sent.]",
        f"[此处省略了 {kind!r} 类型的内容：只能发送文本。]",
    )


def _call_text(call: PastCall) -> str:
    """An earlier call, in the form that the model is asked to write."""
    function = call.as_function()
    name, arguments = function.name, function.arguments
    as_json = arguments if isinstance(arguments, str) else _quoted(arguments)
    fields = f'"name": {_quoted(name)}, "arguments": {as_json}, "id": {_quoted(call.id)}'
    return f"{OPENING_TAG}{{{fields}}}{CLOSING_TAG}"


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
