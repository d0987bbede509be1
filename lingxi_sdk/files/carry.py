"""Choosing which of a conversation's files go into its next prompt."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..errors import BadRequestError
from ..events import MissingFile
from ..i18n import say
from ..protocol.prompt import estimate_tokens
from .attachments import Attachments, is_private, read_attachments
from .save import Original

MAX_CARRIED_TOKENS = 100_000
"""Each turn pays for its files again, so even a model with a large context gets no more."""
MAX_BYTES_PER_TOKEN = 8  # As in UTF-16. A larger file cannot fit, so it is not read.
OFFICE_SUFFIXES = (".docx", ".pptx", ".pdf", ".xlsx", ".xlsm", ".xlsb", ".xls")
MAX_OFFICE_BYTES = 64 * 2**20
"""Most of such a file may be pictures, so its size says little about its text."""
MAX_NAMED_FILES = 30


@dataclass
class CarriedFiles:
    texts: dict[str, str] = field(default_factory=dict)
    """By label. A workbook has one for each sheet."""
    originals: dict[str, Original] = field(default_factory=dict)
    left_out: list[MissingFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How the files were read."""

    def notices(self, earlier_attachments: Iterable[str]) -> list[str]:
        """What the user should know before the prompt is paid for."""
        sent = list(dict.fromkeys([*earlier_attachments, *sorted(self.originals)]))
        if (more := len(sent) - MAX_NAMED_FILES) > 0:
            sent[MAX_NAMED_FILES:] = [say(f"and {more:,} more", f"另有 {more:,} 个")]
        lead = say("Sent with this turn, from earlier ones: ", "本轮将带上之前的文件：")
        withheld = [
            say("Not sent with this turn: ", "本轮不带上：") + f"{file.name} ({file.reason})"
            for file in self.left_out
        ]
        return [*([lead + ", ".join(sent)] if sent else []), *self.notes, *withheld]


class _LeftOut(Exception):
    """Why one file is not carried."""


def carry(files: Mapping[str, Path], tokens: int = MAX_CARRIED_TOKENS) -> CarriedFiles:
    """Read the files as they are now. Small ones come first, until `tokens` are used up."""
    carried = CarriedFiles()
    for name, path in sorted(files.items(), key=lambda item: _size(item[1])):
        try:
            read, original = _read(name, path, tokens)
        except _LeftOut as reason:
            carried.left_out.append(MissingFile(name, str(reason)))
        else:
            carried.texts.update(read.texts)
            carried.originals[name] = original
            carried.notes += read.notes
            tokens -= _tokens(read)
    return carried


def _tokens(read: Attachments) -> int:
    return sum(estimate_tokens(label + text) for label, text in read.texts)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _read(name: str, path: Path, tokens: int) -> tuple[Attachments, Original]:
    too_large = _LeftOut(say("too large", "文件太大"))
    is_office = name.lower().endswith(OFFICE_SUFFIXES)
    try:
        if path.is_symlink() or not path.is_file():
            raise _LeftOut(say("deleted, moved or replaced by a link", "已删除、移动或被链接替换"))
        if _size(path) > (MAX_OFFICE_BYTES if is_office else tokens * MAX_BYTES_PER_TOKEN):
            raise too_large
        content = path.read_bytes()
        read = read_attachments({name: io.BytesIO(content)})
    except OSError:
        raise _LeftOut(say("cannot be read", "无法读取")) from None
    except BadRequestError as error:
        is_binary = not is_office and b"\0" in content
        raise _LeftOut(say("not text", "不是文本") if is_binary else str(error)) from None
    if any(is_private(PurePosixPath(name), text) for _, text in read.texts):
        raise _LeftOut(say("a dot file, or it looks secret", "隐藏文件，或疑似含有密钥"))
    if _tokens(read) > tokens:
        raise too_large
    return read, Original(path, hashlib.sha256(content).digest())
