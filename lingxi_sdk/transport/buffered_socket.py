"""The socket that websocket-client is given: buffered, limited in size, and hiding the cookie."""

import io
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any

from ..errors import LingxiError, UnknownError, failure
from ..i18n import say

MAX_FRAME_BYTES = 64 * 2**20
MAX_RUN_BYTES = 2**30
MAX_HANDSHAKE_BYTES = 2**17
BUFFER_BYTES = 2**16
LAST_WRITE_SECONDS = 0.05
# websocket-client can log whole requests, so it gets this instead of the cookie.
COOKIE_PLACEHOLDER = "wps_sid=hidden"


def too_large(limit: int) -> LingxiError:
    detail = say(f"it sent more than the limit of {limit:,} bytes", f"数据超过 {limit:,} 字节上限")
    return failure(UnknownError, detail)


class BufferedSocket:
    """One thread reads and writes. Any other thread may only call `send_last`."""

    def __init__(self, sock: socket.socket, cookie_header: str) -> None:
        self._sock = sock
        self._cookie_header: str | None = cookie_header
        self._sent_last = False
        self._busy = threading.Lock()
        """Held while writing, and while reading TLS. OpenSSL allows one call at a time."""
        self._raw = _CountingReader(sock, self._busy)
        self._buffer = io.BufferedReader(self._raw, BUFFER_BYTES)

    def start_run(self, before_waiting: Callable[[], None]) -> None:
        """`before_waiting` is called whenever the buffer is empty and a read may block."""
        self._raw.limit, self._raw.before_waiting = MAX_RUN_BYTES, before_waiting
        self._sock.settimeout(None)  # Pings would restart a timeout, so `Run` measures idle time.

    def recv(self, count: int) -> bytes:
        if count > MAX_FRAME_BYTES:
            raise too_large(MAX_FRAME_BYTES)
        return self._buffer.read(count)

    def read_available(self) -> bytes:
        return self._buffer.read1()

    def send(self, data: bytes) -> int:
        size = len(data)
        if self._cookie_header:  # The first write is the handshake.
            data = data.replace(COOKIE_PLACEHOLDER.encode(), self._cookie_header.encode())
            self._cookie_header = None
        with self._busy:
            self._sock.sendall(data)
        return size

    def send_last(self, data: bytes) -> None:
        """Send `data` unless that would block, or this was called before. It never raises."""
        if self._busy.acquire(timeout=LAST_WRITE_SECONDS):
            try:
                if not self._sent_last:
                    self._sent_last = True
                    self._sock.settimeout(LAST_WRITE_SECONDS)
                    self._sock.sendall(data)
            except OSError:
                pass  # The peer has gone already.
            finally:
                self._busy.release()

    def gettimeout(self) -> float | None:
        return self._sock.gettimeout()

    def close(self) -> None:
        """Does nothing. The socket belongs to its `Connections`."""


class _CountingReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, busy: threading.Lock) -> None:
        self.limit = MAX_HANDSHAKE_BYTES
        self.before_waiting: Callable[[], None] = lambda: None
        self._sock = sock
        self._busy = busy
        self._received = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.before_waiting()
        count = self._receive(buffer)
        if not count:
            raise ConnectionResetError(say("closed before the run's end", "运行结束前连接被关闭"))
        self._received += count
        if self._received > self.limit:
            raise too_large(self.limit)
        return count

    def _receive(self, buffer: Any) -> int:
        sock = self._sock
        if isinstance(sock, ssl.SSLSocket):
            if not sock.pending():
                # Wait for bytes outside OpenSSL and without the lock, so `send_last` can get in.
                socket.socket.recv(sock, 1, socket.MSG_PEEK)
        elif isinstance(sock, socket.socket):
            return sock.recv_into(buffer)
        with self._busy:
            return sock.recv_into(buffer)
