"""What a run yields. Every event is frozen, so it can cross threads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The next piece of the model's thinking."""

    text: str


@dataclass(frozen=True, slots=True)
class Text:
    """The next piece of the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """The sandbox began a tool. The `ToolCall` with the same `id` follows when it ends."""

    name: str
    brief: str = ""
    id: str = ""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that the sandbox ran. `arguments` and `output` are any JSON value."""

    name: str
    arguments: Any
    output: Any
    brief: str = ""
    id: str = ""
    error: str = ""
    """Why the tool failed. Empty if it did not."""


@dataclass(frozen=True, slots=True)
class FileSaved:
    """One of the sandbox's files is complete on disk."""

    path: Path
    size: int
    name: str = field(default="", compare=False)
    """The relative name that the agent gave it. `path` differs if that was taken or illegal."""
    sandbox_path: str = field(default="", compare=False)
    previous: Path | None = field(default=None, compare=False)
    """If this is a revision from a follow-up: where the version that it replaced is now."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Something to show a person. It is not an error."""

    text: str
    kind: Literal["slow_tool", "question", "revised", "attachment"]


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Done:
    """The last event of a run that succeeded."""

    credits: float | None
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class MissingFile:
    """A file that was not transferred. If `name` ends in a slash, a folder that was not listed."""

    name: str
    reason: str


Event = Reasoning | Text | ToolStarted | ToolCall | FileSaved | Notice | Done
