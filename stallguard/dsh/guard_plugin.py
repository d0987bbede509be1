"""What stallguard.mjs asks for: the shims' variables, the supervisor's hints, and timers."""

import atexit
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from stallguard import Guard, policy, watchdog
from stallguard.command.agent import AgentSupervisor, Tell
from stallguard.command.agent_tree import AgentTree
from stallguard.detect.decision import Verdict
from stallguard.dsh.pipe import Ask, Pipe
from stallguard.locales import text
from stallguard.process.launch import SUPERVISOR
from stallguard.process.start import MARKER
from stallguard.shims import folder


class Hint(NamedTuple):
    text: str
    starters: list[tuple[str, ...]]  # The arguments of the stalled tool and of those above it.

    def is_about(self, line: str) -> bool:
        """A shell has the line among its arguments, unless it has become the line's last step."""
        has_line = any(line in word for argv in self.starters for word in argv)
        return has_line or all(word in line for word in self.starters[-1])


class DshSupervisor(AgentSupervisor):
    """It keeps each hint until the plugin adds it to a tool's result."""

    def __init__(self, dsh: int) -> None:
        settings = policy.LiveConfig(None, "bash", None)
        super().__init__(AgentTree(dsh, f"{SUPERVISOR}{dsh}"), settings, lang=None)
        self._hints: list[Hint] = []
        self._lock = threading.Lock()

    def take_hints(self, running: list[str]) -> list[str]:
        """All but those for the lines that are still `running`, which get their own results."""
        with self._lock:
            due = [hint for hint in self._hints if not any(map(hint.is_about, running))]
            self._hints = [hint for hint in self._hints if hint not in due]
        return [hint.text for hint in due]

    @contextlib.contextmanager
    def _reach_agent(self, verdict: Verdict) -> Iterator[Tell]:
        def keep(text: str) -> None:
            tool = verdict.download.owner.head
            with self._lock:
                self._hints.append(Hint(text, [each.argv for each in (tool, *tool.ancestors)]))

        yield keep


class ToolFailed(Exception):
    """The guard must know that an attempt failed. DSH keeps the details."""

    def __init__(self, attempt: int | None) -> None:
        self.attempt = attempt


def handle(request: dict[str, Any], ask: Ask) -> Any:
    if "tool" in request:
        return _timed_call(request, ask)
    hints = []
    with watchdog.contained():  # While the settings are broken, each request tries again.
        hints = _supervisor(request["dsh"]).take_hints(request.get("running", []))
    return hints if "running" in request else _set_up(request["dsh"])


@functools.cache
def _supervisor(dsh: int) -> DshSupervisor:
    supervisor, aborting = DshSupervisor(dsh), threading.Lock()
    atexit.register(aborting.acquire)
    threading.Thread(target=supervisor.supervise, args=[aborting], daemon=True).start()
    return supervisor


def _set_up(dsh: int) -> dict[str, Any]:
    shims = folder.install()
    # By the marker, a `stallguard shell` around DSH knows that these commands have a supervisor.
    variables = (shims.applied_to(os.environ) | {MARKER: f"{SUPERVISOR}{dsh}"}).items()
    changed = {name: value for name, value in variables if os.environ.get(name) != value}
    needed = [shims.prefixes["PATH"], sys.executable, __file__]
    hidden = [path for path in needed if _is_hidden_by_sandbox(Path(path))]
    return {"variables": changed, "warnings": [text("dsh.hidden", path=p) for p in hidden[:1]]}


def _is_hidden_by_sandbox(path: Path) -> bool:
    """On Linux, DSH gives each command an empty /tmp. Only the workspace shows through."""
    in_tmp = sys.platform == "linux" and path.is_relative_to("/tmp")
    return in_tmp and not path.is_relative_to(Path.cwd())


def _timed_call(request: dict[str, Any], ask: Ask) -> dict[str, Any]:
    """The attempt whose result the agent gets, or else our own text for it."""

    def attempt(**what: Any) -> dict[str, Any]:
        answer: dict[str, Any] = ask(what)
        if not answer.get("succeeded"):
            raise ToolFailed(answer.get("attempt"))
        return answer

    def search(query: str) -> Any:
        return attempt(tool="web_search", arguments={"queries": [query]}).get("sources")

    try:
        outcome = Guard(search=search).call(request["tool"], lambda _: attempt(), _subject(request))
    except ToolFailed as failure:
        return {"attempt": failure.attempt}
    return {"text": outcome} if isinstance(outcome, str) else {"attempt": outcome["attempt"]}


def _subject(request: dict[str, Any]) -> Any:
    """The guard finds a `url` or a `query` among the arguments. DSH has `queries` instead."""
    match request.get("arguments"):
        case {"queries": list(queries)}:
            return "; ".join(map(str, queries))
        case arguments:
            return arguments


if __name__ == "__main__":
    Pipe(handle).serve()
