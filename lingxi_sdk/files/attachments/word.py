"""A Word document as text.

No converter library is used. Those that we tried lose the numbers of clauses, and some change
values: they read 10³ as 103, or drop the hyphen of a range.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

from ...protocol.prompt import MAX_PROMPT_BYTES
from .problems import only_pictures
from .tables import to_csv
from .text import check_size
from .word_numbering import Numbering
from .word_xml import attribute, by_attribute, find_all, is_on, setting, tag_of

PARTS_IN_ORDER = ("header", "document", "footer", "footnotes", "endnotes")
MAX_TABLE_COLUMNS = 64
MAX_STYLE_DEPTH = 10
SUPERSCRIPT_HALF_POINTS = 7
"""Text that is raised by less is only being aligned."""
PICTURE = "[picture]"
# Formatting; a text box's second copy for old programs; text that a tracked change took away.
UNSEEN = {"pPr", "rPr", "sdtPr", "Fallback", "del", "moveFrom"}
TEMPLATES = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "blip": PICTURE,
    "imagedata": PICTURE,
    "chart": "[chart, not included]",
    "relIds": "[diagram, not included]",
    "rt": "({})",  # Pinyin above a character.
    # The parts of an equation.
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "rad": "√({})",
    "d": "({})",
}
"""What an element becomes. `{}` stands for the text inside it."""
TICKS = {
    ("Wingdings", "A8"): "☐",
    ("Wingdings", "6F"): "☐",
    ("Wingdings", "FE"): "☑",
    ("Wingdings", "FD"): "☒",
    ("Wingdings", "FC"): "✓",
    ("Wingdings 2", "A3"): "☐",
    ("Wingdings 2", "52"): "☑",
}
"""Forms take these from symbol fonts. The key is the font and the character's low byte."""


def read_document(data: bytes, label: str) -> str:
    """Headers, body, footers and notes, with list numbers, and tables as CSV."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        text = _Document(archive, label).text()
    if not text.replace(PICTURE, "").strip():
        raise only_pictures(label)
    return text


class _Document:
    def __init__(self, archive: zipfile.ZipFile, label: str) -> None:
        self._archive = archive
        self._label = label
        self._styles = by_attribute(self._part("word/styles.xml"), "style", "styleId")
        self._numbering = Numbering(self._part("word/numbering.xml"))
        self._links: dict[str, Element] = {}
        """Of the part that is being read."""

    def text(self) -> str:
        blocks: list[str] = []
        for kind in PARTS_IN_ORDER:
            for name in sorted(self._archive.namelist()):
                if found := re.fullmatch(rf"word/({kind}\d*\.xml)", name):
                    links = self._part(f"word/_rels/{found[1]}.rels")
                    self._links = by_attribute(links, "Relationship", "Id")
                    blocks += self._blocks(self._part(name))
        return "\n\n".join(filter(str.strip, blocks))

    def _part(self, name: str) -> Element:
        is_present = name in self._archive.namelist()
        return fromstring(self._archive.read(name)) if is_present else Element("absent")

    def _blocks(self, parent: Element) -> Iterator[str]:
        for child in parent:
            match tag := tag_of(child):
                case "p":
                    yield self._paragraph(child)
                case "tbl":
                    table = to_csv(map(self._cells, _parts_of_table(child, "tr")))
                    # Each table around this one doubles its quotation marks.
                    check_size(len(table), self._label, MAX_PROMPT_BYTES)
                    yield table.rstrip("\n")
                case "footnote" | "endnote":
                    if note := self._lines(child):
                        yield f"[{tag} {attribute(child, 'id')}] {note}"
                case "altChunk":
                    yield "[an embedded document, not included]"
                case _ if tag not in UNSEEN:
                    yield from self._blocks(child)

    def _lines(self, parent: Element) -> str:
        return "\n".join(filter(str.strip, self._blocks(parent))).strip()

    def _cells(self, row: Element) -> list[str]:
        def blanks(count: int) -> list[str]:
            return [""] * min(count, MAX_TABLE_COLUMNS)

        cells = blanks(int(setting(row, "trPr/gridBefore") or 0))
        for cell in _parts_of_table(row, "tc"):
            cells += [self._lines(cell), *blanks(int(setting(cell, "tcPr/gridSpan") or 1) - 1)]
        return cells

    def _paragraph(self, paragraph: Element) -> str:
        if is_on(paragraph, "pPr/rPr/del") or is_on(paragraph, "pPr/rPr/moveFrom"):
            return self._inline(paragraph)  # It was removed, so it takes no number.
        sources = [paragraph, *self._styles_of(paragraph)]

        def inherited(path: str) -> str:
            return next(filter(None, (setting(source, path) for source in sources)), "")

        depth = int(inherited("pPr/numPr/ilvl") or 0)
        number = self._numbering.next_label(inherited("pPr/numPr/numId"), depth)
        text = f"{number} {self._inline(paragraph)}" if number else self._inline(paragraph)
        if heading := re.fullmatch(r"heading (\d)", inherited("name").lower()):
            return text and f"{'#' * int(heading[1])} {text}"
        return "  " * depth + text if number else text

    def _styles_of(self, paragraph: Element) -> Iterator[Element]:
        """Its style, then the one that this is based on, and so on."""
        name = setting(paragraph, "pPr/pStyle")
        for _ in range(MAX_STYLE_DEPTH):
            if name not in self._styles:
                return
            yield (style := self._styles[name])
            name = setting(style, "basedOn")

    def _inline(self, element: Element) -> str:
        match tag := tag_of(element):
            case "t":
                return element.text or ""
            case "txbxContent":
                return f"[text box: {self._lines(element)}]"
            case "footnoteReference" | "endnoteReference":
                return f"[{tag.removesuffix('Reference')} {attribute(element, 'id')}]"
            case "chr":  # An equation's operator, such as ∑.
                return attribute(element, "val")
            case "sym":
                key = attribute(element, "font"), attribute(element, "char")[-2:].upper()
                return TICKS.get(key, "[symbol]")
            case "checkBox":
                state = "checked" if find_all(element, "checked") else "default"
                return "☑" if is_on(element, state) else "☐"
            case "ddList":
                entries = [attribute(entry, "val") for entry in find_all(element, "listEntry")]
                return dict(enumerate(entries)).get(int(setting(element, "result") or 0), "")
        text = "".join(self._inline(child) for child in element if tag_of(child) not in UNSEEN)
        if tag == "r":
            return _formatted(element, text)
        if tag == "hyperlink" and (link := self._links.get(attribute(element, "id"))) is not None:
            return f"[{text}]({attribute(link, 'Target')})"
        return TEMPLATES.get(tag, "{}").format(text)


def _formatted(run: Element, text: str) -> str:
    """Only the formatting that changes the meaning."""
    if len(run) == 1 or not text:  # Formatting would be a second child.
        return text
    if is_on(run, "rPr/vanish"):
        return ""
    height = setting(run, "rPr/position")
    is_raised = height.isdecimal() and int(height) >= SUPERSCRIPT_HALF_POINTS
    if is_raised or setting(run, "rPr/vertAlign") == "superscript":
        text = f"^{text}"
    return f"~~{text}~~" if is_on(run, "rPr/strike") or is_on(run, "rPr/dstrike") else text


def _parts_of_table(parent: Element, tag: str) -> Iterator[Element]:
    """Its rows or its cells, also those that a form field wraps."""
    for child in parent:
        if tag_of(child) != tag:
            yield from _parts_of_table(child, tag)
        elif not is_on(child, "trPr/del"):
            yield child
