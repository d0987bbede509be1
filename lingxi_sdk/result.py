"""What a run comes to."""

from dataclasses import dataclass, field
from functools import cached_property

from .events import FileSaved, MissingFile, Reasoning, Text, ToolCall, Usage
from .render.html import to_html
from .render.markdown import MarkdownWriter


@dataclass(frozen=True, repr=False)
class Result:
    """The long texts are built when first read: a tool's output can run to megabytes."""

    session_id: str
    parts: list[Text | Reasoning | ToolCall] = field(default_factory=list)
    """Whole blocks, in order."""
    files: list[FileSaved] = field(default_factory=list)
    missing_files: list[MissingFile] = field(default_factory=list)
    file_summary: str = ""
    credits: float | None = None
    usage: Usage | None = None

    @cached_property
    def text(self) -> str:
        """The answer alone."""
        return "".join(part.text for part in self.parts if isinstance(part, Text))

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

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result(text={self.text!r}, files={self.files}, credits={self.credits})"

    def _repr_html_(self) -> str:
        return to_html(self.markdown, self.reasoning, self.files)
