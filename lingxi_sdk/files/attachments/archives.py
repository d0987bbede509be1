"""Checking an Office file's zip archive, and mending what its reader would get wrong."""

import io
import zipfile
from collections.abc import Iterator

from ...errors import bad_input
from ...i18n import say
from . import sheet_xml
from .text import CHUNK_BYTES, Notify, check_size

KINDS = {"xl": "workbook", "word": "document", "ppt": "presentation"}
# A sheet of a million rows and twenty columns unpacks to about 800 MB, at a ratio of 10 to 20.
MAX_UNPACKED_BYTES = 2**30
MAX_PACKING_RATIO = 100
MAX_SWOLLEN_BYTES = 8 * 2**20
"""How much may exceed that ratio: a little repeated XML is normal."""
MAX_DOCUMENT_XML_BYTES = 128 * 2**20
"""Thousands of pages. Unlike a sheet, a document is parsed into a tree ten times this size."""
OVERLAP_BYTES = 100


def checked_archive(data: bytes, label: str, notify: Notify) -> tuple[str | None, bytes]:
    """The kind of Office file, if it is one, and the bytes to give to its reader."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # Some Windows programs write backslashes.
        parts = {part.filename.replace("\\", "/"): part for part in archive.infolist()}
        folders = {name.partition("/")[0] for name in parts}
        kind = next((KINDS[folder] for folder in KINDS if folder in folders), None)
        if kind is None:
            return None, data
        _check_packing(archive.infolist(), label)
        if kind != "workbook":
            xml_bytes = sum(part.file_size for name, part in parts.items() if name.endswith(".xml"))
            check_size(xml_bytes, label, MAX_DOCUMENT_XML_BYTES)
        zero_means_unknown = "xl/workbook.xml" in parts and any(
            map(sheet_xml.ZERO_MEANS_UNKNOWN.search, pieces(archive, parts["xl/workbook.xml"]))
        )
        # Read every part once. zipfile raises if one is longer than it claims; calamine would not.
        to_rewrite = {
            name
            for name, part in parts.items()
            for piece in pieces(archive, part)
            if _holds_cells(name) and sheet_xml.may_be_misread(piece, zero_means_unknown)
        }
        if not to_rewrite and all(name == part.orig_filename for name, part in parts.items()):
            return kind, data
        file, lacks_values = io.BytesIO(), False
        with zipfile.ZipFile(file, "w") as copy:
            for name, part in parts.items():
                content = archive.read(part)
                if name in to_rewrite:
                    content = sheet_xml.rewritten(content, zero_means_unknown)
                    lacks_values = lacks_values or sheet_xml.NOT_CALCULATED in content
                copy.writestr(name, content)
    if lacks_values:
        notify(
            say(
                f"{label} has formulas that were never calculated, so their cells have no value. "
                "Open it in WPS or Excel and save it to fill them.",
                f"{label} 中有从未计算过的公式，这些单元格没有值。用 WPS 或 Excel 打开并保存即可。",
            )
        )
    return kind, file.getvalue()


def _holds_cells(name: str) -> bool:
    return name.startswith(("xl/worksheets/", "xl/sharedStrings")) and name.endswith(".xml")


def pieces(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """They overlap, so that a short pattern is whole in one of them."""
    piece = b""
    with archive.open(part) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield (piece := piece[-OVERLAP_BYTES:] + chunk)


def _check_packing(parts: list[zipfile.ZipInfo], label: str) -> None:
    """The ratio is judged part by part, or one big picture would hide a bomb beside it."""
    unpacked = sum(part.file_size for part in parts)
    swollen = [p.file_size for p in parts if p.file_size > MAX_PACKING_RATIO * p.compress_size]
    if unpacked > MAX_UNPACKED_BYTES or sum(swollen) > MAX_SWOLLEN_BYTES:
        raise bad_input(
            f"{label} is too large: it unpacks to {unpacked:,} bytes, like a zip bomb.",
            f"{label} 过大：解压后有 {unpacked:,} 字节，疑似压缩炸弹。",
        )
