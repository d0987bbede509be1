"""What a guard reports: events for its history, and the state of calls that are still running."""

from typing import Literal, NamedTuple

Action = Literal["notice", "aborted", "recovered", "searched", "retried", "failed"]


class RetryAttempt(NamedTuple):
    """One more run of a download that stalled."""

    mirror: str | None  # None if the source itself was tried again.
    result: Literal["served", "stalled", "failed"]
    seconds: float = 0
    returncode: int | None = None


class Event(NamedTuple):
    """A call ran into trouble, and what was done about it."""

    at: float
    tool: str
    kind: str  # "download", or the tool's kind.
    command: str  # Or the URL or query. Credentials are masked.
    elapsed: float
    budget: float
    action: Action
    texts: dict[str, str]  # By language.
    channel: str | None = None
    host: str | None = None
    mirror: str | None = None  # The one that served a retry.
    program: str | None = None  # The one that was downloading, such as curl.
    # "silent", "trickle", "cap", "prompt", "question", "crawl", "network" (it failed), "timeout"
    # (the caller's limit) or "overrun" (it is past its timer, and runs on).
    cause: str | None = None
    rate: float | None = None  # Bytes a second, for a crawl.
    attempts: tuple[RetryAttempt, ...] = ()
    lang: str = "en"  # The language of the agent that made the call.
    told: bool = True  # False if the text is only for the history, and the agent never got it.

    @property
    def text(self) -> str:
        return self.texts[self.lang]


class Progress(NamedTuple):
    """One download of a running command, at one check."""

    pid: int
    program: str | None
    channel: str | None
    host: str | None
    received: int | None  # Bytes so far, or None where they cannot be counted.
    quiet: float  # Seconds without progress.
    limit: float  # The value of `quiet` at which the guard acts.
    abortable: bool = True  # False if all that it can get is a notice.


class Running(NamedTuple):
    """A call that has not ended yet."""

    id: str
    tool: str
    kind: str
    command: str
    elapsed: float
    download: Progress | None = None  # The one that has been quiet for longest.
    received: int | None = None  # By all of the call's downloads.
    rate: float | None = None  # Bytes a second, just now.
