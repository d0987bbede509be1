"""Finding the JSON values in an answer, which models like to wrap in a code fence or in prose."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

from .json_repair import parse_json, read_json

MAX_UNCLOSED_BRACKETS = 100
"""Each costs a pass over the text."""
LEAD_IN_CHARACTERS = 200

THINKING = re.compile(r"\A<think>.*?(</think>|\Z)", re.DOTALL)
ONE_BLOCK = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)  # Whatever language it is said to be.
LANDMARK = re.compile(
    r"""
    # A block of code in another language.
      ^ [ ]* ``` (?! json | js\b | javascript | te?xt ) \w [^\n`]* \n
      (?s: .*? ) (?: ^ [ ]* ``` | \Z )
    # A list of sources.
    | ^ [#* ]* (?: sources? | references? | 来源 | 参考 (?: 资料 | 文献 )? ) [*:： ]*
      (?: \s* \[ \d+ \] .* )+
    # A half-open range, such as [0, 200).
    | \[ [^\[\]{}()"\n,]* , [^\[\]{}()"\n,]* \)
    | ^ [ \t`*]* (?P<scalar> "[^"\\\n]*(?:\\.[^"\\\n]*)*" | -?\d[\d.eE+-]* | true | false | null )
      [ \t\r`*]* $
    | (?P<bracket> [\[{] )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
STARTS_LIKE_JSON = re.compile(
    r"""\{\s*(?:["'“}/]|\w+ *:|\Z)|\[\s*(?:[\[\]{"'“/\d-]|true|false|null|\Z)""", re.IGNORECASE
)
BRACKET_FENCE_OR_STRING = re.compile(r'[\[\]{}]|\n *```|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?')
DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1}
CITATION_OR_CHECKBOX = re.compile(r"\[[\d,， ]*\]")
INTRODUCES_A_VALUE = re.compile(r"(?:\bis|\bare|[是为=:：])[ `*]*\Z")
INTRODUCES_A_SOURCE = re.compile(
    r"(?:\b(?:source|reference|see)s?|来源|出处|参考|参见)(?: is| are|[是为])?[:： *]*\Z", re.I
)
OPENING_FENCE = re.compile(r"```\w*\s*\Z")
CLOSING_FENCE = re.compile(r"\s*(?:```|\Z)")
LINE_ENDS = re.compile(r"[ \t\r`*.。,;]*(?:\n|\Z)")


class Place(IntEnum):
    """How clearly a value is set apart from the prose."""

    IN_SENTENCE = 0
    AFTER_COLON = 1
    OWN_LINES = 2
    FENCED = 3


class Found(NamedTuple):
    source: str
    value: Any
    problem: str
    """Why it cannot be read, or "" if it can."""
    place: Place
    lead_in: str
    """The line of prose that comes before it."""


def without_thinking(answer: str) -> str:
    """Reasoning that was left in an answer stands at its start. A later tag may be in a value."""
    return THINKING.sub("", answer.strip().removeprefix("\ufeff")).strip()


def find_values(answer: str) -> list[Found]:
    """The outermost values, broken ones too, so that a piece of one never passes for a value."""
    text = without_thinking(answer)
    alone = block[1] if (block := ONE_BLOCK.fullmatch(text)) else text
    with suppress(ValueError):
        return [Found(alone, parse_json(alone), "", Place.OWN_LINES, "")]
    values, previous_end = [], 0
    for start, end, value, problem in _spans(text):
        before = text[max(previous_end, start - LEAD_IN_CHARACTERS) : start]
        place = _place(text, start, end, before)
        if not _is_citation(text[start:end], place, before):
            lead_in = OPENING_FENCE.sub("", before).strip().rpartition("\n")[2]
            values.append(Found(text[start:end], value, problem, place, lead_in))
            previous_end = end
    return values


def _is_citation(source: str, place: Place, before: str) -> bool:
    if not CITATION_OR_CHECKBOX.fullmatch(source):
        return False
    is_in_passing = place is Place.IN_SENTENCE and not INTRODUCES_A_VALUE.search(before)
    return is_in_passing or bool(INTRODUCES_A_SOURCE.search(before))


def _spans(text: str) -> Iterator[tuple[int, int, Any, str]]:
    position = unclosed = 0
    while unclosed < MAX_UNCLOSED_BRACKETS and (found := LANDMARK.search(text, position)):
        position = found.end()
        if not found.lastgroup:
            continue
        start = found.start(found.lastgroup)
        if found["bracket"] and not STARTS_LIKE_JSON.match(text, start):
            end, is_closed = _end_of_brackets(text, start)
            if is_closed:
                position = end
            else:
                unclosed += 1
            continue
        try:
            value, position = read_json(text, start)
        except ValueError as error:
            if found["bracket"]:
                position, _ = _end_of_brackets(text, start)
                yield start, position, None, str(error)
        else:
            yield start, position, value, ""
    if unclosed == MAX_UNCLOSED_BRACKETS:
        yield position, len(text), None, "it has too many brackets that never close"


def _end_of_brackets(text: str, start: int) -> tuple[int, bool]:
    """Where they close, and whether they do. If not, they run to a code fence or to the end."""
    depth = 0
    for token in BRACKET_FENCE_OR_STRING.finditer(text, start):
        if token[0].startswith("\n"):
            return token.start(), False
        depth += DEPTH_CHANGES.get(token[0], 0)
        if not depth:
            return token.end(), True
    return len(text), False


def _place(text: str, start: int, end: int, before: str) -> Place:
    if OPENING_FENCE.search(before) and CLOSING_FENCE.match(text, end):
        return Place.FENCED
    if not LINE_ENDS.match(text, end):
        return Place.IN_SENTENCE
    on_its_line = (
        text[max(0, start - LEAD_IN_CHARACTERS) : start].rpartition("\n")[2].strip(" \t`*")
    )
    if not on_its_line:
        return Place.OWN_LINES
    is_introduced = on_its_line.endswith((":", "：")) or "\n" in text[start:end]
    return Place.AFTER_COLON if is_introduced else Place.IN_SENTENCE
