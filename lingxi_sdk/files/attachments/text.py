"""Bytes to text."""

import codecs
import re
from collections.abc import Callable
from typing import IO, Any

from ...errors import bad_input
from ...i18n import say

MAX_TEXT_BYTES = 4 * 2**20
CHUNK_BYTES = 2**20
MAX_FILE_BYTES = 256 * 2**20
"""For an Office file, a PDF, a list of prompts, or a CSV file of which a sample is sent."""
# What Notepad and Excel write besides UTF-8, each with the name that people know it by.
ENCODINGS = {"utf-16": "UTF-16", "gb18030": "GBK", "big5hkscs": "Big5", "cp1252": "Windows-1252"}
SIGN_OF_UTF8 = re.compile(r"[\xa0-\xff\u2000-\uffff]|[^\0-\x7f]{4}")
"""A Western or Chinese character, or a word in another script. GBK rarely forms these by chance."""

Notify = Callable[[str], object]
"""Receives a note for the user, such as the encoding that a file was read in."""


def read_text(file: IO[Any], name: str, notify: Notify | None = None) -> str:
    """An open file's text. A binary, damaged or oversized file is refused by `name`."""
    data = read_bytes(file, MAX_TEXT_BYTES)
    check_size(len(data), name, MAX_TEXT_BYTES)
    return decode(data, name, notify)


def read_bytes(file: IO[Any], limit: int) -> bytes:
    """To the end, or to just past `limit`. One `read` is not enough for a socket or a pipe."""
    data = bytearray()
    while len(data) <= limit and (chunk := file.read(CHUNK_BYTES)):
        data += chunk.encode(errors="replace") if isinstance(chunk, str) else chunk
    return bytes(data)


def check_size(size: int, name: str, limit: int, advice: str = "") -> None:
    if size > limit:
        raise bad_input(
            f"{name} is over the limit of {limit:,} bytes. {advice}".strip(),
            f"{name} 超过了 {limit:,} 字节的上限。{advice}",
        )


def decode(data: bytes, name: str, notify: Notify | None = None) -> str:
    """The text, with every line ending as `\\n`. No byte is ever dropped or replaced."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding) if encoding else None
    except UnicodeDecodeError as error:
        known_as = ENCODINGS.get(encoding or "", "UTF-8")
        raise bad_input(
            f"{name} is {known_as} text that is cut or damaged at byte {error.start:,}. "
            "Cut it at the end of a line, or save it again as UTF-8.",
            f"{name} 是 {known_as} 文本，但在第 {error.start:,} 字节处被截断或已损坏。"
            "请按整行截取，或重新保存为 UTF-8。",
        ) from None
    if text is None or "\0" in text or text.startswith("%PDF-"):
        raise bad_input(
            f"{name} is binary, or in an unknown encoding. Save it as UTF-8 text or CSV.",
            f"{name} 是二进制文件，或编码无法识别。请另存为 UTF-8 文本或 CSV。",
        )
    if notify and encoding in ENCODINGS:
        known_as = ENCODINGS[encoding]
        notify(say(f"{name} was read as {known_as}.", f"{name} 按 {known_as} 编码读取。"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str | None:
    # chardet calls a coloured log binary, and takes UTF-8 with a stray byte for Windows-1252. So
    # it is asked only if the bytes that are not UTF-8 outnumber the signs of UTF-8.
    valid, length_before_cut = codecs.utf_8_decode(data, "ignore")
    bad_bytes = length_before_cut - len(valid.encode())
    if not bad_bytes or len(SIGN_OF_UTF8.findall(valid)) >= bad_bytes:
        return "utf-8-sig"
    import chardet  # Slow to import, and most files are UTF-8.

    return chardet.detect(
        data,
        max_bytes=len(data),
        include_encodings=ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
