"""Writing for people and pipes. No control character from the service gets through."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import click

from .. import LingxiError, QuestionError, Result, SchemaMismatchError, say

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
RAW_IN_JSON = re.compile(r"[\x7f-\x9f\u2028\u2029]")
"""`json` leaves these unescaped, but terminals obey them or line readers split at them."""
JSON_FIELDS = (
    *("session_id", "text", "parsed", "reasoning", "tool_calls", "markdown"),
    *("files", "missing_files", "other_files", "left_out", "credits", "usage"),
)
EXCERPT_CHARACTERS = 72
FAILED, FILES_MISSING = 1, 3
EXIT_STATUSES = """\b
Exit status:
  0    The answer and its files are complete.
  1    It failed, and stderr says why. What was printed may be cut off.
       This includes an answer that does not fit the schema, and a
       question from the agent, which `ask -c` can answer.
  2    Wrong usage.
  3    A file could not be downloaded or listed. The answer is complete.
  130  Ctrl-C. What had arrived is still printed.
"""


def harmless(text: str) -> str:
    return CONTROL.sub("", COLOUR_CODE.sub("", text))


def note(text: str) -> None:
    click.echo(harmless(text), err=True)


def one_line(text: str) -> str:
    """The start of `text`, for a list."""
    line = " ".join(text[: 2 * EXCERPT_CHARACTERS].split())
    is_whole = len(text) <= 2 * EXCERPT_CHARACTERS and len(line) <= EXCERPT_CHARACTERS
    return line if is_whole else line[:EXCERPT_CHARACTERS] + "…"


def result_so_far(outcome: Result | LingxiError) -> Result | None:
    return outcome.partial if isinstance(outcome, LingxiError) else outcome


def exit_status(result: Result) -> int:
    return FILES_MISSING if result.missing_files else 0


def describe(error: Exception) -> str:
    if isinstance(error, QuestionError):
        return f"{error} " + say(
            "`lingxi ask -c` sends a follow-up.", "可用 `lingxi ask -c` 追问。"
        )
    is_complete = isinstance(error, SchemaMismatchError)
    if is_complete or not isinstance(error, LingxiError) or error.partial is None:
        return str(error)
    cut_off = say(
        "The answer is cut off; the prompt was not sent again.", "回答不完整，提示词没有重发。"
    )
    return f"{error} {cut_off} {pull_advice(error.partial.session_id)}"


def pull_advice(session_id: str) -> str:
    return say(
        f"To download any files that it made: lingxi pull {session_id}",
        f"如需下载它生成的文件：lingxi pull {session_id}",
    )


def print_answer(result: Result | None) -> None:
    if result and result.text:
        click.echo(harmless(result.text), nl=not result.text.endswith("\n"))


def print_json(value: object) -> None:
    click.echo(to_json(value, indent=2))


def to_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)
    return RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def result_fields(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in JSON_FIELDS}


def error_fields(error: LingxiError) -> dict[str, str]:
    fields = {"state": str(error.state), "message": str(error)}
    return fields | {"question": error.question} if isinstance(error, QuestionError) else fields


def _plain(value: Any) -> object:
    return str(value) if isinstance(value, Path) else dataclasses.asdict(value)
