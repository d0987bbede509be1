"""A Word document as text, through docx2python."""

import io
import re
from collections.abc import Iterator

from docx2python import docx2python
from docx2python.depth_collector import Par

from .problems import only_pictures
from .tables import to_csv

PICTURE = re.compile(r"----media/.*?----")
# A text box's second copy for old programs; the place that tracked text was moved from; and a
# picture's description, which is often the path that it was inserted from.
UNSEEN_ELEMENTS = ("{*}Fallback", "{*}moveFrom", "{*}docPr")
HEADING_STYLE = re.compile(r"Heading([1-6])")


def read_document(data: bytes, label: str) -> str:
    """Headers, body, footers and notes, with list numbers, and tables as CSV."""
    with docx2python(io.BytesIO(data), duplicate_merged_cells=False) as document:
        for part in document.docx_reader.content_files():
            for element in list(part.root_element.iter(*UNSEEN_ELEMENTS)):
                element.getparent().remove(element)
        blocks = [block for section in document.document_pars for block in _blocks(section)]
    text = "\n\n".join(filter(str.strip, blocks))
    if not PICTURE.sub("", text).strip():
        raise only_pictures(label)
    return PICTURE.sub("[picture]", text)


def _blocks(rows: list[list[list[Par]]]) -> Iterator[str]:
    """docx2python gives everything as rows of cells of paragraphs, whether a table or not."""
    paragraphs = [paragraph for row in rows for cell in row for paragraph in cell]
    if any("tbl" in paragraph.lineage for paragraph in paragraphs):
        table = ([" ".join(map(_text, cell)).strip() for cell in row] for row in rows)
        yield to_csv(table).rstrip("\n")
        return
    for paragraph in paragraphs:
        heading = HEADING_STYLE.fullmatch(paragraph.style)
        yield ("#" * int(heading[1]) + " " if heading else "") + _text(paragraph)


def _text(paragraph: Par) -> str:
    return "".join(paragraph.run_strings)
