"""The Markdown parser that the terminal and notebooks share."""

from __future__ import annotations

import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline


def markdown_parser() -> MarkdownIt:
    """A markdown-it parser that keeps HTML as text, and sees emphasis in Chinese sentences."""
    from markdown_it import MarkdownIt  # Slow to import, and scripts rarely need it.
    from markdown_it.rules_inline import emphasis

    def emphasis_without_spaces(state: StateInline, silent: bool) -> bool:
        """CommonMark wants a space after `**结论：**`, but Chinese is written without spaces."""
        start = state.pos
        if not emphasis.tokenize(state, silent):
            return False
        before = state.src[start - 1] if start else " "
        after = state.src[state.pos] if state.pos < state.posMax else " "
        if state.src[start] == "*" and (_is_wide(before) or _is_wide(after)):
            for asterisk in state.delimiters[start - state.pos :]:
                asterisk.open, asterisk.close = not after.isspace(), not before.isspace()
        return True

    parser = MarkdownIt("js-default")
    parser.inline.ruler.at("emphasis", emphasis_without_spaces)
    return parser


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")
