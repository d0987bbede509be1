"""The history's tables, and the migration from the earlier format."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..i18n import say
from ..protocol.prompt import attached_names

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 2
BUSY_SECONDS = 10
"""How long to wait for another process's write, which normally takes milliseconds."""

# A message's key is a hash of it and of all before it. So the turns of a conversation share their
# earlier messages, and a long attachment is stored once. `conversation` is the rest of its JSON,
# and is null until the conversation has an answer.
FORMAT_1 = """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, prompt TEXT NOT NULL, text TEXT NOT NULL,
        credits REAL, session_id TEXT, error TEXT, files TEXT NOT NULL,
        last_message TEXT, conversation TEXT
    );
    CREATE INDEX runs_by_session ON runs (session_id, credits);
    CREATE INDEX runs_to_continue ON runs (id) WHERE conversation IS NOT NULL;
    CREATE TABLE messages (key TEXT PRIMARY KEY, previous TEXT, message TEXT NOT NULL)
"""
# `conversation_id` is shared by the turns of one conversation, and null for other runs.
ADDED_IN_FORMAT_2 = """
    ALTER TABLE runs ADD COLUMN attachments TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD COLUMN folder TEXT;
    ALTER TABLE runs ADD COLUMN conversation_id TEXT;
    CREATE INDEX runs_by_folder ON runs (folder) WHERE folder IS NOT NULL;
    CREATE INDEX runs_by_conversation ON runs (conversation_id) WHERE conversation_id IS NOT NULL
"""
MESSAGES_UP_TO = """
    WITH RECURSIVE chain (previous, message, age) AS (
        SELECT previous, message, 0 FROM messages WHERE key = ?
        UNION ALL
        SELECT messages.previous, messages.message, age + 1
        FROM messages JOIN chain ON messages.key = chain.previous
    )
    SELECT message FROM chain ORDER BY age DESC
"""


@contextmanager
def transaction(path: Path, create: bool = False) -> Iterator["Connection"]:
    """If there is no file, a reader sees an empty history. Any failure is an `OSError`."""
    import sqlite3  # Most programs that import the SDK keep no history.

    if create:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)  # SQLite's journal copies this mode.
    place = path if path.exists() else ":memory:"
    try:
        db = sqlite3.connect(place, timeout=BUSY_SECONDS, isolation_level="IMMEDIATE")
        with closing(db):
            if _version(db) > FORMAT_VERSION:
                raise sqlite3.Error(say("a newer release wrote it", "它由更新的版本写入"))
            if _version(db) < FORMAT_VERSION:
                _upgrade(db)
            db.create_function("file_names", 1, _file_names, deterministic=True)
            with db:
                yield db
    except sqlite3.Error as error:
        raise OSError(
            say(
                f"Cannot use the history in {path}: {error}.",
                f"无法使用历史记录 {path}：{error}。",
            )
        ) from None


def insert_run(db: "Connection", row: dict[str, Any]) -> None:
    places = ", ".join(f":{column}" for column in row)
    db.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES ({places})", row)


def store_messages(db: "Connection", messages: Iterable[str]) -> str | None:
    """Store those that are new, and return the last one's key."""
    key = None
    for text in messages:
        previous, key = key, hashlib.sha256(f"{key}{text}".encode()).hexdigest()
        db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", [key, previous, text])
    return key


def load_messages(db: "Connection", last_key: str) -> list[Any]:
    return [json.loads(text) for (text,) in db.execute(MESSAGES_UP_TO, [last_key])]


def _file_names(json_list: str) -> str:
    """Without the folders of a full path, which many runs share."""
    paths = json.loads(json_list)
    names = (os.path.basename(path) if os.path.isabs(path) else path for path in paths)
    return "\n".join(names).encode(errors="replace").decode()


def _version(db: "Connection") -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(db: "Connection") -> None:
    """All or nothing. Another process may get there first, so read the version under the lock."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if (version := _version(db)) < FORMAT_VERSION:
            for script in (FORMAT_1, ADDED_IN_FORMAT_2)[version:]:
                for statement in script.split(";"):  # `executescript` would release the lock.
                    db.execute(statement)
            _group_turns_of_format_1(db)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _group_turns_of_format_1(db: "Connection") -> None:
    """A turn follows the run whose last message comes just before its prompt."""
    conversation_ending_in: dict[str, str] = {}
    turns = db.execute("""
        SELECT runs.id, runs.error, answer.key, prompt.previous, prompt.message FROM runs
        JOIN messages answer ON answer.key = runs.last_message
        LEFT JOIN messages prompt ON prompt.key = answer.previous ORDER BY runs.id
    """)
    updates = []
    for run_id, error, last_key, key_before, prompt in turns:
        if error and last_key in conversation_ending_in:  # It failed, and added no message.
            names = []
        else:
            names = attached_names(json.loads(prompt or "{}").get("content") or "")
            conversation_ending_in[last_key] = conversation_ending_in.get(key_before, str(run_id))
        updates.append((conversation_ending_in[last_key], json.dumps(names), run_id))
    db.executemany("UPDATE runs SET conversation_id = ?, attachments = ? WHERE id = ?", updates)
