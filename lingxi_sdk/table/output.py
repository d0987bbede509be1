"""The file that a batch writes its table to: always complete, and never over the user's work."""

import functools
import hashlib
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ..batch import Batch
from ..batch.inputs import full_path
from ..batch.job import JournalError
from ..disk import FilePath, retry_while_locked
from ..errors import bad_input
from ..files.save import save
from .columns import NewColumns
from .rows import NumberFormats, Table
from .writers import check_fits_a_sheet, to_csv, to_xlsx

SECONDS_BETWEEN_SAVES = 2
SAVING_SHARE = 0.1
"""No prompt starts during a save, so saving may take only this part of the batch's time."""
FREE_SAVING_SECONDS = 1
ASSUMED_SECONDS_PER_CELL = 1e-5


class TableFile:
    """Making one checks that `path` may be written. The batch's journal remembers what it wrote."""

    def __init__(self, path: FilePath, table: Table, batch: Batch) -> None:
        self.path = full_path(path)
        self._table = table
        self._journal, self._summary = batch.journal, batch.summary
        self._saved_runs = None if batch.plan.prompts else 0
        self._new = NewColumns(batch, table.header.values())
        self._written: bytes | None = None
        self._began, self._saved_at, self._saving_seconds = time.monotonic(), float("-inf"), 0.0
        cells = len(table.rows) * (len(table.header) + len(self._new.names))
        self._expected_seconds = cells * ASSUMED_SECONDS_PER_CELL
        self._is_xlsx = self.path.suffix.lower() == ".xlsx"
        if self._is_xlsx:
            try:
                check_fits_a_sheet(table, self._new)
            except ModuleNotFoundError:
                raise bad_input(
                    'Writing xlsx needs the extra "office". In the checkout, run: '
                    'pip install ".[office]"',
                    '写入 xlsx 需要 office 扩展。请在源码目录运行：pip install ".[office]"',
                ) from None
        elif self.path.suffix.lower() != ".csv":
            raise bad_input(
                f"{path} must end in .xlsx or .csv.", f"{path} 应以 .xlsx 或 .csv 结尾。"
            )
        self._check_can_write(path)

    def save_if_due(self) -> None:
        """Call this often, so that a crash leaves a recent file. A failure waits for `save`."""
        now, runs = time.monotonic(), self._summary.runs
        allowed = FREE_SAVING_SECONDS + SAVING_SHARE * (now - self._began) - self._saving_seconds
        if now - self._saved_at < SECONDS_BETWEEN_SAVES or self._expected_seconds > allowed:
            return
        if runs == self._saved_runs:
            return
        with suppress(OSError):
            self._replace(self._content())
            self._saved_runs = runs
        self._saved_at = time.monotonic()
        self._expected_seconds = self._saved_at - now
        self._saving_seconds += self._expected_seconds

    def save(self) -> Path:
        """Returns the path. It has a number if the file was edited meanwhile, or is locked."""
        content = self._content()
        with suppress(FileExistsError, PermissionError):
            self._replace(content)
            return self.path
        path, _ = save(self.path.parent, self.path.name, [content], None)
        self._remember(path, content)
        return path

    @functools.cached_property
    def _number_formats(self) -> NumberFormats:
        return self._table.read_number_formats()

    def _content(self) -> bytes:
        if self._is_xlsx:
            return to_xlsx(self._table, self._new, self._number_formats)
        return to_csv(self._table, self._new)

    def _check_can_write(self, given: FilePath) -> None:
        try:
            is_ours = self._is_ours()
            tempfile.TemporaryFile(dir=next(filter(Path.exists, self.path.parents))).close()
        except OSError as error:
            cause = error.strerror
            raise bad_input(
                f"Cannot write {given}: {cause}.", f"无法写入 {given}：{cause}。"
            ) from None
        if not is_ours:
            raise bad_input(
                f"{given} exists, and it was edited or is not from this batch, so it is left as it "
                "is. Move it, or choose another name: the answers in the journal cost nothing.",
                f"{given} 已存在，且被修改过或不是本批处理写的，因此不会覆盖。"
                "请移走它，或换一个文件名：日志中已有的回答不会再次扣费。",
            )

    def _is_ours(self) -> bool:
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return True
        content_hash = hashlib.sha256(content).digest()
        if not content or content_hash == self._written:
            return True
        return bool(self._journal and self._journal.wrote_content(content_hash))

    def _replace(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Its name starts with a dot, so one that a crash leaves is never sent with a folder.
        draft = self.path.with_name(f".{self.path.name}.part")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):  # There may be no file yet, or no modes on this disk.
                shutil.copymode(self.path, draft)
            self._remember(self.path, content)  # First, in case we are killed in between.
            if not self._is_ours():
                raise FileExistsError(self.path)
            retry_while_locked(os.replace, draft, self.path)
            self._written = hashlib.sha256(content).digest()
        finally:
            with suppress(OSError):
                draft.unlink()

    def _remember(self, path: Path, content: bytes) -> None:
        if self._journal:
            with suppress(JournalError):  # The file is the only copy of the last answers, then.
                self._journal.record_output(path, hashlib.sha256(content).digest())
