"""The unit of a batch's work: one prompt to send, for one row or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import BadRequestError, LingxiError
from ..result import Result
from ..run.request import Request

Outcome = Result | LingxiError


class Key(NamedTuple):
    """How the journal knows a row."""

    prompt: bytes
    """A hash of all that decides the answer."""
    occurrence: int
    """Which of several identical prompts it is, from 1."""


class JournalError(BadRequestError):
    """The journal cannot be read or written."""


def for_one_row(outcome: Outcome) -> list[Outcome]:
    return [outcome]


@dataclass(eq=False)
class Job:
    build: Callable[[], Request] | None = None
    """Called only if the job is about to be sent, since a request may hold large attachments."""
    keys: Sequence[Key] = ()
    prompt: str = ""
    """What the history shows."""
    split: Callable[[Outcome], list[Outcome]] = for_one_row
    """Turns the run's outcome into one for each row."""
    outcomes: list[Outcome] | None = None
    """A worker thread sets this as soon as a paid run ends. Ctrl-C cannot interrupt that."""
    is_finished: bool = False

    @classmethod
    def answered(cls, outcome: Outcome) -> "Job":
        """A job that needs no run."""
        return cls(outcomes=[outcome])
