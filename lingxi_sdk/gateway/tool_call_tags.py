"""Finding `<tool_call>` tags in an answer's text. No I/O.

A client runs each call that we report, often without asking its user. So a tag counts only in the
answer's own prose. In code or in a quotation it is an example, and stays text.
"""

import json
import re
from collections.abc import Callable
from typing import Any

OPENING_TAG, CLOSING_TAG = "<tool_call>", "</tool_call>"
MAX_INVALID_TAGS = 100
"""Each invalid tag can cost a pass over the text. After this many, the rest stays text."""
MAX_SPAN_TICKS = 16
"""Each length of unmatched backticks costs a pass over its paragraph. Real spans have few."""
MAX_FENCE_INDENT = 3
"""In Markdown, backticks that are indented further do not close a block."""

TAG_OR_EXAMPLE = re.compile(
    rf"""
      (?P<tag> {OPENING_TAG} \s* )
    # The start of a fenced block, perhaps in a list item.
    | ^ (?P<indent> [ \t]* (?: (?: [-*+] | \d+[.)] ) [ \t]+ )? )
      (?P<fence> `{{3,}} (?= [^`\n]* $ ) | ~{{3,}} )
    # A quoted line.
    | ^ [ \t]* > .*
    # An indented block.
    | (?: \A | (?<= \n\n ) | (?<= \n\r\n ) ) (?: (?: [ ]{{4}} | \t ) .* \n? )+
    # A code span. It cannot cross a blank line or a fence.
    | (?<! ` ) (?P<ticks> `{{1,{MAX_SPAN_TICKS}}} ) (?! ` )
      (?: [^\n] | \n (?! [ \t\r]* (?: $ | ``` | ~~~ ) ) )*? (?<! ` ) (?P=ticks) (?! ` )
    # A tag that opens right after a quotation mark, or an HTML comment.
    | ["'“‘「] {OPENING_TAG}
    | <!-- (?s: .*? ) (?: --> | \Z )
    # Code in HTML, or reasoning that a model wrote into its answer.
    | < (?P<element> code | pre | think | thinking ) > (?s: .*? ) (?: </ (?P=element) > | \Z )
    """,
    re.MULTILINE | re.VERBOSE,
)
CLOSING = re.compile(rf"\s*{CLOSING_TAG}")

Accept = Callable[[Any], bool]
"""Gets a tag's JSON value, and says whether it took it as a call."""


class TagFilter:
    """Passes a stream of text through, without the tags that `accept` takes."""

    def __init__(self, accept: Accept) -> None:
        self._accept = accept
        self._released: list[str] = []
        self._held: list[str] = []
        self._saw_tag = False

    def feed(self, text: str) -> str:
        """The text that can be shown now. From the first tag on, everything waits for `flush`."""
        self._held.append(text)
        if self._saw_tag:
            return ""
        pending = "".join(self._held)
        self._saw_tag = OPENING_TAG in pending
        start = pending.find(OPENING_TAG) if self._saw_tag else _start_of_cut_tag(pending)
        self._held = [pending[start:]]
        self._released.append(pending[:start])
        return pending[:start]

    def flush(self) -> str:
        """End a passage, and return the rest of its text."""
        released, rest = "".join(self._released), "".join(self._held)
        if self._saw_tag:
            rest = _without_calls(released + rest, self._accept)[len(released) :]
        self._released, self._held, self._saw_tag = [], [], False
        return rest


def _start_of_cut_tag(text: str) -> int:
    """Where the text ends in the first characters of a tag; otherwise its length."""
    start = text.rfind("<")
    return start if start >= 0 and OPENING_TAG.startswith(text[start:]) else len(text)


def _without_calls(text: str, accept: Accept) -> str:
    kept, kept_until, position, invalid_tags = [], 0, 0, 0
    while invalid_tags < MAX_INVALID_TAGS and (found := TAG_OR_EXAMPLE.search(text, position)):
        position = _end_of_fenced_block(found) if found["fence"] else found.end()
        if not found["tag"]:
            continue
        # Read the JSON first and skip past it, because its strings may hold tags and backticks.
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            invalid_tags += 1
            continue
        if (closing := CLOSING.match(text, position)) and accept(value):
            kept.append(text[kept_until : found.start()])
            kept_until = position = closing.end()
    return "".join([*kept, text[kept_until:]])


def _end_of_fenced_block(opening: re.Match[str]) -> int:
    """A block that is never closed runs to the end of the text."""
    text, fence = opening.string, opening["fence"]
    max_indent = len(opening["indent"]) + MAX_FENCE_INDENT
    closing = re.compile(rf"^[ \t]{{0,{max_indent}}}{fence}+[ \t\r]*$", re.MULTILINE)
    found = closing.search(text, opening.end())
    return found.end() if found else len(text)
