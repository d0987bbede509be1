"""What is known of one command."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of
from stallguard.redact import mask

# Stands for the operands that xargs and parallel add to a command.
FED_OPERAND = "$input"


class Word(str):
    """An argument's value, which remembers how it was typed."""

    typed: str

    def __new__(cls, value: str, typed: str | None = None) -> "Word":
        word = super().__new__(cls, value)
        word.typed = value if typed is None else typed
        return word


class Role(enum.Enum):
    DOWNLOAD = "download"
    BUILD = "build"  # It may download on the way to doing something else.
    PROTECTED = "protected"  # An upload or a change that must not be interrupted.
    OTHER = "other"


class Step(NamedTuple):
    """One simple command. Its repr holds no credentials."""

    role: Role
    tool: str
    verb: str = ""
    channel: str | None = None
    runs: bool = False  # It goes on to run the program that it downloaded.
    wrapped: bool = False  # The first word is a wrapper, such as sudo or flock.
    saved: bool = False  # Its output is kept: in a file, or by a shell or an archiver.
    # The next five are known only for a step that was parsed from a line.
    fed: bool = False  # It is a shell, and the line itself holds the script on its input.
    piped: bool = False  # Its output goes into a pipe or a substitution.
    background: bool = False  # The line does not wait for it.
    in_last_pipeline: bool = False
    tail: str = ""  # Of a step that prints a file: its redirection or pipe, as in " | tar xz".
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    program: int = 0  # The index in argv of the first word after the wrappers.
    start: int = 1  # The index in argv of the tool's first argument.
    arguments: Arguments = Arguments()  # Without the verb.
    url: str | None = None  # The address that the command names, with any credentials in it.

    @property
    def host(self) -> str | None:
        """None unless the command names one."""
        return self.url and host_of(self.url)

    @property
    def target(self) -> str | None:
        """The URL, packages or image that it fetches, with credentials masked."""
        if self.role not in (Role.DOWNLOAD, Role.BUILD):
            return None
        operands = [word for word in self.arguments.operands if word != FED_OPERAND]
        if self.url and (self.url in operands or not operands):
            return mask(self.url)
        return mask(" ".join(operands)) or None

    def __hash__(self) -> int:
        return hash(self.argv)

    def __repr__(self) -> str:
        shown = ("role", "tool", "verb", "channel", "host", "target")
        return f"Step({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
