"""What a run comes to."""

from dataclasses import dataclass, field

from .display import to_html
from .events import FileSaved, MissingFile, ToolCall, Usage


@dataclass(frozen=True)
class Result:
    session_id: str
    text: str = ""
    """The answer alone."""
    reasoning: str = field(default="", repr=False)
    tool_calls: list[ToolCall] = field(default_factory=list, repr=False)
    files: list[FileSaved] = field(default_factory=list)
    missing_files: list[MissingFile] = field(default_factory=list)
    credits: float | None = None
    usage: Usage | None = None
    markdown: str = field(default="", repr=False)
    """Text and tools in order, then `file_summary`."""
    file_summary: str = field(default="", repr=False)

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return to_html(self.markdown, self.reasoning, self.files)
