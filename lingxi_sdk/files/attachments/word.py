"""A Word document as text.

No converter library is used. Those that we tried lose the numbers of clauses, and some change
values: they read 10³ as 103, or drop the hyphen of a range.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ...protocol.prompt import MAX_PROMPT_BYTES
from .equations import NOT_READ, to_latex
from .formatting import PICTURE, UNKNOWN_SYMBOL, as_shown, formatted, not_included, written_out
from .office_xml import attribute, by_attribute, find_all, is_on, read_part, setting, tag_of
from .problems import only_pictures
from .tables import to_csv
from .text import check_size
from .word_numbering import Numbering
from .word_styles import Around, Styles

PARTS_IN_ORDER = ("header", "document", "footer", "footnotes", "endnotes")
MAX_TABLE_COLUMNS = 64
EQUATION_FIELD = re.compile(r"\s*EQ\b", re.IGNORECASE)
"""The old way to write a fraction or a root. Word stores no result for such a field."""
# Formatting; a text box's second copy for old programs; text that a tracked change took away.
UNSEEN = {"pPr", "rPr", "sdtPr", "Fallback", "del", "moveFrom"}
CHARACTERS = ("t", "sym", "noBreakHyphen")
TEMPLATES = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "blip": PICTURE,
    "imagedata": PICTURE,
    "chart": not_included("chart"),
    "relIds": not_included("diagram"),
    "object": not_included("embedded object"),  # Such as a MathType equation or a sheet.
    "rt": "({})",  # Pinyin above a character.
}
"""What an element becomes. `{}` stands for the text inside it."""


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
        self._styles = Styles(read_part(archive, "word/styles.xml"))
        self._numbering = Numbering(read_part(archive, "word/numbering.xml"))
        self._links: dict[str, Element] = {}
        self._equations: dict[Element, str] = {}
        """Both are of the part that is being read."""
        self._note_marks: set[str] = set()
        """Those seen so far. A note whose mark is hidden or deleted is not shown either."""

    def text(self) -> str:
        blocks: list[str] = []
        for kind in PARTS_IN_ORDER:
            for name in sorted(self._archive.namelist()):
                if found := re.fullmatch(rf"word/({kind}\d*\.xml)", name):
                    part = read_part(self._archive, name)
                    links = read_part(self._archive, f"word/_rels/{found[1]}.rels")
                    self._links = by_attribute(links, "Relationship", "Id")
                    equations = part.findall(".//{*}oMath")
                    self._equations = dict(zip(equations, to_latex(equations), strict=True))
                    blocks += self._blocks(part)
        return "\n\n".join(filter(str.strip, blocks))

    def _blocks(self, parent: Element, table_style: str = "") -> Iterator[str]:
        for child in parent:
            match tag := tag_of(child):
                case "p":
                    yield self._paragraph(child, table_style)
                case "tbl":
                    style = setting(child, "tblPr/tblStyle")
                    table = to_csv(self._cells(row, style) for row in _parts_of_table(child, "tr"))
                    # Each table around this one doubles its quotation marks.
                    check_size(len(table), self._label, MAX_PROMPT_BYTES)
                    yield table.rstrip("\n")
                case "footnote" | "endnote":
                    mark = f"[{tag} {attribute(child, 'id')}]"
                    if mark in self._note_marks and (note := self._lines(child)):
                        yield f"{mark} {note}"
                case "oMath":
                    yield self._equations[child]
                case "altChunk":
                    yield not_included("an embedded document")
                case _ if tag not in UNSEEN:
                    yield from self._blocks(child, table_style)

    def _lines(self, parent: Element, table_style: str = "") -> str:
        return "\n".join(filter(str.strip, self._blocks(parent, table_style))).strip()

    def _cells(self, row: Element, table_style: str) -> list[str]:
        def blanks(count: int) -> list[str]:
            return [""] * min(count, MAX_TABLE_COLUMNS)

        cells = blanks(int(setting(row, "trPr/gridBefore") or 0))
        for cell in _parts_of_table(row, "tc"):
            span = int(setting(cell, "tcPr/gridSpan") or 1)
            cells += [self._lines(cell, table_style), *blanks(span - 1)]
        return cells

    def _paragraph(self, paragraph: Element, table_style: str) -> str:
        around = Around(table_style, self._styles.of_paragraph(paragraph))
        text = written_out(self._inline(paragraph, around))
        mark = find_all(paragraph, "pPr/rPr")
        is_removed = any(is_on(one, "del") or is_on(one, "moveFrom") for one in mark)
        if is_removed or self._styles.look(mark, around).is_hidden:
            return text  # It takes no number.
        sources = [paragraph, *self._styles.lineage(around.paragraph)]

        def inherited(path: str) -> str:
            return next(filter(None, (setting(source, path) for source in sources)), "")

        depth = int(inherited("pPr/numPr/ilvl") or 0)
        if number := self._numbering.next_label(inherited("pPr/numPr/numId"), depth):
            text = f"{number} {text}"
        if heading := re.fullmatch(r"heading (\d)", inherited("name").lower()):
            return text and f"{'#' * int(heading[1])} {text}"
        return "  " * depth + text if number else text

    def _inline(self, element: Element, around: Around) -> str:
        match tag := tag_of(element):
            case "r":
                return self._run(element, around)
            case "oMath":
                return "" if self._styles.look([], around).is_hidden else self._equations[element]
            case "oMathPara":
                return "\n".join(
                    self._inline(one, around) for one in element.iterfind(".//{*}oMath")
                )
            case "instrText" | "fldSimple" if EQUATION_FIELD.match(
                attribute(element, "instr") or element.text or ""
            ):
                return NOT_READ
            case "txbxContent":
                return f"[text box: {self._lines(element)}]"
            case "footnoteReference" | "endnoteReference":
                mark = f"[{tag.removesuffix('Reference')} {attribute(element, 'id')}]"
                self._note_marks.add(mark)
                return mark
            case "sym":
                character = chr(int(attribute(element, "char") or "0", 16))
                shown = as_shown(character, attribute(element, "font"))
                return shown if shown.isprintable() else UNKNOWN_SYMBOL
            case "checkBox":
                state = "checked" if find_all(element, "checked") else "default"
                return "☑" if is_on(element, state) else "☐"
            case "ddList":
                entries = [attribute(entry, "val") for entry in find_all(element, "listEntry")]
                return dict(enumerate(entries)).get(int(setting(element, "result") or 0), "")
        text = "".join(self._inline(one, around) for one in element if tag_of(one) not in UNSEEN)
        if tag == "hyperlink" and (link := self._links.get(attribute(element, "id"))) is not None:
            return text and f"[{text}]({attribute(link, 'Target')})"
        return TEMPLATES.get(tag, "{}").format(text)

    def _run(self, run: Element, around: Around) -> str:
        look = self._styles.look([one for one in run if tag_of(one) == "rPr"], around)
        pieces = []
        for child in () if look.is_hidden else run:
            if (tag := tag_of(child)) in UNSEEN:
                continue
            text = (
                as_shown(child.text or "", look.font) if tag == "t" else self._inline(child, around)
            )
            if tag in CHARACTERS:
                text = formatted(
                    text,
                    is_raised=look.is_raised,
                    is_lowered=look.is_lowered,
                    is_struck=look.is_struck,
                )
            pieces.append(text)
        return "".join(pieces)


def _parts_of_table(parent: Element, tag: str) -> Iterator[Element]:
    """Its rows or its cells, also those that a form field wraps."""
    for child in parent:
        if tag_of(child) != tag:
            yield from _parts_of_table(child, tag)
        elif not (is_on(child, "trPr/del") or is_on(child, "trPr/hidden")):
            yield child
