"""What a guard hands out: the outcome of a command, an event in its history, a running call."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from stallguard.hints import Stall

Action = Literal["notice", "aborted", "recovered", "searched", "retried", "failed"]

# The exit status after an abort, as with timeout(1).
ABORTED = 124


class Outcome(NamedTuple):
    """How a guarded command ended. A stall is data here, not an exception."""

    returncode: int
    stdout: str
    stderr: str
    elapsed: float
    stalled: bool = False
    hint: str | None = None
    notices: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()  # those of the notices that an agent can act on
    mirror: str | None = None  # the mirror that served a retry
    survivors: tuple[int, ...] = ()  # processes that an abort could not end
    stall: "Stall | None" = None

    @property
    def tool_result(self) -> str:
        """The text to hand an agent: the output, a failing status, then what the guard saw."""
        status = f"[exit code {self.returncode}]" if self.returncode else None
        parts = (self.stdout, self.stderr, status, *self.advice, self.hint)
        return "\n".join(part.rstrip("\r\n") for part in parts if part)


class Event(NamedTuple):
    """A budget ran out, and what was done about it."""

    at: float
    tool: str
    kind: str  # "download", or the tool's kind
    command: str  # or the URL or query, with credentials masked
    elapsed: float
    budget: float
    action: Action
    texts: dict[str, str]  # by language
    channel: str | None = None
    host: str | None = None
    mirror: str | None = None


class Running(NamedTuple):
    """A call that has not ended yet."""

    id: str
    tool: str
    kind: str
    command: str
    elapsed: float
    budget: float
    quiet: float = 0  # seconds without progress
    received: int | None = None
    channel: str | None = None
    host: str | None = None
