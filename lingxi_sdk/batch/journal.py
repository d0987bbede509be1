"""The journal: a SQLite file with one row for each prompt that has been sent.

The row is written, and synced to disk, just before the prompt is sent. Its outcome is filled in
afterwards. So a row with no outcome is a prompt that was in flight when the process died.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .. import errors
from ..disk import FilePath
from ..errors import BadRequestError, LingxiError, TransportError, UnknownError
from ..i18n import say
from ..result import Result
from ..run.request import Request

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"LXbj", "big")
LOCK_WAIT_SECONDS = 10
"""How long to wait for another batch, which may be about to end, to release the journal."""
LOCK_POLL_SECONDS = 0.1
CREATE = f"""
    CREATE TABLE runs (
        prompt BLOB NOT NULL, occurrence INTEGER NOT NULL, session_id TEXT NOT NULL,
        result BLOB, error_class TEXT, error_details TEXT,
        UNIQUE (prompt, occurrence)
    );
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
"""

Outcome = Result | LingxiError


class Key(NamedTuple):
    prompt: bytes
    """A hash of all that decides the answer."""
    occurrence: int
    """Which of several identical prompts it is, from 1."""


class JournalError(BadRequestError):
    """The journal cannot be read or written."""


class Journal:
    """Locked while open, so that two batches cannot both send a prompt. For use by any thread."""

    def __init__(self, path: FilePath) -> None:
        self._path = Path(os.path.expanduser(path)).resolve()
        self._lock = threading.Lock()

    def __enter__(self) -> "Journal":
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)  # The answers may be private.
            self._db = self._connect_when_free()
        except (OSError, sqlite3.Error) as error:
            raise self._error(str(error)) from None
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._db.close()

    def next_key(self, request: Request) -> Key:
        # Not `request.text`: it has our own notes, whose wording may change in a later release.
        schema = request.schema and request.schema.json_schema
        identity = request.system, request.messages, request.model, request.reasoning_effort, schema
        prompt = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).digest()
        self._execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (prompt) DO UPDATE SET n = n + 1", prompt
        )
        return Key(prompt, self._execute("SELECT n FROM seen WHERE prompt = ?", prompt)[0])

    def find(self, key: Key, request: Request) -> Outcome | None:
        """What an earlier batch got for this prompt, or None if it was never sent."""
        row = self._execute(
            "SELECT session_id, result, error_class, error_details FROM runs "
            "WHERE prompt = ? AND occurrence = ?",
            *key,
        )
        if row is None:
            return None
        session_id, result, error_class, details = row
        if result is None:
            return _in_flight(session_id)
        if error_class is None:
            return Result.from_json(result, request.schema)
        return _restore_error(error_class, json.loads(details), Result.from_json(result))

    def record_sending(self, key: Key, session_id: str) -> None:
        statement = "REPLACE INTO runs (prompt, occurrence, session_id) VALUES (?, ?, ?)"
        self._execute(statement, *key, session_id)
        # This row must survive a power cut. SQLite could sync it, but only while we hold the
        # lock, so every worker would wait for the disk in turn.
        try:
            with open(f"{self._path}-wal", "r+b", buffering=0) as write_ahead_log:
                os.fsync(write_ahead_log.fileno())
        except OSError as error:
            self._execute("DELETE FROM runs WHERE prompt = ? AND occurrence = ?", *key)
            raise self._error(str(error)) from None

    def record_outcome(self, key: Key, outcome: Outcome) -> None:
        result, error_class, details = outcome, None, None
        if isinstance(outcome, LingxiError):
            if outcome.partial is None:
                return  # It was never sent, so it has no row.
            result, error_class = outcome.partial, type(outcome).__name__
            details = json.dumps([str(outcome), getattr(outcome, "question", None)])
        assert isinstance(result, Result)
        self._execute(
            "UPDATE runs SET result = ?, error_class = ?, error_details = ? "
            "WHERE prompt = ? AND occurrence = ?",
            result.to_json().encode(errors="surrogatepass"),
            error_class,
            details,
            *key,
        )

    def _execute(self, statement: str, *values: object) -> Any:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise self._error(str(error)) from None

    def _connect_when_free(self) -> sqlite3.Connection:
        # Not SQLite's own timeout: Ctrl-C cannot interrupt it, and two processes that start
        # together would each keep a read lock while they wait for the other.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            db = sqlite3.connect(
                self._path, timeout=0, isolation_level=None, check_same_thread=False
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
            db.executescript(f"BEGIN; {CREATE} COMMIT;")
        elif application != APPLICATION_ID:
            raise self._error(say("it is another kind of database", "它是另一种数据库"))
        elif version > FORMAT_VERSION:
            raise self._error(say("a newer release wrote it", "它由更新的版本写入"))
        # Occurrences are counted in a temporary table, so memory does not grow with the batch.
        db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TEMP TABLE seen (prompt BLOB PRIMARY KEY, n INTEGER) WITHOUT ROWID;
        """)

    def _error(self, cause: str) -> JournalError:
        return JournalError(
            say(
                f"Cannot use {self._path} as the batch's journal: {cause}.",
                f"无法把 {self._path} 用作批处理日志：{cause}。",
            )
        )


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
