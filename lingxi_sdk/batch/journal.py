"""The journal: a SQLite file with one row for each prompt, or row of a table, that has been sent.

The row is written, and synced to disk, just before the prompt is sent. Its outcome is filled in
afterwards. So a row with no outcome is a prompt that was in flight when the process died.

A transaction is always open, and only a write commits it. So a batch that is only counted, or is
refused, leaves the file as it was, also in an older format.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import errors
from ..disk import FilePath
from ..errors import LingxiError, SchemaMismatchError, TransportError, UnknownError
from ..i18n import say
from ..result import Result
from ..schema import Schema
from .inputs import full_path
from .job import JournalError, Key, Outcome

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"LXbj", "big")
LOCK_WAIT_SECONDS = 10
"""How long to wait for another batch, which may be about to end, to release the journal."""
LOCK_POLL_SECONDS = 0.1
FORMAT_1 = f"""
    CREATE TABLE runs (
        prompt BLOB NOT NULL, occurrence INTEGER NOT NULL, session_id TEXT NOT NULL,
        result BLOB, error_class TEXT, error_details TEXT,
        UNIQUE (prompt, occurrence)
    );
    PRAGMA application_id = {APPLICATION_ID};
"""
UPGRADE_TO_2 = """
    CREATE TABLE attachments (hash TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE outputs (path BLOB NOT NULL, hash BLOB NOT NULL, UNIQUE (hash, path));
    CREATE TABLE old_prompts (prompt BLOB PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO old_prompts SELECT DISTINCT prompt FROM runs;
    PRAGMA user_version = 2;
"""
BY_KEY = "WHERE prompt = ? AND occurrence = ?"


class Journal:
    """Locked while open, so that two batches cannot both send a prompt. For use by any thread."""

    def __init__(self, path: FilePath) -> None:
        self.path = full_path(path)
        self.old_prompts = 0
        """How many prompts still have their hash of format 1."""
        self._lock = threading.Lock()

    def __enter__(self) -> "Journal":
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)  # The answers may be private.
            self._db = self._connect_when_free()
        except (OSError, sqlite3.Error) as error:
            raise self._error(str(error)) from None
        [self.old_prompts] = self._query("SELECT count(*) FROM old_prompts")
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._db.close()

    def size(self) -> int:
        return int(self._query("SELECT count(*) FROM runs")[0])

    def attachments_id(self, first_hash: str, second_hash: str) -> str:
        """The id that either hash has had. From now on, both have it."""
        hashes = first_hash, second_hash
        [known] = self._query("SELECT min(id) FROM attachments WHERE hash IN (?, ?)", *hashes)
        for one in hashes:
            self._query("INSERT OR IGNORE INTO attachments VALUES (?, ?)", one, known or first_hash)
        return str(known or first_hash)

    def rename_old(self, old: bytes, new: bytes) -> None:
        """If a prompt has the hash `old` of format 1, give it the current one."""
        if self._query("SELECT 1 FROM old_prompts WHERE prompt = ?", old):
            self._query("UPDATE OR IGNORE runs SET prompt = ? WHERE prompt = ?", new, old)
            self._query("DELETE FROM old_prompts WHERE prompt = ?", old)
            self.old_prompts -= 1

    def next_key(self, prompt: bytes) -> Key:
        """The key of this prompt's next occurrence in the batch."""
        self._query(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (prompt) DO UPDATE SET n = n + 1", prompt
        )
        return Key(prompt, self._query("SELECT n FROM seen WHERE prompt = ?", prompt)[0])

    def best_key(self, prompt: bytes) -> Key | None:
        """The first occurrence that was answered, or else the first that was sent."""
        row = self._query(
            "SELECT occurrence FROM runs WHERE prompt = ? "
            "ORDER BY result IS NULL OR error_class IS NOT NULL, occurrence",
            prompt,
        )
        return Key(prompt, row[0]) if row else None

    def has(self, key: Key) -> bool:
        return bool(self._query(f"SELECT 1 FROM runs {BY_KEY}", *key))

    def find(self, key: Key, schema: Schema | None) -> Outcome | None:
        """What an earlier batch got for this prompt, or None if it was never sent."""
        row = self._query(
            f"SELECT session_id, result, error_class, error_details FROM runs {BY_KEY}", *key
        )
        if row is None:
            return None
        session_id, stored, error_class, details = row
        if stored is None:
            return _in_flight(session_id)
        # An answer that did not fit is parsed again, since a later release may be able to read it.
        if error_class is None or (schema and error_class == SchemaMismatchError.__name__):
            try:
                return Result.from_json(stored, schema)
            except SchemaMismatchError as error:
                if error_class is None:
                    return error.with_traceback(None)
        return _restore_error(error_class, json.loads(details), Result.from_json(stored))

    def record_sending(self, keys: Sequence[Key], session_id: str) -> None:
        statement = "REPLACE INTO runs (prompt, occurrence, session_id) VALUES (?, ?, ?)"
        self._write(statement, [(*key, session_id) for key in keys])
        # These rows must survive a power cut. SQLite could sync them, but only while we hold the
        # lock, so every worker would wait for the disk in turn.
        try:
            with open(f"{self.path}-wal", "r+b", buffering=0) as write_ahead_log:
                os.fsync(write_ahead_log.fileno())
        except OSError as error:
            self._write(f"DELETE FROM runs {BY_KEY}", keys)
            raise self._error(str(error)) from None

    def record_outcomes(self, keys: Sequence[Key], outcomes: Sequence[Outcome]) -> None:
        self._write(
            f"UPDATE runs SET result = ?, error_class = ?, error_details = ? {BY_KEY}",
            [(*_columns(outcome), *key) for key, outcome in zip(keys, outcomes, strict=True)],
        )

    def record_output(self, path: Path, content_hash: bytes) -> None:
        row = os.fsencode(path), content_hash
        self._write("INSERT OR IGNORE INTO outputs VALUES (?, ?)", [row])

    def wrote_content(self, content_hash: bytes) -> bool:
        return bool(self._query("SELECT 1 FROM outputs WHERE hash = ?", content_hash))

    def wrote_path(self, path: Path) -> bool:
        return bool(self._query("SELECT 1 FROM outputs WHERE path = ?", os.fsencode(path)))

    def commit(self) -> None:
        with self._writing():
            pass

    def _query(self, statement: str, *values: object) -> Any:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise self._error(str(error)) from None

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._writing():
            self._db.executemany(statement, rows)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Commit at the end, or roll back after an error."""
        try:
            with self._lock:
                try:
                    with self._db:
                        yield
                finally:
                    self._db.execute("BEGIN")
        except sqlite3.Error as error:
            raise self._error(str(error)) from None

    def _connect_when_free(self) -> sqlite3.Connection:
        # Not SQLite's own timeout: Ctrl-C cannot interrupt it, and two processes that start
        # together would each keep a read lock while they wait for the other.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            db = sqlite3.connect(
                self.path, timeout=0, isolation_level=None, check_same_thread=False
            )
            try:
                self._set_up(db)
            except BaseException as error:
                db.close()
                if not isinstance(error, sqlite3.OperationalError) or "locked" not in str(error):
                    raise
            else:
                return db
            if time.monotonic() > deadline:
                raise self._error(say("another batch is using it", "另一个批处理正在使用它"))
            time.sleep(LOCK_POLL_SECONDS)

    def _set_up(self, db: sqlite3.Connection) -> None:
        # In this mode SQLite keeps its lock until the connection closes or the process dies.
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            db.executescript(f"BEGIN; {FORMAT_1} {UPGRADE_TO_2} COMMIT;")
        elif application != APPLICATION_ID:
            raise self._error(say("it is another kind of database", "它是另一种数据库"))
        elif version > FORMAT_VERSION:
            raise self._error(say("a newer release wrote it", "它由更新的版本写入"))
        # Occurrences are counted in a temporary table, so memory does not grow with the batch.
        db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TEMP TABLE seen (prompt BLOB PRIMARY KEY, n INTEGER) WITHOUT ROWID;
            BEGIN;
            {UPGRADE_TO_2 if version == 1 else ""}
        """)

    def _error(self, cause: str) -> JournalError:
        return JournalError(
            say(
                f"Cannot use {self.path} as the batch's journal: {cause}.",
                f"无法把 {self.path} 用作批处理日志：{cause}。",
            )
        )


def _columns(outcome: Outcome) -> tuple[bytes, str | None, str | None]:
    result, error_class, details = outcome, None, None
    if isinstance(outcome, LingxiError):
        assert outcome.partial, "a prompt that was never sent has no row"
        result, error_class = outcome.partial, type(outcome).__name__
        details = json.dumps([str(outcome), getattr(outcome, "question", None)])
    assert isinstance(result, Result)
    return result.to_json().encode(errors="surrogatepass"), error_class, details


def _in_flight(session_id: str) -> LingxiError:
    error = TransportError(
        say(
            f"This prompt was in flight when an earlier batch died (session {session_id}). It may "
            "have been charged, so it is not sent again unless you set resend_failed.",
            f"上次批处理中断时，这条提示词正在运行（会话 {session_id}）。它可能已经扣费，"
            "因此不会重发；如需重发，请设置 resend_failed。",
        )
    )
    error.partial = Result(session_id)
    return error


def _restore_error(class_name: str, details: list[Any], partial: Result) -> LingxiError:
    message, question = details
    error: LingxiError = getattr(errors, class_name, UnknownError)(message)
    error.partial = partial
    if isinstance(error, errors.QuestionError):
        error.question = question
    return error
