"""Quoting text as Markdown code, so that nothing in the text can end the quote."""

import re

SHORTEST_FENCE = 3


def fenced(text: str, language: str = "") -> str:
    fence = _backticks_beyond(text, SHORTEST_FENCE)
    line_end = "" if text.endswith("\n") else "\n"
    return f"{fence}{language}\n{text}{line_end}{fence}\n"


def code_span(text: str) -> str:
    ticks, pad = _backticks_beyond(text, 1), " " if "`" in text else ""
    return ticks + pad + " ".join(text.splitlines()) + pad + ticks


def _backticks_beyond(text: str, least: int) -> str:
    if "`" not in text:
        return "`" * least
    return "`" * max(least, max(map(len, re.findall("`+", text))) + 1)
