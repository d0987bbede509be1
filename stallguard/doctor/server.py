"""An HTTP proxy on loopback that plays a slow or a hung server, whatever host it is asked for."""

import contextlib
import socketserver
import threading
import time
from collections.abc import Iterator
from typing import Literal

Behaviour = Literal["slow", "hung"]

# A slow reply sends one chunk at each step: 50 kB a second.
CHUNK, STEP = 5000, 0.1
SHUTDOWN_POLL = 0.05
_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, behaviour: Behaviour, slow_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.behaviour, self.slow_seconds = behaviour, slow_seconds
        self.was_requested = self.was_completed = False


@contextlib.contextmanager
def serving(behaviour: Behaviour, slow_seconds: float = 0) -> Iterator[Server]:
    with Server(behaviour, slow_seconds) as server:
        threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(socketserver.StreamRequestHandler):
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The guard has ended the client.
            while self.rfile.readline().strip():
                self.server.was_requested = True
            if self.server.behaviour == "slow":
                self._send_slowly()
            self.rfile.read()  # Until the client has gone.

    def _send_slowly(self) -> None:
        """Only spaces. A package manager reads them all before it finds that they are no index."""
        chunks = round(self.server.slow_seconds / STEP)
        self.wfile.write(_HEAD % (chunks * CHUNK))
        for number in range(1, chunks + 1):
            time.sleep(STEP)
            if number == chunks:  # Before the last bytes, since the client may exit at once.
                self.server.was_completed = True
            self.wfile.write(b" " * CHUNK)
