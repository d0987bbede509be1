"""From paths, folders, open files and DataFrames to labelled texts."""

import csv
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ...errors import BadRequestError, bad_input
from ...i18n import say
from ...protocol.prompt import MAX_PROMPT_BYTES
from .labels import labelled, path_of, printable
from .private import is_private
from .tables import DataFrame, Part, csv_sample, from_data_frame, is_data_frame, sample_advice
from .text import MAX_FILE_BYTES, MAX_TEXT_BYTES, check_size, decode, lines_to_count, read_bytes

MAX_FOLDER_FILES = 5000
MAX_NAMES_IN_NOTE = 10
TABLE_SUFFIXES = (".csv", ".tsv")


@dataclass
class Attachments:
    """Attachments that have been read. They can be passed as `attachments=` any number of times."""

    parts: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know, such as the files that were left out of a folder."""

    @property
    def texts(self) -> list[tuple[str, str]]:
        """Each label with its text."""
        return [(part.label, part.text) for part in self.parts]

    @property
    def size_advice(self) -> str:
        """What to add to a message which says that the prompt is too long."""
        return sample_advice() if any(part.is_table for part in self.parts) else ""


Source = str | os.PathLike[str] | IO[Any] | DataFrame | Attachments
Attachable = Source | Iterable[Source] | Mapping[str, Source]


def read_attachments(
    attachments: Attachable | None,
    sample_rows: int | None = None,
    encoding: str | None = None,
    skip: Callable[[Path], bool] = lambda path: False,
) -> Attachments:
    """Read everything now. A table with more than `sample_rows` rows gives a labelled sample.

    `encoding` is that of the text files that are not UTF-8. `skip` picks what to leave out of a
    folder.
    """
    if sample_rows is not None and (type(sample_rows) is not int or sample_rows < 0):
        raise bad_input("sample_rows is a number of rows.", "sample_rows 应为行数。")
    reader = _Reader(sample_rows, encoding, skip)
    for label, source in labelled(attachments):
        try:
            reader.add(source, label)
        except (OSError, UnicodeError, csv.Error) as error:
            name, cause = path_of(source) or label, getattr(error, "strerror", None) or error
            raise bad_input(
                f"Cannot read {name}: {cause}.", f"无法读取 {name}：{cause}。"
            ) from None
    return reader.read


class _Reader:
    def __init__(
        self, sample_rows: int | None, encoding: str | None, skip: Callable[[Path], bool]
    ) -> None:
        self.read = Attachments()
        self._sample_rows = sample_rows
        self._encoding = encoding
        self._skip = skip
        self._characters = 0

    def add(self, source: Any, label: str) -> None:
        if isinstance(source, Attachments):
            self._keep(source.parts)
            self.read.notes += source.notes
        elif is_data_frame(source):
            self._keep([from_data_frame(source, label, self._sample_rows)])
        elif hasattr(source, "read"):
            self._keep(self._from_file(source, label))
        elif isinstance(source, str | os.PathLike) and str(source).strip():
            path = Path(os.path.expanduser(source))
            if path.is_dir():
                self._add_folder(path.resolve(), label)
            else:
                self._keep(self._from_path(path, label))
        else:
            given = repr(source) if isinstance(source, str) else type(source).__name__
            raise bad_input(
                f"An attachment is a path, an open file or a DataFrame, not {given}.",
                f"附件应为路径、已打开的文件或 DataFrame，而不是 {given}。",
            )

    def _keep(self, parts: list[Part]) -> None:
        self.read.parts += parts
        self._characters += sum(len(part.text) for part in parts)
        if self._characters > MAX_PROMPT_BYTES:
            name = say("The text of the attachments", "附件的文本总量")
            check_size(self._characters, name, MAX_PROMPT_BYTES, self.read.size_advice)

    def _from_path(self, path: Path, label: str) -> list[Part]:
        with path.open("rb") as file:
            return self._from_file(file, label)

    def _from_file(self, file: IO[Any], label: str) -> list[Part]:
        from .office import is_office_file, read_office_file  # zipfile is slow to import.

        if getattr(file, "closed", False):
            raise OSError(say("the file is closed", "文件已关闭"))
        data, name = read_bytes(file, MAX_TEXT_BYTES), path_of(file) or label
        if not data and hasattr(file, "seekable") and file.seekable():
            file.seek(0)  # It has just been written, or an earlier prompt has read it.
            data = read_bytes(file, MAX_TEXT_BYTES)
        is_office, is_table = is_office_file(data, name), name.lower().endswith(TABLE_SUFFIXES)
        notify = self.read.notes.append
        if is_office:
            data += read_bytes(file, MAX_FILE_BYTES - len(data))
            check_size(len(data), label, MAX_FILE_BYTES)
            parts = read_office_file(data, label, self._sample_rows, notify)
            source = label, self._sample_rows, hashlib.sha256(data).hexdigest()
            return [part._replace(source=source) for part in parts]
        if is_table and self._sample_rows is not None:
            is_complete = len(data) <= MAX_TEXT_BYTES
            start = decode(data, label, notify, self._encoding, is_complete=is_complete)
            lines = lines_to_count(data, file, label)
            return [csv_sample(start, lines, label, self._sample_rows)]
        check_size(len(data), label, MAX_TEXT_BYTES, sample_advice() if is_table else "")
        return [Part(label, decode(data, label, notify, self._encoding), is_table)]

    def _add_folder(self, folder: Path, label: str) -> None:
        from .folders import is_link, walk  # pathspec is slow to import.

        private, unreadable, parts_before = [], [], len(self.read.parts)
        for count, path in enumerate(walk(folder, self._skip), 1):
            if count > MAX_FOLDER_FILES:
                raise bad_input(
                    f"{label} has over {MAX_FOLDER_FILES:,} files. Attach a smaller folder.",
                    f"{label} 中的文件超过 {MAX_FOLDER_FILES:,} 个。请附加较小的文件夹。",
                )
            relative = path.relative_to(folder)
            name = printable(f"{label}/{relative.as_posix()}")
            if is_private(relative) or is_link(path):
                private.append(name)
                continue
            try:
                if not path.is_file():  # Opening a named pipe would block.
                    raise OSError(say("not a readable file", "不是可读的文件"))
                parts = self._from_path(path, name)
            except BadRequestError as error:
                unreadable.append(str(error))
            except OSError as error:
                unreadable.append(f"{name}: {error.strerror or error}")
            else:
                if any(is_private(relative, part.text) for part in parts):
                    private.append(name)
                else:
                    self._keep(parts)
        notes = _left_out_notes(private, unreadable)
        if len(self.read.parts) == parts_before:
            empty = say(
                f"{label} has no file that can be attached.", f"{label} 中没有可附加的文件。"
            )
            raise BadRequestError(" ".join([empty, *notes]))
        self.read.notes += notes


def _left_out_notes(private: list[str], unreadable: list[str]) -> list[str]:
    def first_few(items: list[str]) -> list[str]:
        more = len(items) - MAX_NAMES_IN_NOTE
        rest = [say(f"{more:,} more", f"另有 {more:,} 个")] if more > 0 else []
        return items[:MAX_NAMES_IN_NOTE] + rest

    notes = [say("Left out: ", "未附加：") + reason for reason in first_few(unreadable)]
    if private:
        lead = say("Left out as dot files, secrets or links: ", "未附加的隐藏文件、密钥或链接：")
        notes.append(lead + ", ".join(first_few(private)))
    return notes
