"""The output items of the Responses API, and the events that stream them."""

import itertools
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from .. import Reasoning, Text
from .answer import Answer
from .client_tools import ClientCall
from .response_input import Item


@dataclass(frozen=True)
class TextKind:
    """The API's names for an item that holds one text. Reasoning and messages differ only here."""

    id_prefix: str
    item_fields: dict[str, Any]
    parts_field: str
    """The item has a list of parts under this name, and events index it with NAME_index."""
    part_fields: dict[str, Any]
    part_event: str
    text_event: str
    text_event_fields: dict[str, Any]


TEXT_KINDS = {
    Reasoning: TextKind(
        id_prefix="rs",
        item_fields={"type": "reasoning"},
        parts_field="summary",
        part_fields={"type": "summary_text"},
        part_event="response.reasoning_summary_part",
        text_event="response.reasoning_summary_text",
        text_event_fields={},
    ),
    Text: TextKind(
        id_prefix="msg",
        item_fields={"type": "message", "role": "assistant"},
        parts_field="content",
        part_fields={"type": "output_text", "annotations": [], "logprobs": []},
        part_event="response.content_part",
        text_event="response.output_text",
        text_event_fields={"logprobs": []},
    ),
}


class TextItem:
    def __init__(self, kind: TextKind, index: int = 0) -> None:
        self.kind, self.index = kind, index
        self.id = f"{kind.id_prefix}_{uuid.uuid4().hex}"
        self.position = {"item_id": self.id, "output_index": index, f"{kind.parts_field}_index": 0}
        self.deltas: list[str] = []

    def part(self, text: str) -> dict[str, Any]:
        return self.kind.part_fields | {"text": text}

    def started(self) -> Item:
        fields = {"id": self.id, "status": "in_progress", self.kind.parts_field: []}
        return self.kind.item_fields | fields

    def completed(self, text: str) -> Item:
        return self.started() | {"status": "completed", self.kind.parts_field: [self.part(text)]}


def output_items(answer: Answer) -> list[Item]:
    texts = {Reasoning: answer.reasoning, Text: answer.content}
    items = [TextItem(TEXT_KINDS[kind]).completed(text) for kind, text in texts.items() if text]
    return items + [_call_item(call) for call in answer.calls]


class OutputEvents:
    """Encodes one response's events.

    There is at most one reasoning item and one message, and both stay open until the end. An agent
    switches between thinking and writing many times, and openai-agents takes only the last message
    for the answer.
    """

    def __init__(self) -> None:
        self.output: list[Item] = []
        """The completed items."""
        self._open: dict[type, TextItem] = {}
        self._numbers = itertools.count()

    def event(self, name: str, /, **fields: Any) -> bytes:
        data = msgspec.json.encode({"type": name, "sequence_number": next(self._numbers), **fields})
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data)

    def delta(self, piece: Text | Reasoning) -> bytes:
        kind, opening = TEXT_KINDS[type(piece)], b""
        if (item := self._open.get(type(piece))) is None:
            item = self._open[type(piece)] = TextItem(kind, len(self._open))
            opening = self._added(item.index, item.started())
            opening += self.event(f"{kind.part_event}.added", **item.position, part=item.part(""))
        item.deltas.append(piece.text)
        fields = item.position | kind.text_event_fields
        return opening + self.event(f"{kind.text_event}.delta", **fields, delta=piece.text)

    def finish(self, calls: list[ClientCall]) -> Iterator[bytes]:
        for item in self._open.values():
            kind, text = item.kind, "".join(item.deltas)
            fields = item.position | kind.text_event_fields
            yield self.event(f"{kind.text_event}.done", **fields, text=text)
            yield self.event(f"{kind.part_event}.done", **item.position, part=item.part(text))
            yield self._done(item.completed(text))
        for call in calls:
            yield from self._call_events(call)

    def _call_events(self, call: ClientCall) -> Iterator[bytes]:
        item, index = _call_item(call), len(self.output)
        field = _arguments_field(call)
        name = f"response.{item['type']}_{field}"
        position = {"item_id": item["id"], "output_index": index}
        yield self._added(index, item | {"status": "in_progress", field: ""})
        yield self.event(f"{name}.delta", **position, delta=call.arguments)
        yield self.event(f"{name}.done", **position, name=item["name"], **{field: call.arguments})
        yield self._done(item)

    def _added(self, index: int, item: Item) -> bytes:
        return self.event("response.output_item.added", output_index=index, item=item)

    def _done(self, item: Item) -> bytes:
        self.output.append(item)
        return self.event("response.output_item.done", output_index=len(self.output) - 1, item=item)


def _call_item(call: ClientCall) -> Item:
    tool = call.tool
    return {
        "type": "custom_tool_call" if tool.is_custom else "function_call",
        "id": f"{'ctc' if tool.is_custom else 'fc'}_{call.id}",
        "call_id": call.id,
        "name": tool.name,
        **({"namespace": tool.namespace} if tool.namespace else {}),
        _arguments_field(call): call.arguments,
        "status": "completed",
    }


def _arguments_field(call: ClientCall) -> str:
    return "input" if call.tool.is_custom else "arguments"
