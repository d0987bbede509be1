"""A session's WebSocket. One thread does all its I/O; `Line.abort` is how others end it."""

import io
import socket
from collections.abc import Callable
from typing import Any, NoReturn
from urllib.parse import urlsplit

import websocket
from websocket import ABNF

from ..errors import LingxiError, TransportError, UnknownError, failure
from ..i18n import say
from .connections import USER_AGENT, as_transport_error
from .rest import Api

MAX_FRAME_BYTES = 64 * 2**20
MAX_RUN_BYTES = 2**30
MAX_HANDSHAKE_BYTES = 2**17
BUFFER_BYTES = 2**16
# websocket-client can log whole requests, so it never sees the cookie: the wire swaps it in.
COOKIE_PLACEHOLDER = "wps_sid=hidden"
DROPPED = (ConnectionError, websocket.WebSocketConnectionClosedException)


class Channel:
    def __init__(self, api: Api, session_id: str) -> None:
        self._api = api
        self._session_id = session_id

    @as_transport_error
    def open(self) -> None:
        """Upgrade the connection that made the session, which saves two round trips."""
        try:
            self._handshake()
        except DROPPED:
            self._handshake()  # The server was closing that connection; this takes a new one.

    @as_transport_error
    def send(self, message: bytes) -> None:
        self._websocket.send(message, ABNF.OPCODE_TEXT)
        self._api.report("sent", message)

    @as_transport_error
    def read(self, deliver: Callable[[list[bytes]], None]) -> NoReturn:
        """Deliver messages, a burst at a time, until the socket ends. That always raises."""
        burst: list[bytes] = []

        def flush() -> None:
            nonlocal burst
            if burst:
                ready, burst = burst, []
                for message in ready if self._api.tap else ():
                    self._api.report("frame", message)
                deliver(ready)

        self._wire.start_run(before_waiting=flush)
        # The library's own reader makes two or three system calls a frame, and has no size limit.
        frames = self._websocket.frame_buffer
        frames.recv_strict = self._wire.recv
        try:
            while True:
                frame = frames.recv_frame()
                if frame.fin and frame.opcode == ABNF.OPCODE_TEXT:
                    burst.append(frame.data)
                elif message := self._read_unusual(frame):
                    burst.append(message)
        finally:
            flush()

    def _read_unusual(self, frame: Any) -> bytes:
        """Answer a control frame, or gather the message that `frame` begins."""
        message, gathering = bytearray(), False
        while True:
            if frame.opcode == ABNF.OPCODE_PING:
                self._websocket.pong(frame.data)
            elif frame.opcode == ABNF.OPCODE_CLOSE:
                raise self._closed_early(frame.data)
            elif frame.opcode != ABNF.OPCODE_PONG:
                message += frame.data
                gathering = not frame.fin
                if len(message) > MAX_FRAME_BYTES:
                    raise _too_large(MAX_FRAME_BYTES)
            if not gathering:
                return bytes(message)
            frame = self._websocket.recv_frame()

    def _closed_early(self, payload: bytes) -> LingxiError:
        code = int.from_bytes(payload[:2], "big")
        reason = self._api.cookie.redact(f"{code} {payload[2:].decode(errors='replace')}")
        detail = say(f"closed before the run's end: {reason}", f"运行结束前连接被关闭：{reason}")
        return failure(TransportError, detail)

    def _handshake(self) -> None:
        api = self._api
        self._wire = _Wire(api.line.take_socket(api.base_url), api.cookie.header)
        self._websocket = _new_websocket()
        try:
            # The library keeps one cookie jar for the process, by the URL's host. With a host
            # that nobody has, no other account's cookie can join ours.
            self._websocket.connect(
                f"ws://lingxi.invalid{api.socket_path(self._session_id)}",
                socket=self._wire,
                host=urlsplit(api.base_url).netloc,
                origin=api.base_url,
                cookie=COOKIE_PLACEHOLDER,
                header={"User-Agent": USER_AGENT},
                redirect_limit=0,
            )
        except websocket.WebSocketBadStatusException as refused:
            status, headers, body = refused.status_code, refused.resp_headers, refused.resp_body
        else:
            # Some releases report a redirect as connected.
            status, headers, body = self._websocket.getstatus(), {}, None
            if status == 101:
                return
        if not body and headers and "transfer-encoding" in headers:
            body = self._wire.read_some()
        raise api.refusal(status, headers or {}, body or b"")


def _new_websocket() -> Any:
    # The library validates UTF-8 in a Python loop; the JSON decoder does it for free.
    return websocket.WebSocket(enable_multithread=False, skip_utf8_validation=True)


class _Inflow(io.RawIOBase):
    """A socket's bytes, counted as they come, with a call each time the buffer above runs dry."""

    def __init__(self, sock: socket.socket) -> None:
        self.limit = MAX_HANDSHAKE_BYTES
        self.before_waiting: Callable[[], None] = lambda: None
        self._sock = sock
        self._received = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.before_waiting()
        count = self._sock.recv_into(buffer)
        if not count:
            raise ConnectionResetError(say("closed before the run's end", "运行结束前连接被关闭"))
        self._received += count
        if self._received > self.limit:
            raise _too_large(self.limit)
        return count


class _Wire:
    """What websocket-client takes for its socket: buffered, bounded, and closed by the line."""

    def __init__(self, sock: socket.socket, cookie: str) -> None:
        self._sock = sock
        self._cookie: str | None = cookie
        self._inflow = _Inflow(sock)
        self._buffer = io.BufferedReader(self._inflow, BUFFER_BYTES)

    def start_run(self, before_waiting: Callable[[], None]) -> None:
        self._inflow.limit, self._inflow.before_waiting = MAX_RUN_BYTES, before_waiting
        self._sock.settimeout(None)  # Pings would restart a timeout; the consumer counts idleness.

    def recv(self, count: int) -> bytes:
        if count > MAX_FRAME_BYTES:
            raise _too_large(MAX_FRAME_BYTES)
        return self._buffer.read(count)

    def read_some(self) -> bytes:
        return self._buffer.read1()

    def send(self, data: bytes) -> int:
        cookie, self._cookie = self._cookie, None  # Only the first write is the handshake.
        self._sock.sendall(
            data.replace(COOKIE_PLACEHOLDER.encode(), cookie.encode()) if cookie else data
        )
        return len(data)

    def gettimeout(self) -> float | None:
        return self._sock.gettimeout()

    def close(self) -> None:
        pass


def _too_large(limit: int) -> LingxiError:
    detail = say(f"it sent more than the limit of {limit:,} bytes", f"数据超过 {limit:,} 字节上限")
    return failure(UnknownError, detail)
