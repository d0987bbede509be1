"""How a guarded command ended."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from stallguard.stall import Stall

# The exit status after an abort, as with timeout(1).
ABORTED = 124


class Outcome(NamedTuple):
    """A stall or a timeout is reported here, and is not raised as an exception."""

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
    timed_out: bool = False  # the caller's `timeout` ended it
    interrupted: bool = False  # Ctrl-C or a signal to stop came while it ran on our own streams

    @property
    def tool_result(self) -> str:
        """The text to hand an agent: the output, a failing status, then what the guard saw."""
        status = f"[exit code {self.returncode}]" if self.returncode else None
        parts = (self.stdout, self.stderr, status, *self.advice, self.hint)
        return "\n".join(part.rstrip("\r\n") for part in parts if part)
