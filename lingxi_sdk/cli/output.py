"""Writing for people and pipes. No control character from the service gets through."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import click

from .. import LingxiError, Result, say

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
JSON_FIELDS = (
    *("session_id", "text", "reasoning", "tool_calls", "markdown"),
    *("files", "missing_files", "credits", "usage"),
)


def harmless(text: str) -> str:
    return CONTROL.sub("", COLOUR_CODE.sub("", text))


def note(text: str) -> None:
    click.echo(harmless(text), err=True)


def describe(error: Exception) -> str:
    if isinstance(error, LingxiError) and error.partial:
        cut = say(
            " The answer is cut off; the prompt was not sent again.", "回答不完整，提示词没有重发。"
        )
        return f"{error}{cut}"
    return str(error)


def print_json(result: Result | None, error: LingxiError | None = None) -> None:
    fields = {name: getattr(result, name) for name in JSON_FIELDS} if result else {}
    if error:
        fields = {"error": {"state": error.state, "message": str(error)}, "partial": fields or None}
    text = json.dumps(fields, ensure_ascii=False, indent=2, default=_plain)
    click.echo(CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _plain(value: Any) -> object:
    return str(value) if isinstance(value, Path) else dataclasses.asdict(value)


def print_answer(result: Result | None) -> None:
    if result and result.text:
        click.echo(harmless(result.text), nl=not result.text.endswith("\n"))
