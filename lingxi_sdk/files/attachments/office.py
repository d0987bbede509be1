"""Telling the Office formats and PDF apart by their content, and handing each to its reader.

The readers' libraries come with the extra `office` and are slow to import, so each is imported
when a file needs it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...errors import BadRequestError, bad_input
from ...i18n import say
from .archives import checked_archive
from .formatting import NOT_INCLUDED
from .problems import broken, encrypted
from .tables import Part
from .text import Notify

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

PDF, ZIP, OLE = b"%PDF-", b"PK\3\4", b"\xd0\xcf\x11\xe0"
SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".docx", ".pptx", ".pdf")
"""A file with one of these is never text. An `.xls` or a `.doc` may really be HTML."""
PYTHON_FOR_WORKBOOKS = (3, 11)
"""The last python-calamine for 3.10 drops error cells and misreads Chinese dates."""


def is_office_file(data: bytes, name: str) -> bool:
    return data.startswith((PDF, ZIP, OLE)) or name.lower().endswith(SUFFIXES)


def read_office_file(
    data: bytes, label: str, sample_rows: int | None, notify: Notify
) -> list[Part]:
    with _explaining_failure(label):
        kind, data = _checked(data, label, notify)
        match kind:
            case "workbook":
                from .workbooks import read_workbook

                return read_workbook(data, label, sample_rows)
            case "pdf":
                from .pdf import read_pdf

                return [Part(label, read_pdf(data, label, notify))]
            case "document":
                from .word import read_document

                text = read_document(data, label)
            case _:
                from .slides import read_presentation

                text = read_presentation(data, label)
    if count := text.count(NOT_INCLUDED):
        notify(
            say(
                f"{label}: parts that could not be read are marked as not included ({count:,}).",
                f"{label}：有 {count:,} 处内容无法读取，已标记为未包含。",
            )
        )
    return [Part(label, text)]


@contextmanager
def open_workbook(data: bytes, label: str, notify: Notify) -> Iterator["CalamineWorkbook"]:
    """A workbook, checked as an attachment is. An error in the body means a broken file."""
    with _explaining_failure(label):
        kind, data = _checked(data, label, notify)
        if kind != "workbook":
            raise bad_input(f"{label} is not a workbook.", f"{label} 不是工作簿。")
        from .workbooks import loaded

        with loaded(data, label) as workbook:
            yield workbook


@contextmanager
def _explaining_failure(label: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise bad_input(
            f'Reading {label} needs the extra "office". In the checkout, run: '
            'pip install ".[office]"',
            f'读取 {label} 需要 office 扩展。请在源码目录运行：pip install ".[office]"',
        ) from None
    except (BadRequestError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # The parsers raise many kinds, and a Rust panic is no Exception.
        raise broken(label, str(error) or type(error).__name__) from error


def _checked(data: bytes, label: str, notify: Notify) -> tuple[str, bytes]:
    """The kind of file, and the bytes to give to its reader."""
    if data.startswith(OLE):
        kind = _legacy_kind(data, label)
    elif data.startswith(PDF) or label.lower().endswith(".pdf"):
        kind = "pdf"
    else:
        kind, data = checked_archive(data, label, notify)
    if kind is None:
        raise bad_input(
            f"{label} is binary, in a format that cannot be attached. "
            "Save it as docx, xlsx, pptx, PDF or text; unpack an archive first.",
            f"{label} 是无法附加的二进制格式。"
            "请另存为 docx、xlsx、pptx、PDF 或文本；压缩包请先解压。",
        )
    if kind == "workbook" and sys.version_info < PYTHON_FOR_WORKBOOKS:
        raise bad_input(
            f"Reading the workbook {label} needs Python 3.11 or later. Or save it as CSV.",
            f"读取工作簿 {label} 需要 Python 3.11 或更高版本，也可以把它另存为 CSV。",
        )
    return kind, data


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
