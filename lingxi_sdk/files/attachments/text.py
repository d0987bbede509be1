"""Bytes to text. chardet names the encoding of what is not UTF-8."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from ...errors import BadRequestError, bad_input
from ...i18n import say

MAX_TEXT_BYTES = 4 * 2**20
CHUNK_BYTES = 2**20
MAX_FILE_BYTES = 256 * 2**20
"""For an Office file, a PDF, a list of prompts, or a CSV file of which a sample is sent."""
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# What Windows saves in each region, with the name that people know it by.
CODE_PAGES = {
    "gb18030": "GBK",
    "big5hkscs": "Big5",
    "cp932": "Shift JIS",
    "cp949": "EUC-KR",
    "cp874": "Windows-874",
    **{f"cp{number}": f"Windows-{number}" for number in range(1250, 1257)},
}
WORD = re.compile(rb"[@-\xff]+(?:\d[\x80-\xff]\d[@-\xff]*)*")
"""In any of those. GB18030's four-byte characters have digits as their second and fourth byte."""
EURO = b"\x80"
"""Windows writes it in GBK too. Python cannot read that, so chardet would rule GBK out."""
NEAR_TIE: dict[str | None, float] = {"gb18030": 0.01, "cp1252": 0.01}
"""The two most common code pages win if chardet's confidence in them is lower by only this much."""
SIGN_OF_UTF8 = re.compile(r"[\xa0-\xff\u2000-\uffff]|[^\0-\x7f]{4}")
"""A Western or Chinese character, or a word in another script. GBK rarely forms these by chance."""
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


def lines_to_count(start: bytes, rest: IO[Any], name: str) -> Iterator[str]:
    """The lines of a large file, in little memory. Only their ASCII characters are right."""
    characters = codecs.getincrementaldecoder(
        "utf-16" if start.startswith(UTF16_MARKS) else "latin-1"
    )
    decoder = io.IncrementalNewlineDecoder(characters("replace"), translate=True)
    chunk, size, unfinished = start, 0, ""
    while chunk:
        check_size(size := size + len(chunk), name, MAX_FILE_BYTES)
        check_size(len(unfinished), name, MAX_TEXT_BYTES)
        *lines, unfinished = (unfinished + decoder.decode(chunk)).split("\n")
        yield from lines
        chunk = read_bytes(rest, limit=0)
    yield unfinished


def check_size(size: int, name: str, limit: int, advice: str = "") -> None:
    if size > limit:
        raise bad_input(
            f"{name} is over the limit of {limit:,} bytes. {advice}".strip(),
            f"{name} 超过了 {limit:,} 字节的上限。{advice}",
        )


def decode(
    data: bytes,
    name: str,
    notify: Notify | None = None,
    encoding: str | None = None,
    *,
    is_complete: bool = True,
) -> str:
    """The text, with every line ending as `\\n`. No byte is ever dropped or replaced.

    `encoding` is for data that is not Unicode. Without it, the encoding is detected.
    """
    encoding, known_as = _encoding_of(data, name, encoding, is_complete)
    try:
        "".encode(encoding)  # This refuses a codec that is no text encoding, such as "hex".
        decoder = codecs.getincrementaldecoder(encoding)()
        text: str = decoder.decode(data, is_complete).removeprefix("\ufeff")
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


def _encoding_of(data: bytes, name: str, given: str | None, is_complete: bool) -> tuple[str, str]:
    """Its name for Python, and its name for people."""
    if data.startswith(UTF16_MARKS):
        return "utf-16", "UTF-16"
    valid, length_before_cut = codecs.utf_8_decode(data, "ignore")
    bad_bytes = length_before_cut - len(valid.encode())
    if given and (bad_bytes or (is_complete and length_before_cut < len(data))):
        return given, given
    # Complete, cut or with a stray byte. chardet would find a code page for the last.
    if not bad_bytes or len(SIGN_OF_UTF8.findall(valid)) >= bad_bytes:
        return "utf-8", "UTF-8"
    if b"\0" in data:
        raise _binary(name)
    import chardet  # Slow to import, and most files are UTF-8.

    # Among numbers, English and repeats, chardet takes a Chinese table for Western or Thai text.
    words = dict.fromkeys(word[0] for word in WORD.finditer(data))
    guesses = chardet.detect_all(
        b"".join(b"\n" + word for word in words if not word.isascii() and EURO not in word),
        ignore_threshold=True,
        empty_input_encoding="cp1252",
        include_encodings=CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )
    best = max(guesses, key=lambda each: each["confidence"] + NEAR_TIE.get(each["encoding"], 0))
    if (detected := best["encoding"]) is None:
        raise bad_input(
            f"{name} is not UTF-8, and its encoding is unknown: {NAME_IT_EN}",
            f"{name} 不是 UTF-8，且无法确定其编码：{NAME_IT_ZH}",
        )
    return detected, CODE_PAGES[detected]


def _binary(name: str) -> BadRequestError:
    return bad_input(
        f"{name} is binary. Save it as UTF-8 text or CSV.",
        f"{name} 是二进制文件。请另存为 UTF-8 文本或 CSV。",
    )
