"""The panel: a WSGI app that shows running guards and edits their settings."""

import os
import re
import secrets
import threading
from collections.abc import Callable, Iterable
from typing import Any

from stallguard.panel.board import Board
from stallguard.panel.inbox import Inbox
from stallguard.panel.routes import create_app

__all__ = ["Panel"]


class Panel:
    """Mount it in any WSGI server; the page is at `path` below the mount point.

    It receives reports from `start()`, or else from its first request, until `close()`. `hosts`
    are the names, besides the loopback ones, by which a browser may ask for it.
    """

    def __init__(self, *, token: str | None = None, hosts: Iterable[str] = ()) -> None:
        token = secrets.token_urlsafe(18) if token is None else token
        if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
            raise ValueError("token must be 16 or more letters, digits, hyphens or underscores")
        self.path = f"/{token}/"
        self._board = Board()
        self._app = create_app(self._board, token, [hosts] if isinstance(hosts, str) else hosts)
        self._lock = threading.Lock()
        self._inbox: Inbox | None = None
        self._started_in: int | None = None  # A forked worker has no thread, so it starts its own.

    def start(self) -> None:
        with self._lock:
            if self._started_in != os.getpid():
                inbox = Inbox(self._board)
                inbox.open()
                self._inbox, self._started_in = inbox, os.getpid()

    def close(self) -> None:
        with self._lock:
            if self._inbox and self._started_in == os.getpid():
                self._inbox.close()
            self._inbox = None

    def __enter__(self) -> "Panel":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        self.start()
        return self._app(environ, respond)
