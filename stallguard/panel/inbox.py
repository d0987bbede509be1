"""Receives what `stallguard.panel_client` sends: a loopback socket, its address file, a thread."""

import contextlib
import json
import secrets
import socket
import threading
import time

import msgspec

from stallguard import panel_client
from stallguard.events import Event, Running
from stallguard.panel.board import Board

# Room for a few hundred guards that all report at the same moment.
BUFFER = 1 << 21
# Seconds between two checks of whether the panel is closing.
POLL = 0.25
# Seconds between two touches of the address file: several may be late before it looks stale.
TOUCH_EVERY = panel_client.STALE / 5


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
            listener.settimeout(POLL)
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
        """Touch the address file. Write it again if a guard removed it while the machine slept."""
        self._due = time.monotonic() + TOUCH_EVERY
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._file.touch(0o600)
        if not self._file.stat().st_size:
            address = panel_client.Address(listener.getsockname()[1], self._key)
            self._file.write_text(json.dumps(address._asdict()))

    def _listen(self, listener: socket.socket) -> None:
        while not self._closing.is_set():
            if time.monotonic() >= self._due:
                with contextlib.suppress(OSError):  # A full disk, perhaps. Try again later.
                    self._publish(listener)
            # Any local program can send here: anything but a valid report is dropped.
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
                self._take(listener.recv(panel_client.MAX_DATAGRAM))

    def _take(self, datagram: bytes) -> None:
        key, kind, report = json.loads(datagram)
        if not secrets.compare_digest(key, self._key):
            return
        match kind:
            case "running":
                self._board.running(msgspec.convert(report, Running))
            case "finished":
                self._board.finished(report)
            case "event":
                self._board.event(msgspec.convert(report, Event))
