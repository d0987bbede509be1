"""A web server on loopback that is slow or hangs on request. It also works as an HTTP proxy."""

import contextlib
import socketserver
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

# A slow reply sends one chunk at each step: 50 kB a second.
CHUNK, STEP = 5000, 0.1
SHUTDOWN_POLL = 0.05


class Server(socketserver.ThreadingTCPServer):  # HTTPServer looks up a name, slowly on macOS.
    """Whatever the host, a path under /slow/ is sent slowly, and one under /hung/ never."""

    daemon_threads = True
    request_queue_size = 64  # Many tools connect at once.

    def __init__(self, slow_seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.slow_seconds = slow_seconds
        self.requested: list[str] = []  # Paths.
        self.completed: list[str] = []


@contextlib.contextmanager
def serving(slow_seconds: float) -> Iterator[Server]:
    with Server(slow_seconds) as server:
        threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The guard has ended the client.
            super().handle()

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        self.server.requested.append(path)
        if path.startswith("/hung/"):
            self.rfile.read()  # Until the client has gone.
        elif path.startswith("/slow/"):
            self._send_slowly(path)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send_slowly(self, path: str) -> None:
        """Only spaces. A package manager reads them all before it finds that they are no index."""
        chunks = round(self.server.slow_seconds / STEP)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(chunks * CHUNK))
        self.end_headers()
        for number in range(1, chunks + 1):
            time.sleep(STEP)
            if number == chunks:  # Before the last bytes, since the client may exit at once.
                self.server.completed.append(path)
            self.wfile.write(b" " * CHUNK)

    def log_message(self, format: str, *args: object) -> None:
        pass
