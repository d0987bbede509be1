"""Bytes to text.

chardet names the encoding, but is not asked about UTF-8, and sees only the non-ASCII words. Given
a whole file, it confidently reads cut UTF-8, and GBK among many numbers, as Windows-1252.
"""

import codecs
import io
import itertools
import re
from collections.abc import Callable
from typing import IO, Any

from ...errors import BadRequestError, bad_input
from ...i18n import say

MAX_TEXT_BYTES = 4 * 2**20
CHUNK_BYTES = 2**20
MAX_FILE_BYTES = 256 * 2**20
"""For an Office file, a PDF, a list of prompts, or a CSV file of which a sample is sent."""
# What Notepad and Excel write besides UTF-8, each with the name that people know it by.
ENCODINGS = {"utf-16": "UTF-16", "gb18030": "GBK", "big5hkscs": "Big5", "cp1252": "Windows-1252"}
SIGN_OF_UTF8 = re.compile(r"[\xa0-\xff\u2000-\uffff]|[^\0-\x7f]{4}")
"""A Western or Chinese character, or a word in another script. GBK rarely forms these by chance."""
NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][0-\xff]*")
SAMPLE_LINES = 2000
MIN_CONFIDENCE = {"cp1252": 0.002, "gb18030": 0.01, "big5hkscs": 0.02}
"""In a trial on short texts, chardet's mistakes lay below these. "25°C" is also valid Big5."""
MIN_LEAD = 2
"""How many times more confident it must be of the best encoding than of the next."""
NAME_IT_EN = 'save it as UTF-8, or name its encoding, as in encoding="gbk" (--encoding gbk).'
NAME_IT_ZH = '请另存为 UTF-8，或指定编码，如 encoding="gbk"（--encoding gbk）。'

Notify = Callable[[str], object]
"""Receives a note for the user, such as the encoding that a file was read in."""


def read_text(
    file: IO[Any], name: str, notify: Notify | None = None, encoding: str | None = None
) -> str:
    """An open file's text. A binary, damaged or oversized file is refused by `name`."""
    data = read_bytes(file, MAX_TEXT_BYTES)
    check_size(len(data), name, MAX_TEXT_BYTES)
    return decode(data, name, notify, encoding)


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


def decode(
    data: bytes, name: str, notify: Notify | None = None, encoding: str | None = None
) -> str:
    """The text, with every line ending as `\\n`. No byte is ever dropped or replaced.

    `encoding` is for data that is not UTF-8. Without it, the encoding is detected.
    """
    valid, length_before_cut = codecs.utf_8_decode(data, "ignore")
    bad_bytes = length_before_cut - len(valid.encode())
    if encoding and (bad_bytes or length_before_cut < len(data)):
        known_as = encoding
    elif not bad_bytes or len(SIGN_OF_UTF8.findall(valid)) >= bad_bytes:
        # Whole, cut or with a stray byte. chardet would take the last two for Windows-1252.
        encoding, known_as = "utf-8", "UTF-8"
    else:
        encoding = _detect(data, name)
        known_as = ENCODINGS[encoding]
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise bad_input(
            f"{encoding!r} is not an encoding.", f"{encoding!r} 不是编码名称。"
        ) from None
    except UnicodeDecodeError as error:
        raise bad_input(
            f"{name} is {known_as} text that is cut or damaged at byte {error.start:,}. "
            f"Cut it at the end of a line. If it is not {known_as}: {NAME_IT_EN}",
            f"{name} 是 {known_as} 文本，但在第 {error.start:,} 字节处被截断或已损坏。"
            f"请按整行截取。如果它不是 {known_as}：{NAME_IT_ZH}",
        ) from None
    if "\0" in text or text.startswith("%PDF-"):
        raise _binary(name)
    if notify and known_as != "UTF-8":
        notify(say(f"{name} was read as {known_as}.", f"{name} 按 {known_as} 编码读取。"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _detect(data: bytes, name: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in data:
        raise _binary(name)
    import chardet  # Slow to import, and most files are UTF-8.

    lines = itertools.islice(itertools.filterfalse(bytes.isascii, io.BytesIO(data)), SAMPLE_LINES)
    best, *others = chardet.detect_all(
        b" ".join([b"", *NON_ASCII_WORD.findall(b"".join(lines)), b""]),
        ignore_threshold=True,
        include_encodings=MIN_CONFIDENCE,
        no_match_encoding=None,
        compat_names=False,
    )
    encoding, rivals = best["encoding"], [MIN_LEAD * other["confidence"] for other in others]
    if not encoding or best["confidence"] < max([MIN_CONFIDENCE[encoding], *rivals]):
        raise bad_input(
            f"{name} is not UTF-8, and its encoding cannot be told for sure: {NAME_IT_EN}",
            f"{name} 不是 UTF-8，且无法确定其编码：{NAME_IT_ZH}",
        )
    return encoding


def _binary(name: str) -> BadRequestError:
    return bad_input(
        f"{name} is binary. Save it as UTF-8 text or CSV.",
        f"{name} 是二进制文件。请另存为 UTF-8 文本或 CSV。",
    )
