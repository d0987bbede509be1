"""Formatting that changes what a text means, written out: `10^3`, `H_{2}O`, `~~100~~80`.

A file may split one word into several runs. So `formatted` only puts marks around a run, and
`written_out` joins neighbours once the paragraph is complete. XML cannot hold the marks.
"""

import re
import string

RAISED, LOWERED, STRUCK, END_OF_RAISED, END_OF_LOWERED, END_OF_STRUCK = "\1\2\3\4\5\6"
MARK = re.compile("[\1-\6]")
SEAMS = (END_OF_STRUCK + STRUCK, END_OF_RAISED + RAISED, END_OF_LOWERED + LOWERED)
SCRIPT = re.compile("(?P<mark>[\1\2])(?P<text>[^\4\5]*)[\4\5](?=[\3\6]*(?P<next>.?))")
NEEDS_NO_BRACES = re.compile(r"\d+|.")
MIGHT_CONTINUE = re.compile(r"[A-Za-z0-9]")

PICTURE = "[picture]"
NOT_INCLUDED = ", not included]"
UNKNOWN_SYMBOL = "[symbol]"
FIRST_PRIVATE_SYMBOL = 0xF000
"""Office stores a symbol font's character as its byte, or as this plus its byte."""
GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
SYMBOL_FONTS = {
    "symbol": {
        **{same: same for same in "0123456789!#%&()+,-./:;<=>?[]_{|}"},
        **dict(zip(string.ascii_letters, GREEK, strict=True)),
        **dict(
            zip("\xa2\xa3\xa5\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb", "′≤∞→°±≥×•÷≠≈", strict=True)
        ),
    },
    "wingdings": {"\xa8": "☐", "o": "☐", "\xfe": "☑", "\xfd": "☒", "\xfc": "✓", "\xfb": "✗"},
    "wingdings 2": {"\xa3": "☐", "R": "☑"},
    "wingdings 3": {},
    "webdings": {},
}
"""In these fonts a character shows as another one: the "m" of "5 mg" shows as μ."""


def not_included(what: str) -> str:
    return f"[{what}{NOT_INCLUDED}"


def as_shown(text: str, font: str) -> str:
    """`text` as it looks in `font`."""
    if (symbols := SYMBOL_FONTS.get(font.lower())) is None:
        return text

    def symbol(found: re.Match[str]) -> str:
        return symbols.get(chr(ord(found[0]) % FIRST_PRIVATE_SYMBOL), UNKNOWN_SYMBOL)

    return re.sub("[!-\xff\uf021-\uf0ff]", symbol, text)


def formatted(text: str, *, is_raised: bool, is_lowered: bool, is_struck: bool) -> str:
    if text.strip() and is_raised:
        text = RAISED + text + END_OF_RAISED
    elif text.strip() and is_lowered:
        text = LOWERED + text + END_OF_LOWERED
    return STRUCK + text + END_OF_STRUCK if text and is_struck else text


def written_out(paragraph: str) -> str:
    if not MARK.search(paragraph):
        return paragraph
    for seam in SEAMS:
        paragraph = paragraph.replace(seam, "")
    return MARK.sub("~~", SCRIPT.sub(_script, paragraph))


def _script(found: re.Match[str]) -> str:
    sign, text = "^" if found["mark"] == RAISED else "_", found["text"]
    is_clear = NEEDS_NO_BRACES.fullmatch(text) and not MIGHT_CONTINUE.match(found["next"])
    return f"{sign}{text}" if is_clear else f"{sign}{{{text}}}"
