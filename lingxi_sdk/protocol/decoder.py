"""Turns a run's frames into events.

A run is a series of blocks: reasoning, text or a tool. Each has a start frame, any number of
deltas and an end frame with its full content. Blocks may overlap, and a frame may lack its block's
id or type.
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

from ..events import Event, Notice, Reasoning, Text, ToolCall, ToolStarted, Usage
from ..i18n import say
from .frames import (
    BLOCK_CONTENT,
    BLOCK_END,
    BLOCK_START,
    END_EVENTS,
    HEARTBEATS,
    FrameParser,
    error_in,
)
from .json_values import fields, nested, number, to_text
from .tool_blocks import DELIVERY, PERMISSIONS, QUESTIONS, delivered_paths, question_text, tool_call

TEXT, REASONING, TOKEN_USAGE = "c_text", "c_reasoning", "c_token_usage"
PROSE: dict[str | None, type[Text | Reasoning]] = {TEXT: Text, REASONING: Reasoning}
NOT_TOOLS = (None, TEXT, REASONING, TOKEN_USAGE, "c_recommend")


class Block:
    def __init__(self, block_id: str, ended: bool = False) -> None:
        self.id = block_id
        self.ended = ended
        self.type: str | None = None
        self.payload: dict[str, Any] = {}
        self.deltas: list[str] = []
        self.emitted = 0
        """How many of the deltas have become events."""
        self.separator = ""
        """A blank line, if this text would otherwise join the text before a tool."""
        self.call: ToolCall | None = None

    @property
    def brief(self) -> str:
        return str(self.payload.get("brief") or "")

    @property
    def sources(self) -> list[Any]:
        """Every place where a tool's fields may be."""
        ending = [self.call.arguments, self.call.output] if self.call else []
        return [self.payload, "".join(self.deltas), *ending]


@functools.cache
def plain_delta_decoder() -> tuple[Callable[[bytes], Any], tuple[type[Exception], ...]]:
    """msgspec is slow to import, and even a repeated import statement is slow for each frame."""
    from .plain_delta import NOT_DECODABLE, decode_plain_delta

    return decode_plain_delta, NOT_DECODABLE


class Decoder:
    """Frames go in through `receive`, and events come out of `events`."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.ended = False
        """Whether the agent has finished its turn. Until then, the answer is not complete."""
        self.question: str | None = None
        """What the agent asked, if that is how its turn ended."""
        self.credits: float | None = None
        self.usage: Usage | None = None
        self.redact: Callable[[str], str] = str
        """Hides the cookie in the text of an error."""
        self._parser = FrameParser()
        self._blocks: list[Block] = []
        self._by_id: dict[str, Block] = {}
        self._newest_by_type: dict[str, Block] = {}
        self._current = Block("", ended=True)
        self._open_question: Block | None = None
        self._last_text = ""
        self._tool_since_text = False

    def receive(self, frames: list[bytes]) -> bool:
        """Decode `frames`, and return whether they held more than heartbeats. A failure raises."""
        if not frames:
            return False
        decode_plain_delta, not_decodable = plain_delta_decoder()
        alive = False
        try:
            for raw in frames:
                try:
                    data = decode_plain_delta(raw).data
                except not_decodable:
                    data = None
                if data is None:
                    frame = self._parser.parse(raw)
                    alive = alive or frame.get("event") not in HEARTBEATS
                    self._handle(frame)
                    if self.ended:
                        break
                else:
                    alive, block = True, self._current
                    if data.id != block.id or block.ended or not block.type:
                        block = self._block_of(data.as_dict())
                    block.deltas.append(data.delta)
        finally:
            self._emit(self._current)
        return alive

    @property
    def used_tools(self) -> bool:
        return any(block.call for block in self._blocks)

    @property
    def delivered_paths(self) -> list[str]:
        deliveries = (block for block in self._blocks if block.type == DELIVERY)
        return [path for block in deliveries for path in delivered_paths(*block.sources)]

    @property
    def awaits_answer(self) -> bool:
        """Whether the agent asked the user something, and has done nothing since."""
        return self._open_question is not None

    def end_with_question(self) -> None:
        """End the run at the agent's open question, since no reply can be sent."""
        self.question = self._show_question()
        self.ended = True

    def parts(self) -> list[Text | Reasoning | ToolCall]:
        """The run so far, one item for each block, in the order that the blocks began."""
        return [
            block.call or PROSE[block.type or TEXT](block.separator + "".join(block.deltas))
            for block in self._blocks
            if block.call or (block.type or TEXT) in PROSE
        ]

    def _handle(self, frame: dict[str, Any]) -> None:
        event, data = frame.get("event"), fields(frame.get("data"))
        if event in END_EVENTS:  # Before the search for failures: a failed run has a cost too.
            self.credits = number(data.get("session_credit_consumed"))
            if self.credits is None:
                self.credits = number(data.get("credit_consumed"))
        if error := error_in(frame, self.redact):
            raise error
        if event == BLOCK_START:
            self._block_of(data, starting=True)
        elif event == BLOCK_CONTENT and (delta := data.get("delta")) is not None:
            self._block_of(data).deltas.append(delta if isinstance(delta, str) else to_text(delta))
        elif event == BLOCK_END:
            self._handle_end(self._block_of(data), data.get("full_content"))
        elif event in END_EVENTS:
            for block in self._blocks:
                self._handle_end(block, None)
            if self.awaits_answer:
                self._show_question()
            self.ended = True

    def _show_question(self) -> str:
        """Add the open question to the answer, and return it."""
        block, self._open_question = self._open_question, None
        assert block, "only called while awaits_answer is true"
        question = question_text(*block.sources) or str(block.type)
        self._handle_end(self._block_of({"type": TEXT}, starting=True), question)
        text = say("Lingxi is waiting for your answer: ", "灵犀正在等待你的回答：")
        self.events.append(Notice(text + question.partition("\n")[0], "question"))
        return question

    def _block_of(self, data: dict[str, Any], starting: bool = False) -> Block:
        """The block that a frame belongs to. It is created here if its start was not seen."""
        block, key, kind = self._current, data.get("id"), data.get("type")
        if key == block.id and block.type and not starting and not block.ended:
            return block
        self._emit(block)
        kind = str(kind) if kind else None
        if key in (None, ""):
            # A frame with no id continues the newest open block of its type.
            newest = self._newest_by_type.get(kind) if kind else block
            found = newest if newest and not newest.ended and not starting else None
            key = ""
        else:
            found = self._by_id.get(key := str(key))
        if found is None or (found.ended and (starting or "delta" in data)):
            found = self._by_id[key] = Block(key)
            self._blocks.append(found)
        found.payload = fields(data.get("payload")) | found.payload
        if kind and not found.type:
            found.type = kind
            self._newest_by_type[kind] = found
            self._announce(found)
        self._current = found
        return found

    def _announce(self, block: Block) -> None:
        is_tool = block.type not in NOT_TOOLS
        if is_tool:
            self._tool_since_text = True
            self.events.append(ToolStarted(str(block.type), block.brief, block.id))
        if is_tool or block.type in PROSE:
            self._open_question = block if block.type in QUESTIONS else None

    def _emit(self, block: Block) -> None:
        """Turn the block's new deltas into one event. They wait while its type is unknown."""
        if block.type in PROSE and (text := "".join(block.deltas[block.emitted :])):
            if block.type == TEXT:
                would_join = self._last_text[-1:].strip() and text[0].strip()
                if self._tool_since_text and not block.emitted and would_join:
                    block.separator = "\n\n"
                    text = block.separator + text
                self._last_text, self._tool_since_text = text, False
            block.emitted = len(block.deltas)
            self.events.append(PROSE[block.type](text))

    def _handle_end(self, block: Block, content: Any) -> None:
        if block.ended:
            return
        block.ended = True
        block.type = block.type or ("unknown" if isinstance(content, dict | list) else TEXT)
        if block.type in PROSE:
            self._end_prose(block, content if isinstance(content, str) else "")
        elif block.type == TOKEN_USAGE:
            self._add_usage(fields(fields(nested(content)).get("usage")))
        elif block.type not in NOT_TOOLS:
            streamed = "".join(block.deltas)
            block.call = tool_call(block.type, block.id, block.brief, streamed, content)
            self.events.append(block.call)
            if block is self._open_question and block.type in PERMISSIONS and block.call.output:
                self._open_question = None  # The service has decided by itself.

    def _end_prose(self, block: Block, full_text: str) -> None:
        streamed = "".join(block.deltas)
        continues = full_text.startswith(streamed)
        if continues:
            block.deltas.append(full_text[len(streamed) :])
        self._emit(block)
        if not continues and full_text not in streamed:
            block.deltas, block.emitted = [full_text], 1
            text = say("Lingxi revised its last passage to: ", "灵犀将上一段内容更正为：")
            self.events.append(Notice(text + full_text, "revised"))

    def _add_usage(self, counts: dict[str, Any]) -> None:
        if counts:
            before = self.usage or Usage(0, 0)
            self.usage = Usage(
                before.input_tokens + int(number(counts.get("input_tokens")) or 0),
                before.output_tokens + int(number(counts.get("output_tokens")) or 0),
            )
