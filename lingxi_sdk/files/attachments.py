"""Text files for the prompt. The service has no upload that the agent can see."""

import os
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from ..errors import BadRequestError
from ..i18n import say

MAX_ATTACHMENT_BYTES = 4 * 2**20
# What Notepad and Excel write in China, likeliest first. Left to its own ranking, the library
# takes a short GBK file for Korean, and UTF-8's "25°C" for GBK.
ENCODINGS = ["utf_8", "utf_16", "gb18030"]


def read_attachment(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The file's name and text."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return Path(path).name, read_text(file, str(path))
    except OSError as error:
        raise BadRequestError(
            say(f"Cannot read {path}: {error.strerror}.", f"无法读取 {path}：{error.strerror}。")
        ) from None


def read_text(file: BinaryIO, name: str) -> str:
    """Read UTF-8, UTF-16 or GBK. A binary or oversized file is refused by `name`."""
    data = file.read(MAX_ATTACHMENT_BYTES + 1)
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise BadRequestError(
            say(
                f"{name} is over the limit of {MAX_ATTACHMENT_BYTES:,} bytes for an attachment.",
                f"{name} 超过了附件 {MAX_ATTACHMENT_BYTES:,} 字节的上限。",
            )
        )
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match) or data.startswith(b"%PDF-"):
        raise BadRequestError(
            say(
                f"{name} is binary, or not in UTF-8, UTF-16 or GBK. Save it as text or CSV.",
                f"{name} 是二进制文件，或不是 UTF-8、UTF-16、GBK 编码。请另存为文本或 CSV。",
            )
        )
    return str(match).replace("\r\n", "\n")
