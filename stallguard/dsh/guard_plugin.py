"""What stallguard.mjs asks for: the shims' variables, and a timer for each tool call."""

import os
import sys
from pathlib import Path
from typing import Any

from stallguard import Guard
from stallguard.dsh.pipe import Ask, Pipe
from stallguard.locales import text
from stallguard.shims import folder


class ToolFailed(Exception):
    """The guard must know that an attempt failed. DSH keeps the details."""

    def __init__(self, attempt: int | None) -> None:
        self.attempt = attempt


def handle(request: dict[str, Any], ask: Ask) -> Any:
    return _timed_call(request, ask) if "tool" in request else _set_up()


def _set_up() -> dict[str, Any]:
    shims = folder.install()
    variables = shims.applied_to(os.environ).items()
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
