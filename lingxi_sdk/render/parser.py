"""The Markdown parser that the terminal and notebooks share."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline

PRODUCT = re.compile(r"[\w)%][\w(]", re.ASCII)
"""The characters on the two sides of an asterisk that multiplies."""


def markdown_parser() -> MarkdownIt:
    """A markdown-it parser that keeps HTML as text, and sees emphasis in Chinese sentences."""
    from markdown_it import MarkdownIt  # Slow to import, and scripts rarely need it.
    from markdown_it.rules_inline import emphasis

    def careful_emphasis(state: StateInline, silent: bool) -> bool:
        start = state.pos
        if not emphasis.tokenize(state, silent):
            return False
        marks = state.src[start : state.pos]
        before = state.src[start - 1] if start else " "
        after = state.src[state.pos] if state.pos < state.posMax else " "
        for mark in state.delimiters[-len(marks) :]:
            if marks == "__" or PRODUCT.fullmatch(before + after):
                mark.open = False  # Or `__init__.py` would show as init.py, and `2*3*4` as 234.
            elif marks[0] == "*" and (_is_wide(before) or _is_wide(after)):
                # CommonMark wants a space after `**结论：**`, but Chinese has no spaces.
                mark.open, mark.close = not after.isspace(), not before.isspace()
        return True

    parser = MarkdownIt("js-default")
    parser.inline.ruler.at("emphasis", careful_emphasis)
    return parser


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")
