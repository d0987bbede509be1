"""The server's side of one WebSocket: take the prompt, then play a script."""

import json
import socket
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from wsproto import WSConnection, events
from wsproto.connection import ConnectionType
from wsproto.frame_protocol import FrameProtocol

from .script import Close, Cut, Pause, Ping, Step

LINGER_SECONDS = 5


class Player:
    def __init__(
        self,
        sock: socket.socket,
        path: str,
        headers: Iterable[tuple[str, str]],
        close_codes: list[int],
    ) -> None:
        self._close_codes = close_codes
        self._sock = sock
        self._closing = False
        self._connection = WSConnection(ConnectionType.SERVER)
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        self._connection.initiate_upgrade_connection(raw, path)
        sock.sendall(self._connection.send(events.AcceptConnection()))

    def receive(self) -> Any:
        """The client's first message."""
        pieces = []
        for event in self._events(None):
            if isinstance(event, events.TextMessage):
                pieces.append(event.data)
                if event.message_finished:
                    break
        return json.loads("".join(pieces))

    def play(self, steps: Iterable[Step]) -> None:
        """Frames with no pause between them are sent in one write."""
        burst, steps = bytearray(), iter(steps)
        for step in steps:
            if isinstance(step, Pause | Cut):
                if isinstance(step, Cut) and step.inside:
                    burst += encode(next(steps))[: step.inside]
                self._sock.sendall(burst)
                burst.clear()
                if isinstance(step, Cut):
                    return self._cut(step.reset)
                self._wait(step.seconds)
            else:
                burst += encode(step)
                if isinstance(step, Close):
                    self._closing = True
                    break
        self._sock.sendall(burst)
        return self._wait(LINGER_SECONDS)  # Closing over unread bytes would reset the client.

    def _cut(self, reset: bool) -> None:
        if reset:
            at_once = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
            self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)

    def _wait(self, seconds: float | None) -> None:
        for _ in self._events(None if seconds is None else time.monotonic() + seconds):
            pass

    def _events(self, deadline: float | None) -> Iterator[events.Event]:
        """What the client sends until `deadline`. Raises when the client leaves."""
        while deadline is None or (left := deadline - time.monotonic()) > 0:
            self._sock.settimeout(None if deadline is None else left)
            try:
                data = self._sock.recv(2**16)
            except TimeoutError:
                return
            finally:
                self._sock.settimeout(None)
            if not data:
                raise ConnectionResetError("the client left")
            self._connection.receive_data(data)
            for event in self._connection.events():
                if isinstance(event, events.CloseConnection):
                    self._close_codes.append(event.code)
                    if not self._closing:
                        self._sock.sendall(encode(Close()))
                    raise ConnectionResetError("the client closed")
                yield event


def encode(step: Step) -> bytes:
    """A step as bytes on the wire."""
    framing = FrameProtocol(client=False, extensions=[])
    if isinstance(step, Ping):
        return bytes(framing.ping())
    if isinstance(step, Close):
        return bytes(framing.close(step.code, step.reason))
    if isinstance(step, bytes):
        return step
    message = step if isinstance(step, str) else json.dumps(step, ensure_ascii=False)
    # Half of an emoji cannot be UTF-8, so it goes as a JSON escape, as JavaScript would write it.
    return bytes(framing.send_data(message.encode(errors="backslashreplace").decode()))
