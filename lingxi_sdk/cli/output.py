"""Writing for people and pipes. No control character from the service gets through."""

import dataclasses
import json
import re

import click

from .. import LingxiError, Result, say

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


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
    fields = dataclasses.asdict(result) if result else {}
    if error:
        fields = {"error": {"state": error.state, "message": str(error)}, "partial": fields or None}
    text = json.dumps(fields, ensure_ascii=False, indent=2, default=str)
    click.echo(CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_answer(result: Result | None) -> None:
    if result and result.text:
        click.echo(harmless(result.text), nl=not result.text.endswith("\n"))
