"""What is known of one command."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from stallguard.channels.arguments import Arguments


class Role(enum.Enum):
    DOWNLOAD = "download"
    BUILD = "build"  # May download on the way, so a stall earns a notice and no more.
    PROTECTED = "protected"  # An upload or a change that must not be cut short.
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Step:
    """One simple command. Its repr holds no credentials."""

    role: Role
    tool: str
    verb: str = ""
    channel: str | None = None
    host: str | None = None  # Only if the command names one.
    target: str | None = None  # The URL, packages or image, with credentials masked.
    runs: bool = False  # It goes on to run what it fetched, as npx does.
    wrapped: bool = False  # The first word is a wrapper, such as sudo or flock.
    # These four are known only of a step in a line.
    fed: bool = False  # It is a shell, and the line spells out the script on its input.
    piped: bool = False  # Its output goes into a pipe or a substitution.
    background: bool = False  # The line does not wait for it.
    last: bool = False  # No step follows it.
    argv: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    # Where in argv the wrappers end, and where the tool's own arguments begin.
    program: int = field(default=0, repr=False)
    start: int = field(default=1, repr=False)
    arguments: Arguments = field(default=Arguments(), repr=False)  # The verb is not among them.
    url: str | None = field(default=None, repr=False)  # What names the host, unmasked.
