"""The far end of `stallguard.panel_client`: a loopback socket, its published address and its thread."""

import contextlib
import json
import secrets
import socket
import threading
import time

from stallguard import panel_client
from stallguard.panel.board import Board
from stallguard.results import Event, Running

# Room for a few hundred guards that all report at the same moment.
BUFFER = 1 << 21


class Inbox:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._key = secrets.token_hex(16)
        self._file = panel_client.folder() / f"{secrets.token_hex(4)}.json"
        self._due = 0.0
        self._closing = threading.Event()
        self._undo = contextlib.ExitStack()

    def open(self) -> None:
        with contextlib.ExitStack() as undo:
            listener = undo.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER)
            listener.settimeout(0.25)
            listener.bind(("127.0.0.1", 0))
            self._publish(listener)
            undo.callback(self._file.unlink, missing_ok=True)

            thread = threading.Thread(
                target=self._listen, args=(listener,), name="stallguard-panel", daemon=True
            )
            thread.start()
            undo.callback(thread.join)
            undo.callback(self._closing.set)
            self._undo = undo.pop_all()

    def close(self) -> None:
        self._undo.close()

    def _publish(self, listener: socket.socket) -> None:
        """Freshen the address, or write it anew if a guard cleared it away during a sleep."""
        self._due = time.monotonic() + panel_client.STALE / 5
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._file.touch(0o600)
        if not self._file.stat().st_size:
            address = panel_client.Address(listener.getsockname()[1], self._key)
            self._file.write_text(json.dumps(address._asdict()))

    def _listen(self, listener: socket.socket) -> None:
        while not self._closing.is_set():
            if time.monotonic() >= self._due:
                with contextlib.suppress(OSError):  # A full disk, say. The next turn tries again.
                    self._publish(listener)
            # Any local program can send here: what is no report is dropped.
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
                self._take(listener.recv(panel_client.MAX_DATAGRAM))

    def _take(self, datagram: bytes) -> None:
        key, kind, fields = json.loads(datagram)
        if not secrets.compare_digest(key, self._key):
            return
        match kind:
            case "running":
                self._board.running(Running(**fields))
            case "finished":
                self._board.finished(fields["id"])
            case "event":
                self._board.event(Event(**fields))
