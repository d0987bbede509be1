"""The steps that a stand-in's run is written in."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

OUTPUT = "/home/lingxi/workspace/output/"
Frame = dict[str, Any]
_ids = itertools.count(1)


@dataclass(frozen=True)
class Pause:
    """Stay silent for `seconds`, or until the client leaves. Forever is the default."""

    seconds: float | None = None


@dataclass(frozen=True)
class Cut:
    """Drop the connection. `inside` sends that many bytes of the next frame first."""

    inside: int = 0
    reset: bool = False


@dataclass(frozen=True)
class Close:
    """Send a WebSocket Close frame."""

    code: int = 1000
    reason: str = ""


@dataclass(frozen=True)
class Ping:
    pass


Step = Frame | str | bytes | Pause | Cut | Close | Ping
"""A dict is sent as JSON, a str as a message's whole text, and bytes go on the wire unframed."""
Steps = Step | Iterable["Steps"]


@dataclass(frozen=True)
class Script:
    steps: list[Step]
    files: Mapping[str, bytes]
    """By absolute path in the sandbox."""


def frame(event: str, **data: Any) -> Frame:
    return {"event": event, "data": data}


def text(*deltas: str | Pause) -> list[Step]:
    """A block of the answer."""
    return _block("c_text", deltas, _joined(deltas))


def reasoning(*deltas: str | Pause) -> list[Step]:
    return _block("c_reasoning", deltas, _joined(deltas))


def tool(
    name: str, arguments: Mapping[str, Any], output: Any, seconds: float = 0, error: str = ""
) -> list[Step]:
    """A tool that the sandbox runs for `seconds`, such as `c_execute_code`."""
    content = {"arguments": dict(arguments), "output": output} | ({"err": error} if error else {})
    waiting = [Pause(seconds)] if seconds else []
    return _block(name, waiting, content, payload={"brief": arguments.get("brief", "")})


def deliver(*paths: str) -> list[Step]:
    """The agent hands over files, by their absolute paths in the sandbox."""
    items = [{"name": path.rpartition("/")[2], "type": "local", "ref": path} for path in paths]
    return _block("c_deliver_result", (), items[0] if len(items) == 1 else {"items": items})


def question(text: str, *options: str) -> list[Step]:
    """The agent asks the user something, and waits for a reply that never comes."""
    payload = {"questions": [{"question": text, "options": list(options)}]}
    start, _end = _block("c_ask_user_question", (), None, payload=payload)
    return [start, Pause()]


def usage(input_tokens: int, output_tokens: int) -> list[Step]:
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return _block("c_token_usage", (), {"usage": counts})


def error(message: str, **data: Any) -> Frame:
    return frame("error", message=message, **data)


def flatten(steps: Steps) -> Iterator[Step]:
    if isinstance(steps, dict | str | bytes) or not isinstance(steps, Iterable):
        yield steps
    else:
        for step in steps:
            yield from flatten(step)


def _joined(deltas: Iterable[str | Pause]) -> str:
    return "".join(delta for delta in deltas if isinstance(delta, str))


def _block(kind: str, deltas: Iterable[str | Pause], content: Any, **start: Any) -> list[Step]:
    names = {"type": kind, "id": f"c{next(_ids)}"}
    middle: list[Step] = [
        delta if isinstance(delta, Pause) else frame("component.content", **names, delta=delta)
        for delta in deltas
    ]
    return [
        frame("component.start", **names, **start),
        *middle,
        frame("component.end", **names, full_content=content),
    ]
