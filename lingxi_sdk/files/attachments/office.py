"""Telling the Office formats and PDF apart by their content, and handing each to its reader.

The readers' libraries come with the extra `office` and are slow to import, so each is imported
when a file needs it.
"""

import io
import re
import zipfile

from ...errors import BadRequestError, bad_input
from ...i18n import say
from .problems import broken, encrypted
from .tables import Part
from .text import CHUNK_BYTES, Notify, check_size

PDF, ZIP, OLE = b"%PDF-", b"PK\3\4", b"\xd0\xcf\x11\xe0"
SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".docx", ".pptx", ".pdf")
"""A file with one of these is never text. An `.xls` or a `.doc` may really be HTML."""

# A sheet of a million rows and twenty columns unpacks to about 800 MB, at a ratio of 10 to 20.
MAX_UNPACKED_BYTES = 2**30
MAX_PACKING_RATIO = 100
MAX_SWOLLEN_BYTES = 8 * 2**20
"""How much may exceed that ratio: a little repeated XML is normal."""
MAX_DOCUMENT_XML_BYTES = 128 * 2**20
"""Thousands of pages. Unlike a sheet, a document is parsed into a tree ten times this size."""
FORMULA_WITHOUT_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
TEXT_FORMULA = b't="str"'


def is_office_file(data: bytes, name: str) -> bool:
    return data.startswith((PDF, ZIP, OLE)) or name.lower().endswith(SUFFIXES)


def read_office_file(
    data: bytes, label: str, sample_rows: int | None, notify: Notify
) -> list[Part]:
    try:
        return _read(data, label, sample_rows, notify)
    except ModuleNotFoundError:
        raise bad_input(
            f'Reading {label} needs the extra "office". In the checkout, run: '
            'pip install ".[office]"',
            f'读取 {label} 需要 office 扩展。请在源码目录运行：pip install ".[office]"',
        ) from None
    except (BadRequestError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # The parsers raise many kinds, and a Rust panic is no Exception.
        raise broken(label, str(error) or type(error).__name__) from error


def _read(data: bytes, label: str, sample_rows: int | None, notify: Notify) -> list[Part]:
    match _kind(data, label, notify):
        case "workbook":
            from .workbooks import read_workbook

            return read_workbook(data, label, sample_rows)
        case "document":
            from .word import read_document

            return [Part(label, read_document(data, label))]
        case "presentation":
            from .slides import read_presentation

            return [Part(label, read_presentation(data, label))]
        case "pdf":
            from .pdf import read_pdf

            return [Part(label, read_pdf(data, label, notify))]
    raise bad_input(
        f"{label} is binary, in a format that cannot be attached. "
        "Save it as docx, xlsx, pptx, PDF or text; unpack an archive first.",
        f"{label} 是无法附加的二进制格式。请另存为 docx、xlsx、pptx、PDF 或文本；压缩包请先解压。",
    )


def _kind(data: bytes, label: str, notify: Notify) -> str | None:
    if data.startswith(OLE):
        return _legacy_kind(data, label)
    if data.startswith(PDF) or label.lower().endswith(".pdf"):
        return "pdf"
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
        kinds = {"xl": "workbook", "word": "document", "ppt": "presentation"}
        kind = next((kinds[folder] for folder in kinds if folder in folders), None)
        if kind:
            _check_packing(archive.infolist(), label)
            if kind != "workbook":
                xml = [part for part in archive.infolist() if part.filename.endswith(".xml")]
                check_size(sum(part.file_size for part in xml), label, MAX_DOCUMENT_XML_BYTES)
            _check_parts(archive, label, notify)
        return kind


def _legacy_kind(data: bytes, label: str) -> str | None:
    """For the container of xls, doc, ppt and every encrypted Office file."""

    def has_stream(*names: str) -> bool:
        return any(f"{name}\0".encode("utf-16-le") in data for name in names)

    if has_stream("EncryptedPackage"):
        raise encrypted(label)
    if label.lower().endswith((".xls", ".et")):
        return "workbook"
    # A doc or a ppt can embed a workbook, which must not pass for the whole file.
    is_other = has_stream("WordDocument", "PowerPoint Document")
    return "workbook" if has_stream("Workbook", "Book") and not is_other else None


def _check_packing(parts: list[zipfile.ZipInfo], label: str) -> None:
    """The ratio is judged part by part, or one big picture would hide a bomb beside it."""
    unpacked = sum(part.file_size for part in parts)
    swollen = [p.file_size for p in parts if p.file_size > MAX_PACKING_RATIO * p.compress_size]
    if unpacked > MAX_UNPACKED_BYTES or sum(swollen) > MAX_SWOLLEN_BYTES:
        raise bad_input(
            f"{label} is too large: it unpacks to {unpacked:,} bytes, like a zip bomb.",
            f"{label} 过大：解压后有 {unpacked:,} 字节，疑似压缩炸弹。",
        )


def _check_parts(archive: zipfile.ZipFile, label: str, notify: Notify) -> None:
    """Read every part once. zipfile raises if one is longer than it claims; calamine would not."""
    lacks_values = False
    for part in archive.infolist():
        with archive.open(part) as file:
            while chunk := file.read(CHUNK_BYTES):
                lacks_values = lacks_values or _has_formula_without_value(chunk)
    if lacks_values:
        notify(
            say(
                f"{label} has formulas that were never calculated, and their cells are sent empty. "
                "Open it in WPS or Excel and save it to fill them.",
                f"{label} 中有从未计算过的公式，这些单元格按空值发送。"
                "用 WPS 或 Excel 打开并保存即可。",
            )
        )


def _has_formula_without_value(xml: bytes) -> bool:
    """Scripts write these. A formula that was calculated to an empty text is marked as text."""
    for formula in FORMULA_WITHOUT_VALUE.finditer(xml):
        cell_start = xml.rfind(b"<c ", 0, formula.start())
        if cell_start >= 0 and TEXT_FORMULA not in xml[cell_start : formula.start()]:
            return True
    return False
