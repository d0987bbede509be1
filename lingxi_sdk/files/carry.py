"""Choosing which of a conversation's files go into its next prompt."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import BadRequestError
from ..events import MissingFile
from ..i18n import say
from ..protocol.prompt import estimate_tokens
from .attachments import is_private, read_text
from .save import Original

MAX_CARRIED_TOKENS = 100_000
"""Each turn pays for its files again, so even a model with a large context gets no more."""
MAX_BYTES_PER_TOKEN = 8  # As in UTF-16. A larger file cannot fit, so it is not read.


class CarriedFiles(NamedTuple):
    texts: dict[str, str]
    originals: dict[str, Original]
    left_out: list[MissingFile]


class _LeftOut(Exception):
    """Why one file is not carried."""


def carry(files: Mapping[str, Path], tokens: int = MAX_CARRIED_TOKENS) -> CarriedFiles:
    """Read the files as they are now. Small ones come first, until `tokens` are used up."""
    carried = CarriedFiles({}, {}, [])
    for name, path in sorted(files.items(), key=lambda item: _size(item[1])):
        try:
            text, original = _read(name, path, tokens)
        except _LeftOut as reason:
            carried.left_out.append(MissingFile(name, str(reason)))
        else:
            carried.texts[name], carried.originals[name] = text, original
            tokens -= estimate_tokens(name + text)
    return carried


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _read(name: str, path: Path, tokens: int) -> tuple[str, Original]:
    too_large = _LeftOut(say("too large", "文件太大"))
    try:
        if path.is_symlink() or not path.is_file():
            raise _LeftOut(say("deleted, moved or replaced by a link", "已删除、移动或被链接替换"))
        if _size(path) > tokens * MAX_BYTES_PER_TOKEN:
            raise too_large
        content = path.read_bytes()
        text = read_text(io.BytesIO(content), name)
    except OSError:
        raise _LeftOut(say("cannot be read", "无法读取")) from None
    except BadRequestError:
        raise _LeftOut(say("not text", "不是文本")) from None
    if is_private(PurePosixPath(name), text):
        raise _LeftOut(say("a dot file or a key", "隐藏文件或密钥"))
    if estimate_tokens(name + text) > tokens:
        raise too_large
    return text, Original(path, hashlib.sha256(content).digest())
