"""Recording runs, finding them again, and continuing their conversations."""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..accounts.cookies import SHORTEST_REAL_COOKIE, parse_cookies
from ..accounts.credentials import config_path, stored_login
from ..client import Lingxi
from ..conversation import Conversation
from ..disk import FilePath
from ..errors import BadRequestError, LingxiError, bad_input
from ..options import Options, Unpack
from ..result import Result
from .database import insert_run, load_messages, store_messages, transaction

ANY_COOKIE = r"V02S[A-Za-z0-9_=+/%-]{8,}"
THIS_FOLDER = re.compile(r"(?<!\S)\.[/\\](?=\S)")
"""A shell that completes a file's name puts this before it."""
HAS_WORD = """(
    prompt LIKE :{0} ESCAPE '\\' OR text LIKE :{0} ESCAPE '\\'
    OR (files != '[]' AND file_names(files) LIKE :{0} ESCAPE '\\')
    OR (attachments != '[]' AND file_names(attachments) LIKE :{0} ESCAPE '\\')
)"""
"""LIKE also finds Chinese words, which have no spaces between them."""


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
    """The paths of the files that it made."""
    attachments: list[str]
    folder: str | None
    """Where its conversation began, or its batch ran. None for other runs, and those of 0.2.0."""


class History:
    """The command line's history, or another at `path`. Threads and processes may share one.

    A file that cannot be read or written raises `OSError`.
    """

    def __init__(self, path: FilePath | None = None) -> None:
        self.path = Path(os.path.expanduser(path or config_path("history.db"))).absolute()
        self._is_shared = not path
        self._off_marker = self.path.with_suffix(".off")

    def is_on(self) -> bool:
        """Whether the user wants runs recorded. `record` does not check this."""
        variable = os.environ.get("LINGXI_HISTORY", "").strip().lower()
        return variable not in ("0", "off", "no", "false") and not self._off_marker.exists()

    def turn_on(self) -> None:
        self._off_marker.unlink(missing_ok=True)

    def turn_off(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._off_marker.touch(mode=0o600)

    def record(
        self,
        prompt: str,
        outcome: Result | LingxiError,
        conversation: Conversation | None = None,
        attachments: Iterable[str] = (),
    ) -> None:
        """Store a run and its attachments' names. With its `conversation`, it can be resumed."""
        clean = _cleaner()
        row = _row(prompt, outcome, attachments, clean)
        with transaction(self.path, create=True) as db:
            if conversation:
                began_in = "SELECT max(folder) FROM runs WHERE conversation_id = ?"
                (folder,) = db.execute(began_in, [conversation.id]).fetchone()
                row |= {"conversation_id": conversation.id, "folder": folder or _this_folder()}
            if conversation and conversation.has_answer:
                saved = json.loads(conversation.to_json())
                texts = (json.dumps(one, ensure_ascii=False) for one in saved.pop("messages"))
                row["last_message"] = store_messages(db, map(clean, texts))
                row["conversation"] = json.dumps(saved)
            insert_run(db, row)

    def record_batch(
        self, runs: Iterable[tuple[str, Result | LingxiError]], attachments: Iterable[str] = ()
    ) -> None:
        """Store prompts with their outcomes, in one write.

        It skips those that were never sent, and those that a rerun only read from its journal.
        """
        clean, names, folder = _cleaner(), list(attachments), {"folder": _this_folder()}
        rows = [_row(prompt, outcome, names, clean) | folder for prompt, outcome in runs]
        is_known = "SELECT 1 FROM runs WHERE session_id = :session_id AND prompt = :prompt"
        with transaction(self.path, create=True) as db:
            for row in rows:
                if row["session_id"] and not db.execute(is_known, row).fetchone():
                    insert_run(db, row)

    def runs(
        self, search: str = "", limit: int | None = None, *, since: datetime | None = None
    ) -> list[PastRun]:
        """The last `limit` runs that match, oldest first.

        Each word of `search` must be in the prompt, the answer or the name of a file.
        """
        return self._select(*_matching(search, since), limit)[::-1]

    def totals(self, search: str = "", *, since: datetime | None = None) -> tuple[int, float]:
        """How many runs match, and the credits that they cost."""
        condition, values = _matching(search, since)
        with transaction(self.path) as db:
            query = f"SELECT count(*), total(credits) FROM runs WHERE {condition}"
            count, credits = db.execute(query, values).fetchone()
        return count, credits

    def turns(self, limit: int | None = None, *, here: bool = False) -> list[PastRun]:
        """Like `runs`, for those in a conversation. With `here`, in one begun in this folder."""
        condition = "conversation_id IS NOT NULL" + (" AND folder = :folder" if here else "")
        return self._select(condition, {"folder": _this_folder()}, limit)[::-1]

    def last_session_id(self) -> str | None:
        """For `pull`: of the last run sent from this folder or, if there is none, from anywhere."""
        was_sent = "session_id IS NOT NULL"
        here = self._select(f"{was_sent} AND folder = :folder", {"folder": _this_folder()}, limit=1)
        sent = here or self._select(was_sent, {}, limit=1)
        return sent[0].session_id if sent else None

    def resume(
        self, lingxi: Lingxi, cid: int | None = None, **options: Unpack[Options]
    ) -> Conversation:
        """The conversation of the run whose id is `cid`, with all its turns so far.

        By default, the last one that has an answer. All projects share the command line's history,
        so there it must not belong to another folder. `options` override its saved ones.
        """
        with transaction(self.path) as db:
            # As text, because SQLite raises for a number over 64 bits.
            run = db.execute("SELECT conversation_id FROM runs WHERE id = ?", [str(cid)]).fetchone()
            if cid is not None:
                condition, values = "conversation_id = ?", [run and run[0]]
            elif self._is_shared:
                condition, values = "(folder IS NULL OR folder = ?)", [_this_folder()]
            else:
                condition, values = "1", []
            last = db.execute(
                "SELECT conversation_id, last_message, conversation FROM runs "
                f"WHERE conversation IS NOT NULL AND {condition} ORDER BY id DESC LIMIT 1",
                values,
            ).fetchone()
            if last is None:
                raise _cannot_resume(cid, run)
            conversation_id, last_message, rest = last
            stored = {"id": conversation_id, "messages": load_messages(db, last_message)}
        return Conversation.from_json(json.dumps(json.loads(rest) | stored), lingxi, **options)

    def clear(self) -> None:
        """Delete the file. This also works if it is damaged."""
        for name in (self.path.name, f"{self.path.name}-journal"):
            self.path.with_name(name).unlink(missing_ok=True)

    def _select(self, condition: str, values: dict[str, Any], limit: int | None) -> list[PastRun]:
        """Newest first."""
        query = f"SELECT {', '.join(PastRun._fields)} FROM runs WHERE {condition} ORDER BY id DESC"
        with transaction(self.path) as db:
            values = values | {"limit": -1 if limit is None else limit}
            rows = db.execute(f"{query} LIMIT :limit", values)
            return [
                PastRun._make([*fields, json.loads(files), json.loads(attachments), folder])
                for *fields, files, attachments, folder in rows
            ]


def _cannot_resume(cid: int | None, run: tuple[str | None] | None) -> BadRequestError:
    if cid is None:
        return bad_input("There is no earlier run to continue.", "没有可以继续的历史记录。")
    if run is None:
        return bad_input(f"The history has no run {cid}.", f"历史记录中没有第 {cid} 次运行。")
    if run[0] is None:
        return bad_input(
            f"Run {cid} is not part of a conversation, so it cannot be continued.",
            f"第 {cid} 次运行不属于任何对话，无法继续。",
        )
    return bad_input(
        f"Run {cid} began a conversation, but it failed or was cut off, so there is no answer to "
        "continue from. Ask again, or pick another run from `lingxi logs` with --cid.",
        f"第 {cid} 次运行是对话的第一轮，但它失败或被中断了，没有可以接续的回答。"
        "请重新提问，或从 `lingxi logs` 中选一次运行，用 --cid 继续。",
    )


def _this_folder() -> str | None:
    """The same however the user reached it. None if it has been deleted."""
    try:
        return _encodable(os.path.realpath(os.getcwd()))
    except FileNotFoundError:
        return None


def _row(
    prompt: str,
    outcome: Result | LingxiError,
    attachments: Iterable[str],
    clean: Callable[[str], str],
) -> dict[str, Any]:
    result = (outcome.partial if isinstance(outcome, LingxiError) else outcome) or Result("")
    return {
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        "prompt": clean(prompt),
        "text": clean(result.text),
        "credits": result.credits,
        "session_id": result.session_id or None,
        "error": clean(str(outcome)) if isinstance(outcome, LingxiError) else None,
        "files": json.dumps([str(file.path) for file in result.files]),
        "attachments": json.dumps([clean(name) for name in attachments]),
    }


def _matching(search: str, since: datetime | None) -> tuple[str, dict[str, Any]]:
    """A SQL condition and its values."""
    typed = THIS_FOLDER.sub("", _encodable(search)).split()
    words = (re.sub(r"[\\%_]", r"\\\g<0>", word) for word in typed)
    values = {f"word{number}": f"%{word}%" for number, word in enumerate(words)}
    conditions = [HAS_WORD.format(name) for name in values]
    if since:
        conditions.append("julianday(time) >= julianday(:since)")
        values["since"] = since.astimezone().isoformat(timespec="seconds")
    return " AND ".join(conditions) or "1", values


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
