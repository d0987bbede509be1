"""Finding the JSON in an answer, which models like to wrap in a code fence or in prose."""

import re
from collections.abc import Iterator

OPENING_BRACKET = re.compile(r"[\[{]")
BRACKET_OR_STRING = re.compile(r'[\[\]{}]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?')
STARTS_LIKE_JSON = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[\]{"'\d-]|true|false|null)""")
LINE_ENDS = re.compile(r"[ \t\r`]*(?:\n|$)")
FENCED = re.compile(r"^```(?:json)?[ \t\r]*\n(.*)\n```", re.IGNORECASE | re.MULTILINE)


def find_json(text: str, brackets: str = "[{") -> str:
    """The part of `text` that is meant as its JSON answer. It may still be invalid.

    Only a value that opens with one of `brackets` counts. If there are several, the last wins,
    since a model writes its examples and drafts first. A value on lines of its own is preferred
    to one inside a sentence, which may be a citation such as [1]. A value nested in another is
    never taken, so a piece of a broken answer cannot pass for the answer.
    """
    text = text.strip()
    spans = [
        (start, end)
        for start, end in _outermost_brackets(text)
        if text[start] in brackets and STARTS_LIKE_JSON.match(text, start)
    ]
    if spans and not text.startswith('"'):
        start, end = max(spans, key=lambda span: (_stands_alone(text, *span), span))
        return text[start:end]
    return str((FENCED.findall(text) or [text])[-1])  # A bare string, number or boolean.


def _outermost_brackets(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := OPENING_BRACKET.search(text, end):
        depth, end = 0, len(text)  # A bracket that never closes runs to the end.
        for token in BRACKET_OR_STRING.finditer(text, opening.start()):
            depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
            if not depth:
                end = token.end()
                break
        yield opening.start(), end


def _stands_alone(text: str, start: int, end: int) -> bool:
    if not LINE_ENDS.match(text, end):
        return False
    line_start = text.rfind("\n", 0, start) + 1
    return text.find("\n", start, end) >= 0 or not text[line_start:start].strip(" \t`")
