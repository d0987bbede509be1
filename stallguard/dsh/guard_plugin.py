"""What stallguard.mjs asks for: the shims' variables, and a timer for each tool call."""

import os
from typing import Any

from stallguard import Guard
from stallguard.dsh.pipe import Ask, Pipe
from stallguard.shims import folder


class ToolFailed(Exception):
    """The guard must know that an attempt failed. DSH keeps the details."""

    def __init__(self, attempt: int | None) -> None:
        self.attempt = attempt


def handle(request: dict[str, Any], ask: Ask) -> Any:
    return _timed_call(request, ask) if "tool" in request else _changed_variables()


def _changed_variables() -> dict[str, str]:
    variables = folder.install().applied_to(os.environ)
    return {name: value for name, value in variables.items() if os.environ.get(name) != value}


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
