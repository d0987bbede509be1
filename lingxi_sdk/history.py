"""Past runs, in a SQLite file that only its owner can read."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .accounts.cookies import SHORTEST_REAL_COOKIE, parse_cookies
from .accounts.credentials import config_path, stored_login
from .client import Lingxi
from .conversation import Conversation
from .disk import FilePath
from .errors import LingxiError, bad_input
from .i18n import say
from .options import Options, Unpack
from .result import Result

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 1
BUSY_SECONDS = 10
"""How long to wait for another process's write, which normally takes milliseconds."""
ANY_COOKIE = r"V02S[A-Za-z0-9_=+/%-]{8,}"

# A message's key is a hash of it and of all before it. So the turns of a conversation share their
# earlier messages, and a long attachment is stored once. `conversation` is the rest of its JSON.
CREATE_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS runs (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, prompt TEXT NOT NULL, text TEXT NOT NULL,
        credits REAL, session_id TEXT, error TEXT, files TEXT NOT NULL,
        last_message TEXT, conversation TEXT
    );
    CREATE INDEX IF NOT EXISTS runs_by_session ON runs (session_id, credits);
    CREATE INDEX IF NOT EXISTS runs_to_continue ON runs (id) WHERE conversation IS NOT NULL;
    CREATE TABLE IF NOT EXISTS messages (
        key TEXT PRIMARY KEY, previous TEXT, message TEXT NOT NULL
    );
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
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


class PastRun(NamedTuple):
    id: int
    time: str
    """When it ended, as local time with its offset: 2027-01-02T15:04:05+08:00."""
    prompt: str
    text: str
    credits: float | None
    session_id: str | None
    """None if the prompt was never sent."""
    error: str | None
    files: list[str]


class History:
    """The command line's history, or another at `path`. Threads and processes may share one.

    A file that cannot be read or written raises `OSError`.
    """

    def __init__(self, path: FilePath | None = None) -> None:
        self.path = Path(os.path.expanduser(path or config_path("history.db"))).absolute()

    def record(
        self, prompt: str, outcome: Result | LingxiError, conversation: Conversation | None = None
    ) -> None:
        """Store a run. If its `conversation` is given, `resume` can continue it later."""
        clean = _cleaner()
        row = _row(prompt, outcome, clean)
        with self._open(create=True) as db:
            if conversation and any(m["role"] == "assistant" for m in conversation.messages):
                saved = json.loads(conversation.to_json())
                row["last_message"] = _store_messages(db, saved.pop("messages"), clean)
                row["conversation"] = json.dumps(saved)
            _insert(db, row)

    def record_batch(self, runs: Iterable[tuple[str, Result | LingxiError]]) -> None:
        """Store prompts with their outcomes, in one write.

        It skips those that were never sent, and those that a rerun only read from its journal.
        """
        clean = _cleaner()
        rows = [_row(prompt, outcome, clean) for prompt, outcome in runs]
        is_known = "SELECT 1 FROM runs WHERE session_id = :session_id AND prompt = :prompt"
        with self._open(create=True) as db:
            for row in rows:
                if row["session_id"] and not db.execute(is_known, row).fetchone():
                    _insert(db, row)

    def runs(self, search: str = "", limit: int | None = None) -> list[PastRun]:
        """The last `limit` runs whose prompt or answer has each word of `search`, oldest first."""
        return self._select(*_matching(search), limit)[::-1]

    def totals(self, search: str = "") -> tuple[int, float]:
        """How many runs match `search`, and the credits that they cost."""
        condition, values = _matching(search)
        with self._open() as db:
            query = f"SELECT count(*), total(credits) FROM runs WHERE {condition}"
            count, credits = db.execute(query, values).fetchone()
        return count, credits

    def last_session_id(self) -> str | None:
        """Of the last run that was sent, for `pull`."""
        sent = self._select("session_id IS NOT NULL", [], limit=1)
        return sent[0].session_id if sent else None

    def resume(self, lingxi: Lingxi, **options: Unpack[Options]) -> Conversation:
        """The last conversation that has an answer. `options` override its saved ones."""
        with self._open() as db:
            last = db.execute(
                "SELECT last_message, conversation FROM runs WHERE conversation IS NOT NULL "
                "ORDER BY id DESC LIMIT 1"
            ).fetchone()
            if last is None:
                raise bad_input("There is no earlier run to continue.", "没有可以继续的历史记录。")
            last_message, rest = last
            messages = [json.loads(text) for (text,) in db.execute(MESSAGES_UP_TO, [last_message])]
        document = json.dumps(json.loads(rest) | {"messages": messages})
        return Conversation.from_json(document, lingxi, **options)

    def clear(self) -> None:
        """Delete the file. This also works if it is damaged."""
        for name in (self.path.name, f"{self.path.name}-journal"):
            self.path.with_name(name).unlink(missing_ok=True)

    def _select(self, condition: str, values: list[str], limit: int | None = None) -> list[PastRun]:
        """Newest first."""
        query = f"SELECT {', '.join(PastRun._fields)} FROM runs WHERE {condition} ORDER BY id DESC"
        with self._open() as db:
            rows = db.execute(f"{query} LIMIT ?", [*values, -1 if limit is None else limit])
            return [PastRun._make([*fields, json.loads(files)]) for *fields, files in rows]

    @contextmanager
    def _open(self, create: bool = False) -> Iterator["Connection"]:
        """One transaction. If there is no file, a reader sees an empty history."""
        import sqlite3  # Most programs that import the SDK keep no history.

        if create:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)  # SQLite's journal copies this mode.
        place = self.path if self.path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(place, BUSY_SECONDS, isolation_level="IMMEDIATE")) as db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise sqlite3.Error(say("a newer release wrote it", "它由更新的版本写入"))
                if not version:
                    db.executescript(CREATE_TABLES)
                with db:
                    yield db
        except sqlite3.Error as error:
            raise OSError(
                say(
                    f"Cannot use the history in {self.path}: {error}.",
                    f"无法使用历史记录 {self.path}：{error}。",
                )
            ) from None


def _row(prompt: str, outcome: Result | LingxiError, clean: Callable[[str], str]) -> dict[str, Any]:
    result = (outcome.partial if isinstance(outcome, LingxiError) else outcome) or Result("")
    return {
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        "prompt": clean(prompt),
        "text": clean(result.text),
        "credits": result.credits,
        "session_id": result.session_id or None,
        "error": clean(str(outcome)) if isinstance(outcome, LingxiError) else None,
        "files": json.dumps([str(file.path) for file in result.files]),
    }


def _insert(db: "Connection", row: dict[str, Any]) -> None:
    places = ", ".join(f":{column}" for column in row)
    db.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES ({places})", row)


def _store_messages(
    db: "Connection", messages: list[Any], clean: Callable[[str], str]
) -> str | None:
    """Store those that are new, and return the last one's key."""
    key = None
    for message in messages:
        text = clean(json.dumps(message, ensure_ascii=False))
        previous, key = key, hashlib.sha256(f"{key}{text}".encode()).hexdigest()
        db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", [key, previous, text])
    return key


def _matching(search: str) -> tuple[str, list[str]]:
    """A SQL condition and its values. LIKE also finds Chinese words, which have no spaces."""
    words = _encodable(search).split()
    patterns = ["%" + re.sub(r"[\\%_]", r"\\\g<0>", word) + "%" for word in words]
    conditions = [
        f"(prompt LIKE ?{number} ESCAPE '\\' OR text LIKE ?{number} ESCAPE '\\')"
        for number in range(1, len(words) + 1)
    ]
    return " AND ".join(conditions) or "1", patterns


def _cleaner() -> Callable[[str], str]:
    """A function that hides cookies, since a prompt or an attachment may hold one."""
    cookies: list[str] = []
    for source in (lambda: os.environ.get("LINGXI_WPS_SID", ""), stored_login):
        with suppress(LingxiError):
            cookies += [cookie.value for cookie in parse_cookies(source())]
    known = [re.escape(value) for value in cookies if len(value) >= SHORTEST_REAL_COOKIE]
    pattern = re.compile("|".join([*known, ANY_COOKIE]))
    return lambda text: _encodable(pattern.sub("***", text))


def _encodable(text: str) -> str:
    """SQLite refuses a lone surrogate, which an argument in a wrong encoding can hold."""
    return text.encode(errors="replace").decode()
