"""Everything that one run needs to know, already checked."""

from pathlib import Path
from typing import NamedTuple

from ..files.carry import CarriedFiles
from ..files.download import Progress
from ..protocol.prompt import Message
from ..schema import Schema


class Request(NamedTuple):
    text: str
    """The prompt as it is sent."""
    messages: list[Message]
    """The caller's new messages with their attachments, without the history or our notes."""
    system: list[Message]
    model: str
    reasoning_effort: str
    output_dir: Path | None
    progress: Progress | None
    timeout: float
    schema: Schema | None
    carried: CarriedFiles
    notices: list[str]
    """What the user should know about the attachments."""
    size_advice: str
    """What to suggest if the prompt is too long."""
