"""Finding the tool calls in an answer's text, and taking them out of it. No I/O.

A client runs each call that we report, often without asking its user. So:

- A call stands at the start of a line, or ends the answer after a finished sentence or a colon.
  Inside a sentence, in code or in a quotation it is only mentioned, and stays text.
- Calls are delivered in order or not at all. A later call may depend on an earlier one, so nothing
  is delivered after a call that is unreadable, or after a result that the model invented.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .call_syntax import (
    CLOSING,
    CLOSINGS,
    END_OF_TEXT,
    MARKER,
    MARKERS,
    NEXT_RESULT,
    RESULT_LABEL,
    RESULT_MARKUP,
    WrittenCall,
    read_call,
)

MAX_MENTIONS = 100
"""Each mentioned call can cost a pass over the text. After this many, the rest stays text."""
MAX_SPAN_TICKS = 16
"""Each length of unmatched backticks costs a pass over its paragraph. Real spans have few."""
MAX_FENCE_INDENT = 3
"""In Markdown, backticks that are indented further do not close a block."""
LONGEST_MARKER = max(map(len, MARKERS))
CONTEXT = 2
"""How many characters before a marker `POSSIBLE_CALL` looks at."""

MARKUP_OR_EXAMPLE = re.compile(
    rf"""
    # Every choice below starts a line, or with one of these characters. Checking that is quick.
    (?= ^ | [<\]`\#] ) (?:
      (?P<marker> {MARKER} )
    | (?P<result> (?P<result_markup> {RESULT_MARKUP} ) | {RESULT_LABEL} )
    | (?P<stray_closing> {CLOSING} ) (?= [ \t\r]* $ )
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
    # An HTML comment.
    | <!-- (?s: .*? ) (?: --> | \Z )
    # Code in HTML, or reasoning that a model wrote into its answer. But between two words,
    # a tag for code is only named, as in "the <pre> element".
    | (?! (?: (?<= \w ) | (?<= \w[ ] ) ) < (?: code | pre ) > (?: [ ]\w | [\u4e00-\u9fff] ) )
      < (?P<element> code | pre | think | thinking ) > (?s: .*? ) (?: </ (?P=element) > | \Z )
    )""",
    re.MULTILINE | re.VERBOSE,
)
POSSIBLE_CALL = re.compile(rf"(?<![\w`])(?<![\w,] )(?:{MARKER})")
"""A marker that follows a word is inside a sentence, so the stream need not wait for it."""
PREFIXES = frozenset(marker[:length] for marker in MARKERS for length in range(1, len(marker)))
FIRST_CHARACTER = re.compile(r"[<\]]")
NEXT_CALL = re.compile(rf"\s*(?:{MARKER})")
THINK_TAG_OR_CALL = re.compile(rf"(?<!`)(?:</?think>|(?P<marker>{MARKER}))")
NEXT_CLOSING = re.compile(CLOSING)
LINE_END = re.compile(r"[ \t\r]*(?:\n|\Z)")
SENTENCE_END = re.compile(r"""(?<!\be\.g)(?<!\bi\.e)[.!?:。！？：…][*_)）"”]*\Z""")
SENTENCE_END_LENGTH = 12
WORDS_AFTER_TAG = re.compile(r"<\w+>(?:[ ]+\w+[ ,]|[ ]*[\u4e00-\u9fff])(?![^\n]*(?:</|[{(]))")
"""Such as "<tool_call> is the tag that…", which is no broken call."""


class Section(NamedTuple):
    """Calls that follow each other with no text between them."""

    calls: list[WrittenCall]
    end: int
    problem: str | None
    """Why the call after these is unreadable. `end` is then where that one seems to end."""


class CallFinder:
    """Passes a stream of text through, without its calls. Those go to `take`, in order.

    `take` may refuse a call by raising ValueError, which makes it unreadable.
    """

    def __init__(self, take: Callable[[WrittenCall], None]) -> None:
        self.problem: str | None = None
        """Why a call was not delivered. All text from there on is dropped."""
        self._take = take
        self._has_calls = False
        self._doubt: str | None = None
        """Something in the text so far that a later call must not pass."""
        self._mentions = 0
        self._released: list[str] = []
        self._held: list[str] = []
        self._context = ""
        self._is_holding = False

    def feed(self, text: str) -> str:
        """The text that can be shown now. From the first possible call on, it waits for `flush`."""
        self._held.append(text)
        if self._is_holding:
            return ""
        shown = pending = "".join(self._held)
        if FIRST_CHARACTER.search(pending):
            shown = pending[: self._start_of_possible_call(pending)]
        self._held = [pending[len(shown) :]]
        self._released.append(shown)
        self._context = (self._context + shown)[-CONTEXT:]
        return shown

    def flush(self) -> str:
        """End a passage, and return the rest of its text."""
        released, held = "".join(self._released), "".join(self._held)
        rest = "" if self.problem else self._without_calls(released + held)[len(released) :]
        self._released, self._held, self._context = [], [], ""
        self._is_holding = self._has_calls or self.problem is not None
        return rest

    def _start_of_possible_call(self, pending: str) -> int:
        """Where a marker, or the first characters of one, begin. Otherwise the text's length."""
        if found := POSSIBLE_CALL.search(self._context + pending, len(self._context)):
            self._is_holding = True
            return found.start() - len(self._context)
        starts = FIRST_CHARACTER.finditer(pending, max(0, len(pending) - LONGEST_MARKER))
        return next((s.start() for s in starts if pending[s.start() :] in PREFIXES), len(pending))

    def _without_calls(self, text: str) -> str:
        kept: list[str] = []
        kept_until = position = 0
        while self._mentions < MAX_MENTIONS and (found := MARKUP_OR_EXAMPLE.search(text, position)):
            start = found.start()
            position = _end_of_fenced_block(found) if found["fence"] else found.end()
            if found["result"] and self._has_calls:
                self.problem = "the model invented a tool's result"
                return "".join([*kept, text[kept_until:start]])
            if found["result_markup"] and _starts_line(text, start):
                self._doubt = "it follows a tool's result that the model invented"
            elif found["stray_closing"]:
                self._doubt = "it follows the remains of another call"
            elif found["marker"]:
                section = _read_section(text, start)
                is_prose = not section.calls and WORDS_AFTER_TAG.match(text, start)
                if is_prose or not _stands_as_call(text, start, section.end):
                    position = self._skip_mention(text, section, position)
                    continue
                if not self._has_calls and _reasoning_ends_after(text, section.end):
                    self._doubt = "it stands in the model's reasoning"
                kept.append(text[kept_until:start])
                self._deliver(section)
                if self.problem:
                    return "".join(kept)
                kept_until = position = section.end
        return "".join([*kept, text[kept_until:]])

    def _skip_mention(self, text: str, section: Section, after_marker: int) -> int:
        self._mentions += 1
        if not section.calls:
            return after_marker
        end = section.calls[0].end
        if LINE_END.match(text, end):  # The model may well have meant it.
            self._doubt = "it follows a call that was not on a line of its own"
        return end

    def _deliver(self, section: Section) -> None:
        if self._doubt:
            self.problem = self._doubt
            return
        try:
            for call in section.calls:
                self._take(call)
                self._has_calls = True
        except ValueError as error:
            self.problem = str(error)
        else:
            self.problem = section.problem


def _read_section(text: str, position: int) -> Section:
    calls = []
    while NEXT_CALL.match(text, position):
        try:
            calls.append(read_call(text, position))
        except ValueError as error:
            closing = NEXT_CLOSING.search(text, position)
            closings = closing and CLOSINGS.match(text, closing.start())
            return Section(calls, closings.end() if closings else len(text), str(error))
        position = calls[-1].end
    return Section(calls, position, None)


def _reasoning_ends_after(text: str, position: int) -> bool:
    """Chat templates put `<think>` in the prompt, so an answer may have only the closing tag."""
    while (found := THINK_TAG_OR_CALL.search(text, position)) and found["marker"]:
        position = max(found.end(), _read_section(text, found.start()).end)
    return found is not None and found[0] == "</think>"


def _stands_as_call(text: str, start: int, end: int) -> bool:
    result_follows = NEXT_RESULT.match(text, end)
    if _starts_line(text, start):
        # A line break may fall inside a sentence: "I will not run\n<call> until you confirm".
        in_sentence = text[start - 1 : start] == "\n" and text[start - 2 : start - 1].isalpha()
        return bool(not in_sentence or result_follows or LINE_END.match(text, end))
    before = _line_before(text, start).rstrip()[-SENTENCE_END_LENGTH:]
    return bool(SENTENCE_END.search(before) and (result_follows or END_OF_TEXT.match(text, end)))


def _starts_line(text: str, start: int) -> bool:
    return not _line_before(text, start).rpartition("</think>")[2].strip()


def _line_before(text: str, start: int) -> str:
    return text[text.rfind("\n", 0, start) + 1 : start]


def _end_of_fenced_block(opening: re.Match[str]) -> int:
    """A block that is never closed runs to the end of the text."""
    text, fence = opening.string, opening["fence"]
    max_indent = len(opening["indent"]) + MAX_FENCE_INDENT
    closing = re.compile(rf"^[ \t]{{0,{max_indent}}}{fence}+[ \t\r]*$", re.MULTILINE)
    found = closing.search(text, opening.end())
    return found.end() if found else len(text)
