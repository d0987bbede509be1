"""The folder through which the steps of a line, and their inner guards, talk to the line's guard.

Only its owner can read it, and it is removed when the line ends.
"""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from stallguard import config
from stallguard.events import Event, RetryAttempt
from stallguard.results import Outcome
from stallguard.retry import memory

# If this file exists, a step has been aborted and the line must not go on.
ABORTED_FLAG = "aborted"


class Note(NamedTuple):
    """What `note_failure` writes."""

    status: int  # 0 for the line's last step, which had yet to run.
    argv: list[str]
    cwd: str
    env: dict[str, str]


class Settings(NamedTuple):
    """What an inner guard takes over from the line's guard."""

    config: Any  # As for Guard.
    tool: str
    download_seconds: float | None
    retry_mirrors: bool | None
    lang: str
    line: str
    pid: int


class Mailbox:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    @classmethod
    @contextlib.contextmanager
    def opened(cls) -> Iterator["Mailbox"]:
        with tempfile.TemporaryDirectory(prefix="stallguard-", ignore_cleanup_errors=True) as path:
            yield cls(path)

    def write_settings(self, settings: Settings) -> None:
        # The command may have other variables, from which it would find other files.
        given = config.location() if settings.config is None else settings.config
        given = given.document() if isinstance(given, config.Config) else given
        written = [memory.location(), settings._replace(config=given)]
        (self.folder / "settings.json").write_text(json.dumps(written, default=_plain))

    def read_settings(self) -> Settings:
        memory_file, settings = json.loads((self.folder / "settings.json").read_bytes())
        memory.use(memory_file)
        return Settings(*settings)

    def send_notice(self, text: str) -> None:
        self._send("notice", text)

    def send_outcome(self, outcome: Outcome, events: Iterable[Event]) -> None:
        self._send("outcome", [outcome._replace(stall=None), list(events)])

    def take_notices(self) -> list[str]:
        return self._take("notice")

    def take_outcomes(self) -> Iterator[tuple[Outcome, list[Event]]]:
        for outcome, events in self._take("outcome"):
            read = [Event(*fields) for fields in events]
            tries = (tuple(RetryAttempt(*fields) for fields in each.attempts) for each in read)
            yield Outcome(*outcome), [each._replace(attempts=next(tries)) for each in read]

    def take_notes(self) -> list[Note]:
        return [Note(**note) for note in self._take("failure")]

    def _send(self, kind: str, message: object) -> None:
        path = self.folder / f"{time.time_ns()}-{os.getpid()}.{kind}"
        with contextlib.suppress(OSError):
            path.write_text(json.dumps(message))

    def _take(self, kind: str) -> list[Any]:
        messages = []
        for path in sorted(self.folder.glob(f"*.{kind}")):
            # A file that is still being written is no JSON yet, and stays for the next time.
            with contextlib.suppress(OSError, ValueError):
                messages.append(json.loads(path.read_bytes()))
                path.unlink()
        return messages


def _plain(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else os.path.abspath(value)
