"""Finding the JSON in an answer, which models like to wrap in a code fence or in prose."""

import re
from collections.abc import Iterator

FENCE = "\n```"
OPENING_BRACKET = re.compile(r"[\[{]")
BRACKET_FENCE_OR_STRING = re.compile(r'[\[\]{}]|\n```|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?')
STARTS_LIKE_JSON = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[\]{"'\d-]|true|false|null)""")
STARTS_LIKE_A_VALUE = re.compile(r'["\[{\d-]|true|false|null')
CITATION = re.compile(r"\[\d+\]")
LIST_OF_SOURCES = re.compile(
    r"^[#* ]*(?:sources?|references?|来源|参考(?:资料|文献)?)[*:：\s]+\[\d+\].*",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
THINKING = re.compile(r"\A<think>.*?(</think>|\Z)", re.DOTALL)  # Reasoning left in the answer.
LINE_ENDS = re.compile(r"[ \t\r`*.。]*(?:\n|$)")
FENCED = re.compile(r"^```(?:json)?[ \t\r]*\n(.*)\n```", re.IGNORECASE | re.MULTILINE)


def find_json(text: str, brackets: str = "[{") -> str | None:
    """The part of `text` that is meant as its JSON answer, if any. It may still be invalid.

    Only a value that opens with one of `brackets` counts. If there are several, the last wins,
    since a model writes its examples and drafts first. A value on lines of its own, or one that
    ends a line after a colon, is preferred to one inside a sentence, and a citation like [1] is
    ignored. A value nested in another is never taken, so a piece of a broken answer cannot pass.
    """
    text = LIST_OF_SOURCES.sub("", THINKING.sub("", text.strip())).strip()
    spans = [
        (start, end)
        for start, end in _outermost_brackets(text)
        if text[start] in brackets
        and STARTS_LIKE_JSON.match(text, start)
        and (not CITATION.fullmatch(text, start, end) or _stands_alone(text, start, end))
    ]
    if spans and not BRACKET_FENCE_OR_STRING.fullmatch(text):
        start, end = max(spans, key=lambda span: (_stands_alone(text, *span), span))
        return text[start:end]
    whole: str = (FENCED.findall(text) or [text])[-1].strip()  # Perhaps a bare string or number.
    return whole if STARTS_LIKE_A_VALUE.match(whole) else None


def _outermost_brackets(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := OPENING_BRACKET.search(text, end):
        depth, end = 0, len(text)  # A bracket that never closes runs to the end.
        for token in BRACKET_FENCE_OR_STRING.finditer(text, opening.start()):
            depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
            if not depth or token[0] == FENCE:  # No JSON value crosses a code fence.
                end = token.start() if depth else token.end()
                break
        yield opening.start(), end


def _stands_alone(text: str, start: int, end: int) -> bool:
    if not LINE_ENDS.match(text, end):
        return False
    before = text[text.rfind("\n", 0, start) + 1 : start].strip(" \t`*")
    return not before or before.endswith((":", "：")) or text.find("\n", start, end) >= 0
