"""The number formats of a sheet, so that 15% is not shown as 0.15, nor 007 as 7.

calamine does not give them. openpyxl loses the built-in ones that depend on the locale, such as
the short date and the Chinese dates, and takes longer than all the rest of the reading.
"""

import io
import posixpath
import re
import zipfile
from xml.etree.ElementTree import Element, ParseError, fromstring

from ..files.attachments.office_xml import attribute, by_attribute, find_all
from .rows import NumberFormat, NumberFormats

STYLED_CELL = re.compile(rb'<(?:\w+:)?c(?=[^>]* s="(\d+)")[^>]* r="([A-Z]+)(\d+)"')
GENERAL = 0


def read_number_formats(data: bytes, sheet_name: str) -> NumberFormats:
    """Empty if the workbook is not xlsx. The cells' values do not depend on this."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            by_style = _formats_by_style(fromstring(archive.read("xl/styles.xml")))
            sheet = archive.read(_path_of_sheet(archive, sheet_name)) if by_style else b""
    except (zipfile.BadZipFile, ParseError, LookupError, ValueError):
        return {}
    formats: dict[tuple[int, int], NumberFormat] = {}
    for cell in STYLED_CELL.finditer(sheet):
        if number_format := by_style.get(int(cell[1])):
            _, column = xl_cell_to_rowcol(f"{cell[2].decode()}1")
            formats[int(cell[3]), column] = number_format
    return formats


def _formats_by_style(styles: Element) -> dict[int, NumberFormat]:
    custom = by_attribute(styles, "numFmts/numFmt", "numFmtId")
    formats: dict[int, NumberFormat] = {}
    for index, style in enumerate(find_all(styles, "cellXfs/xf")):
        if (format_id := style.get("numFmtId", str(GENERAL))) in custom:
            formats[index] = attribute(custom[format_id], "formatCode")
        elif int(format_id) != GENERAL:
            formats[index] = int(format_id)
    return {index: one for index, one in formats.items() if one != "General"}


def _path_of_sheet(archive: zipfile.ZipFile, name: str) -> str:
    sheets = by_attribute(fromstring(archive.read("xl/workbook.xml")), "sheets/sheet", "name")
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    link = by_attribute(links, "Relationship", "Id")[attribute(sheets[name], "id")]
    return posixpath.normpath(posixpath.join("/xl", attribute(link, "Target"))).lstrip("/")
