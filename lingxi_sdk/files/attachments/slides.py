"""A presentation as text, through python-pptx."""

import io
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import fromstring

from pptx import Presentation

from .problems import only_pictures
from .tables import plain_number, to_csv

SHAPES_WITH_EQUATIONS = ".//*[local-name() = 'Choice']/p:sp"
MATH = ".//*[local-name() = 'oMath']"


def read_presentation(data: bytes, label: str) -> str:
    """Each slide's text, tables, chart data and speaker notes."""
    slides = [list(filter(str.strip, _slide(one))) for one in Presentation(io.BytesIO(data)).slides]
    if not any(slides):
        raise only_pictures(label)
    numbered = ([f"[slide {number}]", *texts] for number, texts in enumerate(slides, 1))
    # python-pptx gives a line break inside a paragraph as a vertical tab.
    return "\n\n".join(map("\n".join, numbered)).replace("\v", "\n")


def _slide(slide: Any) -> Iterator[str]:
    if slide.element.get("show") in ("0", "false"):
        yield "[hidden]"
    for raised in slide.element.xpath(".//a:r[a:rPr/@baseline > 0]"):
        raised.text = f"^{raised.text}"  # Or 10³ would be read as 103.
    yield from _shapes(slide.shapes)
    yield from _unlisted_texts(slide)
    for shape in slide.notes_slide.shapes if slide.has_notes_slide else ():
        # The page's other placeholders hold its number, date and header.
        is_note = not shape.is_placeholder or shape == slide.notes_slide.notes_placeholder
        if is_note and shape.has_text_frame and shape.text_frame.text.strip():
            yield f"[notes] {shape.text_frame.text}"


def _unlisted_texts(slide: Any) -> Iterator[str]:
    """python-pptx lists no shape that has an equation, and cannot read SmartArt."""
    for paragraph in slide.element.xpath(f"{SHAPES_WITH_EQUATIONS}//a:p"):
        text = "".join(paragraph.xpath("a:r/a:t/text()"))
        yield f"{text} [equation, not included]" if paragraph.xpath(MATH) else text
    for link in slide.part.rels.values():
        if link.reltype.endswith("/diagramData"):
            nodes = fromstring(link.target_part.blob).iterfind(".//{*}p")
            texts = ("".join(node.itertext()) for node in nodes)
            yield "[diagram] " + "; ".join(filter(None, texts))


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):  # A group.
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield to_csv([cell.text for cell in row.cells] for row in shape.table.rows).rstrip("\n")
        elif getattr(shape, "has_chart", False):
            yield _chart(shape.chart)


def _chart(chart: Any) -> str:
    title = chart.chart_title.text_frame.text if chart.has_title else ""
    rows = []
    try:
        for plot in chart.plots:
            rows.append(["", *plot.categories])
            for series in plot.series:
                values = ["" if value is None else plain_number(value) for value in series.values]
                rows.append([series.name, *values])
    except (ValueError, NotImplementedError):  # python-pptx knows no 3-D, stock or surface chart.
        rows.append(["(its data could not be read)"])
    return f"[chart] {title}\n{to_csv(rows)}".rstrip("\n")
