"""A session's WebSocket. One thread does its I/O, and others end it with `Connections.abort`."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import urlsplit

import websocket
from websocket import ABNF

from ..errors import LingxiError, TransportError, failure
from ..i18n import say
from ..log import log
from . import buffered_socket
from .adapter import frame_reader
from .buffered_socket import COOKIE_PLACEHOLDER, BufferedSocket, too_large
from .connections import USER_AGENT, as_transport_error
from .rest import Reply, RestApi

DROPPED = (ConnectionError, websocket.WebSocketConnectionClosedException)
# How a server or load balancer may refuse to upgrade a connection that has served a request.
UPGRADE_REFUSALS = (400, 403, 405, 426, 501)
CLOSE_CODE_BYTES = 2


class SessionSocket:
    def __init__(self, api: RestApi, session_id: str) -> None:
        self._api = api
        self._session_id = session_id

    @as_transport_error
    def open(self) -> None:
        """Upgrade the connection that made the session, which saves two round trips.

        If that connection is dropped or its upgrade is refused, try once more on a new one.
        """
        try:
            reply = self._handshake()
        except DROPPED:
            reply = None
        if reply is None or reply.status in UPGRADE_REFUSALS:
            log.debug("upgrade refused on the reused connection; trying a new one")
            reply = self._handshake()
        if reply.status != HTTPStatus.SWITCHING_PROTOCOLS:
            raise self._api.refusal(reply)
        self._api.connections.before_abort = self.send_close

    @as_transport_error
    def send(self, message: bytes) -> None:
        self._websocket.send(message, ABNF.OPCODE_TEXT)
        self._api.report("sent", message)

    def send_close(self) -> None:
        """Send a Close frame. Safe to repeat, and from any thread."""
        code = websocket.STATUS_NORMAL.to_bytes(CLOSE_CODE_BYTES, "big")
        self._socket.send_last(ABNF.create_frame(code, ABNF.OPCODE_CLOSE).format())

    @as_transport_error
    def read(self, deliver: Callable[[list[bytes]], None]) -> NoReturn:
        """Deliver messages until the socket ends, which always raises.

        Messages that arrive together are delivered together, so the consumer wakes less often.
        """
        messages: list[bytes] = []

        def flush() -> None:
            nonlocal messages
            if messages:
                ready, messages = messages, []
                for message in ready if self._api.tap else ():
                    self._api.report("frame", message)
                deliver(ready)

        self._socket.start_run(before_waiting=flush)
        read_frame = frame_reader(self._websocket, self._socket.recv)
        try:
            while True:
                frame = read_frame()
                if frame.fin and frame.opcode == ABNF.OPCODE_TEXT:
                    messages.append(frame.data)
                elif message := self._read_other(frame, read_frame):
                    messages.append(message)
        finally:
            flush()

    def _read_other(self, frame: Any, read_frame: Callable[[], Any]) -> bytes:
        """Handle a control frame, or read the binary or fragmented message that `frame` begins."""
        message, unfinished = bytearray(), False
        while True:
            if frame.opcode == ABNF.OPCODE_PING:
                self._websocket.pong(frame.data)
            elif frame.opcode == ABNF.OPCODE_CLOSE:
                raise self._closed_early(frame.data)
            elif frame.opcode != ABNF.OPCODE_PONG:
                if unfinished != (frame.opcode == ABNF.OPCODE_CONT):
                    detail = say("a fragment of a message is missing", "消息缺少一个分片")
                    raise failure(TransportError, detail)
                message += frame.data
                unfinished = not frame.fin
                if len(message) > buffered_socket.MAX_FRAME_BYTES:
                    raise too_large(buffered_socket.MAX_FRAME_BYTES)
            if not unfinished:
                return bytes(message)
            frame = read_frame()

    def _closed_early(self, payload: bytes) -> LingxiError:
        code = int.from_bytes(payload[:CLOSE_CODE_BYTES], "big")
        text = payload[CLOSE_CODE_BYTES:].decode(errors="replace")
        reason = self._api.cookie.redact(f"{code} {text}")
        detail = say(f"closed before the run's end: {reason}", f"运行结束前连接被关闭：{reason}")
        return failure(TransportError, detail)

    def _handshake(self) -> Reply:
        api = self._api
        self._socket = BufferedSocket(api.connections.take_socket(api.base_url), api.cookie.header)
        # The library validates UTF-8 in a slow Python loop. The JSON decoder does it anyway.
        library: Any = websocket  # Only partly typed.
        self._websocket = library.WebSocket(enable_multithread=False, skip_utf8_validation=True)
        try:
            # The library has one cookie jar for the whole process, looked up by the URL's host.
            # With a made-up host, it cannot add another account's cookie to ours.
            self._websocket.connect(
                f"ws://lingxi.invalid{api.socket_path(self._session_id)}",
                socket=self._socket,
                host=urlsplit(api.base_url).netloc,
                origin=api.base_url,
                cookie=COOKIE_PLACEHOLDER,
                header={"User-Agent": USER_AGENT},
                redirect_limit=0,
            )
        except websocket.WebSocketBadStatusException as refused:
            headers, body = refused.resp_headers or {}, refused.resp_body
            if not body and "transfer-encoding" in headers:
                body = _first_chunk(self._socket.read_available())
            return Reply(refused.status_code, headers, body or b"")
        return Reply(self._websocket.getstatus(), {}, b"")  # Some releases accept a redirect.


def _first_chunk(chunked: bytes) -> bytes:
    """The library does not read a chunked body. A refusal is short enough to be one chunk."""
    return chunked.partition(b"\r\n")[2].partition(b"\r\n")[0]
