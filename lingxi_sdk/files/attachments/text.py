"""Bytes to text."""

import codecs
from collections.abc import Callable
from typing import IO, Any

from ...errors import BadRequestError
from ...i18n import say

MAX_TEXT_BYTES = 4 * 2**20
# What Notepad and Excel write besides UTF-8, each with the name that people know it by.
ENCODINGS = {"utf-16": "UTF-16", "gb18030": "GBK", "big5hkscs": "Big5", "cp1252": "Windows-1252"}

Notify = Callable[[str], object]
"""Receives a note for the user, such as the encoding that a file was read in."""


def read_text(file: IO[Any], name: str, notify: Notify | None = None) -> str:
    """An open file's text. A binary, damaged or oversized file is refused by `name`."""
    return decode(read_bytes(file, name, MAX_TEXT_BYTES), name, notify)


def read_bytes(file: IO[Any], name: str, limit: int) -> bytes:
    content: str | bytes = file.read(limit + 1)
    data = content.encode(errors="replace") if isinstance(content, str) else content
    check_size(len(data), name, limit)
    return data


def check_size(size: int, name: str, limit: int, advice: str = "") -> None:
    if size > limit:
        raise BadRequestError(
            say(
                f"{name} is over the limit of {limit:,} bytes. {advice}".strip(),
                f"{name} 超过了 {limit:,} 字节的上限。{advice}",
            )
        )


def decode(data: bytes, name: str, notify: Notify | None = None) -> str:
    """The text, with every line ending as `\\n`. No byte is ever dropped or replaced."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding) if encoding else None
    except UnicodeDecodeError as error:
        known_as = ENCODINGS.get(encoding or "", "UTF-8")
        raise BadRequestError(
            say(
                f"{name} is {known_as} text that is cut or damaged at byte {error.start:,}. "
                "Cut it at the end of a line, or save it again as UTF-8.",
                f"{name} 是 {known_as} 文本，但在第 {error.start:,} 字节处被截断或已损坏。"
                "请按整行截取，或重新保存为 UTF-8。",
            )
        ) from None
    if text is None or "\0" in text or text.startswith("%PDF-"):
        raise BadRequestError(
            say(
                f"{name} is binary, or in an unknown encoding. Save it as UTF-8 text or CSV.",
                f"{name} 是二进制文件，或编码无法识别。请另存为 UTF-8 文本或 CSV。",
            )
        )
    if notify and encoding in ENCODINGS:
        known_as = ENCODINGS[encoding]
        notify(say(f"{name} was read as {known_as}.", f"{name} 按 {known_as} 编码读取。"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str | None:
    # chardet calls a coloured log binary, and takes UTF-8 with one bad byte for a legacy encoding.
    # So it is asked only when UTF-8 explains fewer of the non-ASCII characters than it fails on.
    as_utf8, length_before_cut = codecs.utf_8_decode(data, "ignore")
    bad_bytes = length_before_cut - len(as_utf8.encode())
    good_characters = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    if good_characters >= bad_bytes:
        return "utf-8-sig"
    import chardet  # Slow to import, and most files are UTF-8.

    return chardet.detect(
        data,
        max_bytes=len(data),
        include_encodings=["utf-8", *ENCODINGS],
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
