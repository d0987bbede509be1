"""A PDF page's text, with the marks that keep two numbers from running together.

A PDF does not say that a digit is an exponent or that a price is struck out. It only draws a
smaller digit higher up, or a line through the price.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from .formatting import LOWERED, MARK, RAISED, formatted, written_out

# PDFium may take the step up to an exponent, and the step back, for line breaks.
NUMBER = re.compile(r"(?:(?<=\d\r\n)(?P<after_break>[-−]?))?\d(?:[-−]?\d)*")
BREAK_AT_MARK = re.compile(rf"(?<=\d)\r\n(?=[{RAISED}{LOWERED}])|(?<={MARK.pattern})\r\n(?= )")
MAX_SCRIPT_SIZE = 0.85
"""Of the height of the number that it follows."""
MAX_LINE_POINTS = 2
"""The thickness of a line through a text, and how far its ends may be from the text's."""
MIDDLE_OF_LINE = (0.3, 0.7)
"""Of a line's height, from its bottom. An underline lies below this."""


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def area(self) -> float:
        return (self.right - self.left) * self.height

    def follows(self, other: "Box") -> bool:
        is_level = self.bottom < other.top and self.top > other.bottom
        return is_level and abs(self.left - other.right) < MAX_LINE_POINTS


def boxes_of(page: pdfium.PdfPage, kind: int) -> Iterator[Box]:
    """Where the page's objects of one kind are drawn."""
    for drawn in page.get_objects(filter=[kind]):
        box, container = drawn.get_bounds(), drawn.container
        while container:  # A tool that stamps a page may wrap and scale it.
            box, container = container.get_matrix().on_rect(*box), container.container
        yield Box(*box)


def page_text(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> str:
    """Only the text inside the page's edges."""
    visible = _tidy(text_page.get_text_bounded())
    text = _tidy(text_page.get_text_range())
    if len(text) == text_page.count_chars() and "".join(text.split()) == "".join(visible.split()):
        heights, struck = dict(_scripts(text, text_page)), set(_struck(page, text_page))
        if heights or struck:
            visible = _marked(text, heights, struck)
    return visible.replace("\r\n", "\n").strip()


def _tidy(text: str) -> str:
    """PDFium has two ways to mark a hyphen at the end of a line."""
    return text.replace("\x02", "-").replace("\ufffe", "-")


def _marked(text: str, heights: dict[int, float], struck: set[int]) -> str:
    characters = list(MARK.sub("\ufffd", text))
    for index in struck | heights.keys():
        height = heights.get(index, 0)
        characters[index] = formatted(
            characters[index],
            is_raised=height > 0,
            is_lowered=height < 0,
            is_struck=index in struck,
        )
    return written_out(BREAK_AT_MARK.sub("", "".join(characters)))


def _box(text_page: pdfium.PdfTextPage, index: int) -> Box:
    """A character's cell, which has the same height for all characters of a font."""
    return Box(*text_page.get_charbox(index, loose=True))


def _scripts(text: str, text_page: pdfium.PdfTextPage) -> Iterator[tuple[int, float]]:
    """The small digits that end a number, each with how far it is raised."""
    for number in NUMBER.finditer(text):
        first = _box(text_page, number.start())
        if number["after_break"] is not None:
            before = _box(text_page, number.start() - len("0\r\n"))
            first = before if first.follows(before) else first
        for index in reversed(range(*number.span())):
            box = _box(text_page, index)
            if box.height >= MAX_SCRIPT_SIZE * first.height:
                break
            if box.bottom < first.bottom or box.middle > first.middle:  # Not just small cents.
                yield index, box.middle - first.middle


def _struck(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> Iterator[int]:
    """The characters that a thin line crosses, from its one end to the other."""
    lowest, highest = MIDDLE_OF_LINE
    for line in boxes_of(page, pdfium.raw.FPDF_PAGEOBJ_PATH):
        if line.height > MAX_LINE_POINTS:
            continue
        ends = line.left + MAX_LINE_POINTS, line.right - MAX_LINE_POINTS
        first, last = (text_page.get_index(x, line.middle, 2 * MAX_LINE_POINTS, 0) for x in ends)
        if first is not None and last is not None:
            box = _box(text_page, first)
            if lowest * box.height < line.middle - box.bottom < highest * box.height:
                yield from range(first, last + 1)
