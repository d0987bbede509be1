"""The only way to the network: a group of connections that any thread can abort."""

import functools
import re
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import ParamSpec, TypeVar
from urllib.parse import urljoin

import requests
import urllib3
import websocket
from requests.utils import default_headers

from ..errors import TransportError, failure
from ..i18n import say
from .adapter import Adapter, real_socket
from .buffered_socket import too_large
from .failures import describe
from .rest import Reply
from .settings import PARALLEL_REQUESTS, ca_bundle, proxy_for

P = ParamSpec("P")
T = TypeVar("T")

USER_AGENT = "Mozilla/5.0 (compatible; lingxi-sdk)"
CONNECT_SECONDS = 10
MAX_REDIRECTS = 10
MAX_REPLY_BYTES = 32 * 2**20
CHUNK_BYTES = 2**16
NETWORK_ERRORS = (OSError, UnicodeError, websocket.WebSocketException, urllib3.exceptions.HTTPError)


def as_transport_error(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except NETWORK_ERRORS as error:
            cause = describe(error)
        # Raised outside `except`, so that the original, which holds the cookie, is not chained.
        raise failure(TransportError, re.sub(r"wps_sid=[^\s;]+", "wps_sid=***", cause))

    return translated


class Connections:
    """The connections of one piece of work, such as a run or a download.

    They are reused only within that work, so nothing is shared between runs or across a fork.
    There is no requests.Session, so no cookie jar, .netrc or redirect can add to what we send.
    """

    def __init__(self, timeout: float) -> None:
        self.before_abort: Callable[[], None] | None = None
        """Lets an open WebSocket send its Close frame."""
        self._timeout = timeout
        self._connect_timeout = min(CONNECT_SECONDS, timeout)
        self._sockets = _Sockets()
        self._adapter = Adapter(self._sockets.add, ca_bundle(), PARALLEL_REQUESTS)

    def __enter__(self) -> "Connections":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def aborted(self) -> bool:
        return self._sockets.aborted

    @as_transport_error
    def call(self, method: str, url: str, headers: Mapping[str, str], json: object) -> Reply:
        """Make a request and read its reply. A redirect is not followed."""
        body = bytearray()
        with self._request(method, url, headers, json) as response:
            for chunk in response.iter_content(CHUNK_BYTES):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise too_large(MAX_REPLY_BYTES)
        return Reply(response.status_code, response.headers, bytes(body))

    def download(self, url: str) -> requests.Response:
        """GET a signed link, with no credentials. Redirects are followed."""
        for _ in range(MAX_REDIRECTS):
            if not url.lower().startswith(("http://", "https://")):
                raise requests.exceptions.InvalidSchema(url)
            response = self._request("GET", url, {"Accept-Encoding": "identity"})
            if not response.is_redirect:
                break
            response.close()
            # http.client reads headers as Latin-1, but servers write a Chinese name as UTF-8.
            url = urljoin(url, response.headers["Location"].encode("latin-1").decode())
        return response

    def take_socket(self, url: str) -> socket.socket:
        """A connection to the host of `url`. It is the last request's, if that is still open."""
        self._sockets.refuse_if_aborted()
        sock = self._adapter.take_socket(url, _proxies(url), self._connect_timeout)
        # These turn on TCP keep-alive. Without it, routers drop a connection that stays silent.
        for option in websocket.DEFAULT_SOCKET_OPTION:
            with suppress(OSError):
                real_socket(sock).setsockopt(*option)
        sock.settimeout(self._timeout)
        return sock

    def abort(self) -> None:
        """Wake every thread that waits on these connections, and refuse further use."""
        if before_abort := self.before_abort:
            before_abort()
        self._sockets.abort()

    def close(self) -> None:
        self.before_abort = None
        self._adapter.close()
        self._sockets.close()

    def _request(
        self, method: str, url: str, headers: Mapping[str, str], json: object = None
    ) -> requests.Response:
        """A streamed response, which the caller closes."""
        self._sockets.refuse_if_aborted()
        headers = {**default_headers(), "User-Agent": USER_AGENT, **headers}
        request = requests.Request(method, url, headers, json=json).prepare()
        if url.isascii():
            request.url = url  # requests respells escapes such as %7E, which breaks a signature.
        timeout = self._connect_timeout, self._timeout
        return self._adapter.send(request, stream=True, timeout=timeout, proxies=_proxies(url))


class _Sockets:
    def __init__(self) -> None:
        self.aborted = False
        self._open: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        # Reentrant, because the garbage collector may abort a run on a thread that holds the lock.
        self._lock = threading.RLock()

    def add(self, sock: socket.socket) -> None:
        with self._lock:
            self._open.add(sock)
        self.refuse_if_aborted()  # An abort during the connect did not see this socket.

    def refuse_if_aborted(self) -> None:
        if self.aborted:
            raise ConnectionAbortedError(say("closed by the caller", "已被调用方关闭"))

    def abort(self) -> None:
        with self._lock:
            self.aborted = True
            for sock in self._open:
                with suppress(OSError):
                    # Not SSLSocket.shutdown. It turns TLS off first, so a thread that is still
                    # writing could send plain text.
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)
                if sys.platform == "win32":
                    # On Windows, only closing wakes a reader. sock.close() would put that off
                    # until the response that uses the socket is closed.
                    with suppress(OSError):
                        socket.close(sock.detach())

    def close(self) -> None:
        with self._lock:
            for sock in self._open:
                sock.close()


def _proxies(url: str) -> dict[str, str]:
    proxy = proxy_for(url)
    return {"all": proxy} if proxy else {}
