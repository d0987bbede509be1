"""The cells of an xlsx file whose font is struck through. calamine reads no formatting."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator

from .archives import pieces
from .office_xml import attribute, by_attribute, find_all, is_on, read_part

Cell = tuple[int, int]
"""A row and a column, both counted from 1."""


def struck_cells(data: bytes) -> dict[str, set[Cell]]:
    """By the name of their sheet."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not (styles := _struck_styles(archive)):
            return {}
        links = by_attribute(read_part(archive, "xl/_rels/workbook.xml.rels"), "Relationship", "Id")
        found = {}
        for sheet in find_all(read_part(archive, "xl/workbook.xml"), "sheets/sheet"):
            if (link := links.get(attribute(sheet, "id"))) is not None:
                name = posixpath.join("xl", attribute(link, "Target")).lstrip("/")
                found[attribute(sheet, "name")] = set(_cells_in(archive, name, styles))
        return found


def _struck_styles(archive: zipfile.ZipFile) -> list[int]:
    styles = read_part(archive, "xl/styles.xml")
    fonts = enumerate(find_all(styles, "fonts/font"))
    struck_fonts = {str(number) for number, font in fonts if is_on(font, "strike")}
    formats = enumerate(find_all(styles, "cellXfs/xf"))
    return [number for number, format in formats if format.get("fontId") in struck_fonts]


def _cells_in(archive: zipfile.ZipFile, name: str, styles: list[int]) -> Iterator[Cell]:
    from openpyxl.utils import coordinate_to_tuple

    any_style = "|".join(map(str, styles)).encode()
    cell = re.compile(rb'<(?:\w+:)?c(?=[^<>]* s="(?:%b)") (?:[^<>]* )?r="([A-Z]+\d+)"' % any_style)
    for piece in pieces(archive, archive.getinfo(name)):
        yield from (coordinate_to_tuple(address.decode()) for address in cell.findall(piece))
