"""Recognizing an agent that is stuck, from the history in its own request. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

from .client_notes import is_client_note
from .messages import Message

MAX_REPEATS = 5
LONGEST_CYCLE = 3
"""In rounds. A stuck agent may alternate, such as between an edit and its reversal."""
RUN_DETAILS = re.compile(r"\AChunk ID: \w+\nWall time: .*\n(?=Process exited)")
"""Codex starts the result of each finished command with these, which are never equal."""


def is_stuck(messages: list[Message]) -> bool:
    """Whether the history ends with `MAX_REPEATS` equal answers that had equal results."""
    rounds = list(islice(_rounds_from_last(messages), MAX_REPEATS * LONGEST_CYCLE))
    return any(
        rounds[:length] * MAX_REPEATS == rounds[: length * MAX_REPEATS]
        for length in range(1, min(LONGEST_CYCLE, len(rounds)) + 1)
    )


def _rounds_from_last(messages: list[Message]) -> Iterator[list[Any]]:
    """A round is an answer, which may be several messages, and the replies to it.

    A client's notes do not count. DSH warns a model that repeats itself, in new words each time.
    """
    current: list[Message] = []
    for is_answer, group in groupby(reversed(messages), lambda one: one.role == "assistant"):
        current += group
        if is_answer:
            yield [_without_ids(message) for message in current if not is_client_note(message)]
            current = []


def _without_ids(message: Message) -> Any:
    content = message.content
    if isinstance(content, str):
        content = RUN_DETAILS.sub("", content).strip()
    functions = [call.as_function() for call in message.calls]
    return message.role, content, [(one.name, _value(one.arguments)) for one in functions]


def _value(arguments: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(arguments)
    return arguments
