"""The one way to the network. HTTP and the socket share its proxy, trust and connections."""

import functools
import ipaddress
import os
import re
import socket
import ssl
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from http.cookiejar import DefaultCookiePolicy
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3
import websocket
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH, get_environ_proxies, select_proxy

from ..errors import TransportError, failure
from ..i18n import say

P = ParamSpec("P")
T = TypeVar("T")

USER_AGENT = "Mozilla/5.0 (compatible; lingxi-sdk)"
CONNECT_SECONDS = 10
PARALLEL_REQUESTS = 16
PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
WRAPPERS = (requests.RequestException, urllib3.exceptions.HTTPError)
NETWORK_ERRORS = (OSError, UnicodeError, websocket.WebSocketException, *WRAPPERS)


class Stopped(Exception):
    """Unwinds a thread whose line was aborted."""


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment or the system names for `url`."""
    parts = urlsplit(url)
    if parts.scheme == "http" and is_loopback(parts.hostname):
        return None  # A proxy would read the cookie, and has another loopback than ours.
    proxy = select_proxy(url, get_environ_proxies(url))
    if not proxy:
        return None
    scheme = proxy.strip().partition("://")[0].lower() if "://" in proxy else "http"
    if scheme not in PROXY_SCHEMES:
        schemes = ", ".join(PROXY_SCHEMES)
        raise failure(
            TransportError,
            say(f"proxy scheme {scheme!r} is none of {schemes}", f"代理协议只支持 {schemes}"),
        )
    return proxy.strip() if "://" in proxy else f"http://{proxy.strip()}"


def ca_bundle() -> str:
    """The file or folder of certificates that TLS trusts."""
    return next(filter(None, map(os.environ.get, CA_VARIABLES)), DEFAULT_CA_BUNDLE_PATH)


def describe(error: BaseException) -> str:
    """The root cause in a few words, without the URLs that hold signatures and proxy passwords."""
    while isinstance(error, WRAPPERS) and (cause := error.__cause__ or error.__context__):
        error = cause
    return re.sub(r"\w+://\S+|\?\S+", "<url>", f"{type(error).__name__}: {error}"[:1000])


def as_transport_error(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except NETWORK_ERRORS as error:
            cause = describe(error)
        # Raised out here, since the original holds the request and so the cookie.
        raise failure(TransportError, re.sub(r"wps_sid=[^\s;]+", "wps_sid=***", cause))

    return translated


class Line:
    """The connections of one piece of work. Any thread can `abort` them all.

    Nothing is pooled beyond a line, so nothing is shared between runs or across a fork.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._sockets = _Sockets()
        self._adapter = _Adapter(self._sockets.add)
        self._session = requests.Session()
        self._session.trust_env = False  # .netrc would add credentials of its own.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))
        self._session.headers["User-Agent"] = USER_AGENT
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, self._adapter)

    def __enter__(self) -> "Line":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def aborted(self) -> bool:
        return self._sockets.aborted

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """A streamed response, which the caller closes."""
        self._sockets.refuse_if_aborted()
        return self._session.request(method, url, stream=True, timeout=self._timeouts, **options)

    def take_socket(self, url: str) -> socket.socket:
        """A connection to the host of `url`: the last request's if it is still open."""
        self._sockets.refuse_if_aborted()
        sock = self._adapter.take_socket(url, self._timeouts[0])
        for option in websocket.DEFAULT_SOCKET_OPTION:  # Keep-alives, for routers that forget.
            with suppress(OSError):
                _outermost(sock).setsockopt(*option)
        sock.settimeout(self.timeout)
        return sock

    def abort(self) -> None:
        """Wake every thread that waits on this line, and refuse further use."""
        self._sockets.abort()

    def close(self) -> None:
        self._session.close()
        self._sockets.close()

    @property
    def _timeouts(self) -> tuple[float, float]:
        return min(CONNECT_SECONDS, self.timeout), self.timeout


class _Sockets:
    def __init__(self) -> None:
        self.aborted = False
        self._open: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.RLock()  # The collector may abort in a thread that holds it.

    def add(self, sock: socket.socket) -> None:
        with self._lock:
            self._open.add(_outermost(sock))
        self.refuse_if_aborted()

    def refuse_if_aborted(self) -> None:
        if self.aborted:
            raise ConnectionAbortedError(say("closed by the caller", "已被调用方关闭"))

    def abort(self) -> None:
        with self._lock:
            self.aborted = True
            for sock in self._open:
                with suppress(OSError):
                    # SSLSocket.shutdown would drop TLS under a thread that is still writing.
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)
                if sys.platform == "win32":
                    # There, only closing wakes a reader, and `close` would wait for its response.
                    with suppress(OSError):
                        socket.close(sock.detach())

    def close(self) -> None:
        with self._lock:
            for sock in self._open:
                sock.close()


def _outermost(sock: Any) -> socket.socket:
    """Through an https proxy, urllib3 hands out a wrapper that runs TLS inside TLS."""
    return sock if isinstance(sock, socket.socket) else _outermost(sock.socket)


class _Adapter(HTTPAdapter):
    def __init__(self, on_connect: Callable[[socket.socket], None]) -> None:
        super().__init__(pool_maxsize=PARALLEL_REQUESTS)
        self._on_connect = on_connect

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        # Chosen here so that each hop of a redirected download gets its own answer.
        options["proxies"] = _proxies(request)
        return super().send(request, *args, **options)

    def take_socket(self, url: str, timeout: float) -> socket.socket:
        request = requests.Request("GET", url).prepare()
        pool = self.get_connection_with_tls_context(request, True, _proxies(request))
        # urllib3 has no public way to lend a connection. These are the steps of its urlopen.
        connection = pool._get_conn()
        connection.timeout = timeout
        if connection.is_closed:
            if pool.proxy:
                pool._prepare_proxy(connection)
            else:
                connection.connect()
        sock: socket.socket = connection.sock
        connection.sock = None
        return sock

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        pool.conn_kw["on_connect"] = self._on_connect
        pool.ConnectionCls = _reporting(type(pool).ConnectionCls)
        return pool

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {"ssl_context": _tls(ca_bundle())} if host["scheme"] == "https" else pool

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = _tls(ca_bundle())
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """The shared context verifies. requests would load the bundle again for each connection."""


def _proxies(request: requests.PreparedRequest) -> dict[str, str]:
    proxy = proxy_for(str(request.url))
    return {"all": proxy} if proxy else {}


@functools.lru_cache(maxsize=4)
def _tls(bundle: str) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    try:
        context.load_verify_locations(**{"capath" if os.path.isdir(bundle) else "cafile": bundle})
    except OSError as error:
        raise OSError(say("cannot load the CA bundle ", "无法加载 CA 证书 ") + bundle) from error
    return context


@functools.cache
def _reporting(base: type) -> type:
    """A subclass of one of urllib3's connections that reports each socket it opens."""

    class Connection(base):  # type: ignore[misc]
        def __init__(self, on_connect: Callable[[socket.socket], None], **options: Any) -> None:
            super().__init__(**options)
            self._on_connect = on_connect

        def connect(self) -> None:
            super().connect()
            self._on_connect(self.sock)

    return Connection
