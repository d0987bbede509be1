"""A presentation as text, through python-pptx."""

import io
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import fromstring

from pptx import Presentation

from .charts import read_chart
from .equations import to_latex
from .formatting import PICTURE, as_shown, formatted, not_included, written_out
from .office_xml import find_all, tag_of
from .problems import only_pictures
from .tables import to_csv

EQUATION = ".//{*}oMath"
PRIVATE_SYMBOLS = range(0xF000, 0xF100)


def read_presentation(data: bytes, label: str) -> str:
    """Each slide's text, tables, chart data and speaker notes."""
    slides = list(Presentation(io.BytesIO(data)).slides)
    notes = [slide.notes_slide for slide in slides if slide.has_notes_slide]
    _prepare([page.element for page in [*slides, *notes]])
    texts = [list(filter(str.strip, _slide(slide))) for slide in slides]
    if all(text == PICTURE for slide in texts for text in slide):
        raise only_pictures(label)
    numbered = ([f"[slide {number}]", *lines] for number, lines in enumerate(texts, 1))
    return "\n\n".join(map("\n".join, numbered))


def _prepare(pages: list[Any]) -> None:
    """Unwrap the shapes that python-pptx would skip, and give each equation its LaTeX as text."""
    for page in pages:
        # Such a shape comes twice: in full, and as a picture for old programs.
        for both in page.findall(".//{*}AlternateContent"):
            for shape in find_all(both, "Choice/*"):
                both.addprevious(shape)
            both.getparent().remove(both)
    equations = [equation for page in pages for equation in page.iterfind(EQUATION)]
    for equation, latex in zip(equations, to_latex(equations), strict=True):
        equation.text = latex


def _slide(slide: Any) -> Iterator[str]:
    if slide.element.get("show") in ("0", "false"):
        yield "[hidden]"
    yield from _shapes(slide.shapes)
    for link in slide.part.rels.values():
        if link.reltype.endswith("/diagramData"):  # python-pptx cannot read SmartArt.
            nodes = fromstring(link.target_part.blob).iterfind(".//{*}p")
            yield "[diagram] " + "; ".join(filter(None, map(_paragraph, nodes)))
    for shape in slide.notes_slide.shapes if slide.has_notes_slide else ():
        # The page's other placeholders hold its number, date and header.
        is_note = not shape.is_placeholder or shape == slide.notes_slide.notes_placeholder
        if is_note and (text := _text(shape.element)).strip():
            yield f"[notes] {text}"


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        text = "\n".join(filter(str.strip, _shape(shape)))
        is_hidden = shape.element.xpath("*/p:cNvPr[@hidden = '1' or @hidden = 'true']")
        yield f"[hidden: {text}]" if text and is_hidden else text


def _shape(shape: Any) -> Iterable[str]:
    match tag_of(shape.element):
        case "grpSp":
            return _shapes(shape.shapes)
        case "pic":
            return [PICTURE]
        case "graphicFrame" if shape.has_table:
            rows = (row.cells for row in shape.table.rows)
            table = to_csv(["" if c.is_spanned else _text(c._tc) for c in row] for row in rows)
            return [table.rstrip("\n")]
        case "graphicFrame" if shape.has_chart:
            return [read_chart(fromstring(shape.chart_part.blob))]
        case "graphicFrame" if not shape.element.graphicData_uri.endswith("/diagram"):
            return [not_included("embedded object")]
    return [_text(shape.element)]


def _text(owner: Any) -> str:
    return "\n".join(map(_paragraph, find_all(owner, "txBody/p")))


def _paragraph(paragraph: Any) -> str:
    return written_out("".join(map(_run, paragraph)))


def _run(run: Any) -> str:
    if tag_of(run) == "br":
        return "\n"
    if equations := run.findall(EQUATION):
        return " ".join(equation.text or not_included("equation") for equation in equations)
    text, look = run.findtext("{*}t") or "", run.find("{*}rPr")
    if look is None:
        return text
    is_symbol = any(ord(character) in PRIVATE_SYMBOLS for character in text)
    for font in find_all(look, "sym" if is_symbol else "latin"):
        text = as_shown(text, font.get("typeface", ""))
    height = float(look.get("baseline", "0").removesuffix("%"))
    is_struck = look.get("strike", "noStrike") != "noStrike"
    return formatted(text, is_raised=height > 0, is_lowered=height < 0, is_struck=is_struck)
