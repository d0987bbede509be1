"""A PDF's text, through PDFium."""

import threading
from contextlib import closing

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from ...i18n import say
from ...protocol.prompt import MAX_PROMPT_BYTES
from .pdf_text import Box, boxes_of, page_text
from .problems import encrypted, only_pictures
from .text import Notify, check_size

MAX_STAMP_CHARACTERS = 40
"""A scan with no more text than this, such as the scanning app's name, counts as having none."""
MAX_STAMP_SHARE = 0.06
"""The share of a scanned page that a stamp, a header and a footer may cover: about six lines."""
MIN_SCAN_SHARE = 0.5
"""The share of the page that a picture must cover to count as a scan."""

_pdfium_lock = threading.Lock()  # PDFium crashes if two threads call it, even for different files.


def read_pdf(data: bytes, label: str, notify: Notify) -> str:
    pages, scanned, size, has_text = [], [], 0, False
    with _pdfium_lock, closing(_open(data, label)) as document:
        document.init_forms()
        for number in range(1, len(document) + 1):
            with closing(_page(document, number - 1)) as page:
                text_page = page.get_textpage()
                text = page_text(page, text_page)
                if _is_picture(page, text_page):
                    has_text = has_text or len(text) > MAX_STAMP_CHARACTERS
                    scanned.append(str(number))
                    pages.append(f"[page {number}: a picture, not included]\n{text}")
                else:
                    has_text = has_text or bool(text)
                    pages.append(f"[page {number}]\n{text}")
            size += len(text)
            check_size(size, label, MAX_PROMPT_BYTES)
    if not has_text:
        raise only_pictures(label)
    if numbers := ", ".join(scanned):
        notify(
            say(
                f"{label}: these pages are scans or pictures, and were not read: {numbers}.",
                f"{label}：以下页面是扫描件或图片，未能读取：{numbers}。",
            )
        )
    return "\n\n".join(pages)


def _open(data: bytes, label: str) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise encrypted(label) from None
        raise


def _page(document: pdfium.PdfDocument, index: int) -> pdfium.PdfPage:
    if document.formenv:  # What was typed into a form is not page text until it is flattened.
        with closing(document[index]) as page:
            page.flatten()
    return document[index]


def _is_picture(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> bool:
    if not text_page.count_chars():  # Letters may also be drawn as outlines.
        return any(page.get_objects())
    area = page.get_width() * page.get_height()
    pictures = boxes_of(page, pdfium.raw.FPDF_PAGEOBJ_IMAGE)
    if sum(box.area for box in pictures) < MIN_SCAN_SHARE * area:
        return False
    lines = (Box(*text_page.get_rect(index)) for index in range(text_page.count_rects()))
    return bool(sum(box.area for box in lines) < MAX_STAMP_SHARE * area)
