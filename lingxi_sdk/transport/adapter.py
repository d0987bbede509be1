"""Every use that the SDK makes of a library's internals. Check this file after an upgrade."""

import functools
import os
import socket
import ssl
import urllib.request
from collections.abc import Callable
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ..i18n import say

OnConnect = Callable[[socket.socket], None]


class Adapter(HTTPAdapter):
    """Reports each socket that it opens, can hand one over, and loads certificates only once."""

    def __init__(self, on_connect: OnConnect, ca_bundle: str, pool_size: int) -> None:
        super().__init__(pool_maxsize=pool_size)
        self._on_connect = on_connect
        self._ca_bundle = ca_bundle

    def take_socket(self, url: str, proxies: dict[str, str], timeout: float) -> socket.socket:
        """Remove a connection from the pool, or make one. urllib3 has no public way to do this."""
        request = requests.Request("GET", url).prepare()
        pool = self.get_connection_with_tls_context(request, True, proxies)
        connection = pool._get_conn()  # The same steps as in urllib3's urlopen.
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
        pool.ConnectionCls = _reporting_subclass(type(pool).ConnectionCls)
        return pool

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        is_tls = host["scheme"] == "https"
        return host, {"ssl_context": _tls_context(self._ca_bundle)} if is_tls else pool

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = _tls_context(self._ca_bundle)
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """Does nothing, because the shared context verifies certificates.

        requests would make each new connection load the CA bundle again, which takes about 20 ms.
        """


def real_socket(sock: Any) -> socket.socket:
    """Through an https proxy, urllib3 gives a wrapper that runs TLS inside TLS. Unwrap it."""
    return sock if isinstance(sock, socket.socket) else real_socket(sock.socket)


def frame_reader(websocket: Any, read_exactly: Callable[[int], bytes]) -> Callable[[], Any]:
    """websocket-client's frame parser, reading through `read_exactly`.

    The library's own reader copies each piece several times, and has no limit on a frame's size.
    """
    websocket.frame_buffer.recv_strict = read_exactly
    read_frame: Callable[[], Any] = websocket.frame_buffer.recv_frame
    return read_frame


def system_proxies(host: str) -> dict[str, str]:
    """The proxies in the settings of Windows or macOS, through urllib's undocumented readers."""
    for source in ("registry", "macosx_sysconf"):
        if read := getattr(urllib.request, f"getproxies_{source}", None):
            return {} if getattr(urllib.request, f"proxy_bypass_{source}")(host) else read()
    return {}


@functools.lru_cache(maxsize=4)
def _tls_context(bundle: str) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    try:
        context.load_verify_locations(**{"capath" if os.path.isdir(bundle) else "cafile": bundle})
    except OSError as error:
        raise OSError(say("cannot load the CA bundle ", "无法加载 CA 证书 ") + bundle) from error
    return context


@functools.cache
def _reporting_subclass(base: type) -> type:
    """We need each socket, because shutting it down is the only way to wake a blocked request."""

    class Connection(base):  # type: ignore[misc]
        def __init__(self, on_connect: OnConnect, **options: Any) -> None:
            super().__init__(**options)
            self._on_connect = on_connect

        def connect(self) -> None:
            super().connect()
            self._on_connect(real_socket(self.sock))

    return Connection
