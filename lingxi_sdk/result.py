"""The result of a run."""

from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Generic, overload

from . import documents
from .errors import SchemaMismatchError
from .events import FileSaved, MissingFile, Reasoning, Text, ToolCall, Usage
from .protocol.tool_blocks import DELIVERY
from .render.html import to_html
from .render.markdown import MarkdownWriter
from .schema import Parsed, Schema, T, as_schema

PART_TYPES = {"text": Text, "reasoning": Reasoning, "tool_call": ToolCall}


@dataclass(frozen=True, repr=False)
class Result(Generic[Parsed]):
    """The long texts are built when first read, because a tool's output can be megabytes."""

    session_id: str
    parts: list[Text | Reasoning | ToolCall] = field(default_factory=list)
    """Complete blocks, in order."""
    files: list[FileSaved] = field(default_factory=list)
    missing_files: list[MissingFile] = field(default_factory=list)
    file_summary: str = ""
    credits: float | None = None
    usage: Usage | None = None
    other_files: list[str] = field(default_factory=list)
    """Files that the agent left elsewhere in its workspace. `pull` downloads them."""
    left_out: list[MissingFile] = field(default_factory=list)
    """Files from a conversation's earlier turns that were not sent with this one."""
    parsed: Parsed = None  # type: ignore[assignment]
    """The final answer as the type that `schema=` asked for."""

    @cached_property
    def text(self) -> str:
        """The answer alone."""
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @cached_property
    def final_text(self) -> str:
        """The text after the last tool. Handing over a file does not count as a tool."""
        parts = self.parts[self._after_tools :]
        return "".join(part.text for part in parts if isinstance(part, Text)).strip()

    @property
    def _after_tools(self) -> int:
        """The index of the first part that follows the last tool."""
        numbered = enumerate(self.parts, 1)
        tools = (n for n, part in numbered if isinstance(part, ToolCall) and part.name != DELIVERY)
        return max(tools, default=0)

    @cached_property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @cached_property
    def markdown(self) -> str:
        """Text and tools in order, then `file_summary`."""
        writer = MarkdownWriter()
        return "".join([*map(writer.write, self.parts), writer.block(self.file_summary)])

    def to_json(self) -> str:
        names = {kind: name for name, kind in PART_TYPES.items()}
        parts = [{"type": names[type(part)], **_fields_of(part)} for part in self.parts]
        return documents.dump(_fields_of(self) | {"parts": parts})

    @overload
    @classmethod
    def from_json(cls, text: str | bytes, schema: type[T] | Schema[T]) -> "Result[T]": ...
    @overload
    @classmethod
    def from_json(cls, text: str | bytes, schema: object = None) -> "Result": ...
    @classmethod
    def from_json(cls, text: str | bytes, schema: Any = None) -> "Result":
        """Read what `to_json` wrote. `parsed` is plain JSON unless its `schema` is given."""
        with documents.loading(text, "Result") as saved:
            parts = [documents.convert(part, PART_TYPES[part["type"]]) for part in saved["parts"]]
            values = {
                one.name: documents.convert(saved[one.name], one.type)
                for one in fields(cls)
                if one.name != "parts"
            }
        result, typed = cls(parts=parts, **values), as_schema(schema)
        try:
            return result.parsed_as(typed)
        except SchemaMismatchError:
            if typed and result.parsed is not None:  # An earlier release may have been less strict.
                with suppress(SchemaMismatchError):
                    return replace(result, parsed=typed.validate(result.parsed))
            raise

    @overload
    def parsed_as(self, schema: type[T] | Schema[T]) -> "Result[T]": ...
    @overload
    def parsed_as(self, schema: object) -> "Result": ...
    def parsed_as(self, schema: Any) -> "Result":
        """This result, with `parsed` read from its final answer. None leaves it as it is."""
        if (typed := as_schema(schema)) is None:
            return self
        texts = (part.text for part in self.parts[: self._after_tools] if isinstance(part, Text))
        try:
            return replace(self, parsed=typed.parse(self.final_text, "\n\n".join(texts)))
        except SchemaMismatchError as error:
            error.partial = self
            raise

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result(text={self.text!r}, files={self.files}, credits={self.credits})"

    def _repr_html_(self) -> str:
        return to_html(self.markdown, self.reasoning, self.files)


def _fields_of(value: Any) -> dict[str, Any]:
    return {one.name: getattr(value, one.name) for one in fields(value)}
