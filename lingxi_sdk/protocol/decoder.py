"""The socket's vocabulary, with no I/O: the message that we send, and frames to events."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..errors import UnknownError, failure, from_signal
from ..events import Event, Notice, Reasoning, Text, ToolCall, ToolStarted, Usage
from ..i18n import say

TEXT, REASONING, TOKEN_USAGE = "c_text", "c_reasoning", "c_token_usage"
PROSE: dict[str | None, type[Text | Reasoning]] = {TEXT: Text, REASONING: Reasoning}
NOT_TOOLS = (None, TEXT, REASONING, TOKEN_USAGE, "c_recommend")
QUESTIONS = ("c_ask_user_question", "c_bash_auth", "c_permission")
FAILURES = ("error", "run.error", "force.stop", "run.cancelled", "agent.error")
HEARTBEATS = (None, "ping", "pong", "heartbeat")


def user_input(text: str, model: str, reasoning_effort: str) -> bytes:
    agent_input = {
        "text": text,
        "files": [],
        "refs": [],
        "file_ids": [],
        "upload_ids": [],
        "expect_model": model,
        "reasoning_effort": reasoning_effort,
        "current_mode": "agent",
        "permission_mode": "default",
        "browser_plugin_enabled": False,
    }
    headers = {"client_type": "pc_web", "open_position": "copilotchat_web"}
    data = {"agent_input": agent_input, "headers": headers}
    return _as_text({"event": "user.input", "data": data}).encode()


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def fields(value: Any) -> dict[str, Any]:
    """A JSON object as it is, and anything else as an empty one."""
    return value if isinstance(value, dict) else {}


def number(value: Any) -> float | None:
    """A finite JSON number, also when it came as a string."""
    parsed = json_or_text(value) if isinstance(value, str) else value
    return parsed if type(parsed) in (int, float) and abs(parsed) < 2**63 else None


@dataclass(slots=True)
class Block:
    """One component, from its first frame to its last."""

    id: str
    type: str | None = None
    brief: str = ""
    deltas: list[str] = field(default_factory=list)
    shown: int = 0
    """How many of the deltas have become events."""
    lead: str = ""
    """A paragraph break, where the text would otherwise run into that before a tool."""
    ended: bool = False
    call: ToolCall | None = None


class Decoder:
    """Frames go in through `receive`; events come out of `events`."""

    def __init__(self, redact: Callable[[str], str] = str) -> None:
        self.events: deque[Event] = deque()
        self.ended = False
        """Whether run.end has come: the only success."""
        self.credits: float | None = None
        self.usage: Usage | None = None
        self._redact = redact
        self._blocks: list[Block] = []
        self._by_id: dict[str, Block] = {}
        self._current = Block("", ended=True)
        self._half_pair = ""
        self._last_text = ""
        self._tool_since_text = False

    def receive(self, frames: list[bytes]) -> bool:
        """Take a burst, and tell whether it held more than heartbeats. An error frame raises."""
        import msgspec  # Here, it loads while the first frame is on its way.

        alive = False
        try:
            for raw in frames:
                try:
                    frame = msgspec.json.decode(raw)
                except (msgspec.DecodeError, ValueError, RecursionError):
                    frame = self._decode_leniently(raw)
                event = frame.get("event") if type(frame) is dict else None
                if event in HEARTBEATS:
                    continue
                alive = True
                data = frame.get("data")
                if event == "component.content" and type(data) is dict:
                    delta = data.get("delta")
                    if delta is not None:
                        text = delta if type(delta) is str else _as_text(delta)
                        self._block_of(data).deltas.append(text)
                elif event in FAILURES:
                    body = frame | data if isinstance(data, dict) else {"msg": data} | frame
                    raise from_signal(event, json_or_text(self._redact(json.dumps(body))))
                else:
                    self._handle(event, fields(data))
                    if self.ended:
                        break
        finally:
            self._show(self._current)
        return alive

    @property
    def used_tools(self) -> bool:
        return any(block.call for block in self._blocks)

    def parts(self) -> list[Text | Reasoning | ToolCall]:
        """The run so far, a whole block at a time, in the order that the blocks began."""
        return [
            block.call or PROSE[block.type or TEXT](block.lead + "".join(block.deltas))
            for block in self._blocks
            if block.call or (block.type or TEXT) in PROSE
        ]

    def _decode_leniently(self, raw: bytes) -> Any:
        """Accept what JavaScript writes and msgspec refuses: NaN, and an emoji cut in two."""
        try:
            text = raw.decode()
            if not text.lstrip().startswith("{"):
                return None
            frame = json.loads(text)
            data = fields(frame.get("data"))
            if isinstance(delta := data.get("delta"), str):
                delta = self._half_pair + delta
                self._half_pair = delta[-1:] if "\ud800" <= delta[-1:] <= "\udbff" else ""
                data["delta"] = delta.removesuffix(self._half_pair)
            units = json.dumps(frame, ensure_ascii=False).encode("utf-16", "surrogatepass")
            return json.loads(units.decode("utf-16", "replace"))
        except (ValueError, RecursionError) as error:
            cause = type(error).__name__
        raise failure(UnknownError, say(f"unreadable frame: {cause}", f"无法解析的帧：{cause}"))

    def _handle(self, event: Any, data: dict[str, Any]) -> None:
        if event == "component.start":
            self._block_of(data, starting=True)
        elif event == "component.end":
            self._end(self._block_of(data), data.get("full_content"))
        elif event == "run.end":
            for block in self._blocks:
                self._end(block, None)
            self.credits = number(data.get("session_credit_consumed"))
            if self.credits is None:
                self.credits = number(data.get("credit_consumed"))
            self.ended = True

    def _block_of(self, data: dict[str, Any], starting: bool = False) -> Block:
        """The block that a frame belongs to, opened here if its start was not seen."""
        block, key, kind = self._current, data.get("id"), data.get("type")
        if key == block.id and block.type and not starting and not block.ended:
            return block
        self._show(block)
        kind = str(kind) if kind else None
        if key in (None, ""):
            # With no id, a frame goes on with the newest open block that its type allows.
            newest = self._by_id.get(f"type {kind}") if kind else block
            found = newest if newest and not newest.ended and not starting else None
            key = ""
        else:
            found = self._by_id.get(key := str(key))
        if found is None or (found.ended and (starting or "delta" in data)):
            found = self._by_id[key] = Block(key)
            self._blocks.append(found)
        found.brief = found.brief or str(fields(data.get("payload")).get("brief") or "")
        if kind and not found.type:
            found.type = kind
            self._by_id[f"type {kind}"] = found
            self._announce(found.id, kind, found.brief)
        self._current = found
        return found

    def _announce(self, key: str, kind: str, brief: str) -> None:
        if kind not in NOT_TOOLS:
            self._tool_since_text = True
            self.events.append(ToolStarted(kind, brief, key))
        if kind in QUESTIONS:
            text = say(
                f"Lingxi is waiting for an answer that cannot be sent from here: {brief or kind}",
                f"灵犀正在等待回答，但此处无法回复：{brief or kind}",
            )
            self.events.append(Notice(text, "question"))

    def _show(self, block: Block) -> None:
        """Turn the block's new deltas into one event. They wait while its type is unknown."""
        if block.type in PROSE and (text := "".join(block.deltas[block.shown :])):
            if block.type == TEXT:
                seam = (self._last_text[-1:] + text[0]).strip()
                if self._tool_since_text and not block.shown and len(seam) == 2:
                    block.lead, text = "\n\n", "\n\n" + text
                self._last_text, self._tool_since_text = text, False
            block.shown = len(block.deltas)
            self.events.append(PROSE[block.type](text))

    def _end(self, block: Block, content: Any) -> None:
        if block.ended:
            return
        block.ended = True
        block.type = block.type or ("unknown" if isinstance(content, dict | list) else TEXT)
        if block.type in PROSE:
            self._end_prose(block, content if isinstance(content, str) else "")
        elif block.type == TOKEN_USAGE:
            self._add_usage(json_or_text(content) if isinstance(content, str) else content)
        elif block.type not in NOT_TOOLS:
            block.call = _tool_call(block, content)
            self.events.append(block.call)

    def _end_prose(self, block: Block, whole: str) -> None:
        streamed = "".join(block.deltas)
        continues = whole.startswith(streamed)
        if continues:
            block.deltas.append(whole[len(streamed) :])
        self._show(block)
        if not continues and whole not in streamed:
            block.deltas, block.shown = [whole], 1
            text = say("Lingxi revised its last passage to: ", "灵犀将上一段内容更正为：")
            self.events.append(Notice(text + whole, "revised"))

    def _add_usage(self, content: Any) -> None:
        if counts := fields(fields(content).get("usage")):
            before = self.usage or Usage(0, 0)
            self.usage = Usage(
                before.input_tokens + int(number(counts.get("input_tokens")) or 0),
                before.output_tokens + int(number(counts.get("output_tokens")) or 0),
            )


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _tool_call(block: Block, content: Any) -> ToolCall:
    if isinstance(content, str):
        content = fields(json_or_text(content)) or content
    rest = dict(content) if isinstance(content, dict) else {"output": content}
    output = rest.pop("output", None)
    arguments = rest.pop("arguments") if "arguments" in rest else None
    if isinstance(arguments, str):
        arguments = fields(json_or_text(arguments)) or arguments
    if arguments is None:
        arguments = rest
    elif rest:
        # Fields that nobody has recorded, such as a stderr, must not be lost.
        output = rest if output is None else {"output": output} | rest
    if not arguments and block.deltas:
        key = "code" if block.type == "c_execute_code" else "content"
        arguments = {key: "".join(block.deltas)}
    brief = str(fields(arguments).get("brief") or block.brief)
    return ToolCall(str(block.type), arguments, output, brief, block.id)
