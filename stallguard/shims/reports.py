"""The one channel from a shim to the `run` that lent it: JSON lines on a loopback connection.

Nothing is written to disk. Each end proves itself with a password from the command's variables,
because a shim may outlive its `run`, and another program may then have the port.
"""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# The longest that a shim waits for `run`, which may be stopped or very busy.
PATIENCE = 10.0
_HOST = "127.0.0.1"
_LONGEST_PASSWORD = 64


class Endpoint(NamedTuple):
    port: int
    shim_password: str
    run_password: str


class Link:
    """One end of a connection. Any thread may send."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._lines = connection, connection.makefile("rb")
        self._sending = threading.Lock()

    def send(self, *message: object) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, limit: int = -1) -> list[Any]:
        """The next message. It is empty if the other end has gone."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            return list(json.loads(self._lines.readline(limit)))
        return []

    def ask(self, *message: object) -> list[Any]:
        self.send(*message)
        return self.receive()

    def close(self) -> None:
        self._lines.close()
        self._connection.close()


def connect(endpoint: Endpoint) -> Link | None:
    """None if that `run` has ended, or a sandbox keeps us from it."""
    try:
        connection = socket.socket()  # create_connection would load the codec for host names.
        connection.settimeout(PATIENCE)
        connection.connect((_HOST.encode(), endpoint.port))
        link = Link(connection)
    except OSError:
        return None
    if link.ask(endpoint.shim_password) == [endpoint.run_password]:
        return link
    link.close()
    return None


@contextlib.contextmanager
def listening(serve: Callable[[Link], None]) -> Iterator[Endpoint]:
    """Call `serve` for each shim that connects, on a thread of its own."""
    closing = threading.Event()

    def greet(connection: socket.socket) -> None:
        with contextlib.suppress(OSError), contextlib.closing(Link(connection)) as link:
            if link.receive(_LONGEST_PASSWORD) == [endpoint.shim_password]:
                link.send(endpoint.run_password)
                serve(link)

    def accept() -> None:
        with server, contextlib.suppress(OSError, RuntimeError):
            while not closing.is_set():
                threading.Thread(target=greet, args=[server.accept()[0]], daemon=True).start()

    server = socket.create_server((_HOST, 0))
    endpoint = Endpoint(server.getsockname()[1], os.urandom(16).hex(), os.urandom(16).hex())
    threading.Thread(target=accept, name="stallguard-reports", daemon=True).start()
    try:
        yield endpoint
    finally:
        closing.set()
        # Only a connection wakes `accept` on every system.
        with contextlib.suppress(OSError), socket.socket() as waker:
            waker.connect((_HOST.encode(), endpoint.port))
