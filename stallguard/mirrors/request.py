"""One request, made the way the command would make it but with no credentials.

Every supervised command loads this module, so the HTTP client is imported only when it is used.
"""

import ipaddress
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

from stallguard.channels.source import Proxy
from stallguard.parsing.hosts import host_of, is_loopback, port_of, scheme_of

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

# A name is "poisoned" if it leads to the wrong server. An "error" is a status from 500 on.
Unreachable = Literal["dns", "poisoned", "refused", "reset", "tls", "silent", "error"]
# A public mirror may also have "denied" the request, or be "outdated". A file is "disputed" if two
# proxies give different bytes for it. An agent's "sandbox" may allow no network at all.
Failure = Literal[Unreachable, "denied", "outdated", "disputed", "sandbox"]
NETWORK_ERRORS = (OSError, ValueError)  # Those of requests are among these.

CHUNK = 64 << 10

_PROXY_PORT = 1080  # That of a SOCKS proxy whose URL names none.
_CA_VARIABLES = r"(?i).*(_CA_BUNDLE|_CAINFO|_CA_CERTS|_CERT_FILE|_CAFILE)"
_SIGNS: dict[Failure, str] = {
    "silent": "Timeout|timed out",
    "dns": "NameResolution|gaierror",
    "reset": "ConnectionReset|ConnectionAborted|RemoteDisconnected|IncompleteRead|EOF",
    "poisoned": "Hostname mismatch",
    "tls": "SSL",
}


class Reply(NamedTuple):
    url: str  # After the redirects that were followed.
    seconds: float
    status: int | None = None
    failure: Failure | None = None  # With a status, the body broke off.
    body: bytes = b""
    received: int = 0
    length: int | None = None  # Of the whole body, if the server said.
    location: str | None = None  # Of a redirect that was not followed.


class Network(NamedTuple):
    """How a command reaches the network. Its variables may differ from this process's."""

    env: Mapping[str, str]
    proxy: Proxy | None = None  # From the tool's own configuration, which overrides the variables.

    @property
    def proxy_variables(self) -> list[str]:
        """Those that are set."""
        names = ("http_proxy", "https_proxy", "all_proxy")
        return [name for name, value in self.env.items() if name.lower() in names and value]

    def proxy_for(self, url: str) -> Proxy | None:
        scheme, variables = scheme_of(url), self.proxy_variables
        exempt = self.env.get("no_proxy") or self.env.get("NO_PROXY", "")
        if scheme not in ("http", "https") or _is_exempt(url, exempt):
            return None
        names = (f"{scheme}_proxy", f"{scheme}_proxy".upper(), "all_proxy", "ALL_PROXY")
        named = (Proxy(self.env[name], name) for name in names if name in variables)
        system = Proxy(_system_proxies(url).get(scheme, ""), env={"NO_PROXY": "*"})
        proxy = self.proxy or next(named, system)
        if not proxy.url:
            return None
        return proxy if "://" in proxy.url else proxy._replace(url=f"http://{proxy.url}")

    def request(self, method: str, url: str, **options: Any) -> "requests.Response":
        """`options` are those of requests. The body is left for `chunks` to read."""
        import ssl

        import requests

        named = (self.env[name] for name in sorted(self.env) if re.fullmatch(_CA_VARIABLES, name))
        verify = next(filter(None, named), None) or ssl.get_default_verify_paths().cafile or True
        proxies = {"all": proxy.url} if (proxy := self.proxy_for(url)) else {}
        with requests.Session() as session:
            session.trust_env = False  # Or it would send what .netrc holds.
            return session.request(
                method, url, stream=True, proxies=proxies, verify=verify, **options
            )


def chunks(response: "requests.Response", decode: bool = False) -> Iterator[bytes]:
    """Each part of the body as soon as it arrives, which requests' own iterator does not do."""
    from urllib3.exceptions import HTTPError

    try:
        while chunk := response.raw.read1(CHUNK, decode_content=decode):
            yield chunk
    except HTTPError as error:
        raise OSError(error) from error


def fetch(
    url: str,
    network: Network,
    seconds: float,
    most: int,
    post: tuple[str, bytes] | None = None,
    redirects: bool = True,
) -> Reply:
    """Read up to `most` bytes, for up to `seconds`. `post` is a content type and a body."""
    began, status, length, received, body = time.monotonic(), None, None, 0, bytearray()
    failure = location = None
    method = "POST" if post else "GET" if most else "HEAD"
    # Without a range, a server sends megabytes before it learns that nobody reads them.
    headers = {"Range": f"bytes=0-{most - 1}", "Accept-Encoding": "identity"} if most else {}
    try:
        with network.request(
            method,
            url,
            headers={"Content-Type": post[0]} if post else headers,
            data=post and post[1],
            timeout=seconds,
            allow_redirects=redirects,
        ) as response:
            status, length = response.status_code, response.raw.length_remaining
            if whole := re.search(r"/(\d+)", response.headers.get("Content-Range", "")):
                status, length = HTTPStatus.OK, int(whole[1])
            url, location = response.url, response.next.url if response.next else None
            for chunk in chunks(response, decode=True):
                received = response.raw.tell() or received + len(chunk)
                body += chunk
                if received >= most or time.monotonic() - began >= seconds:
                    break
    except NETWORK_ERRORS as error:
        failure = _failure(error)
    if failure == "refused" and not network.proxy_for(url) and _leads_here(host_of(url) or ""):
        failure = "poisoned"
    seconds = time.monotonic() - began
    return Reply(url, seconds, status, failure, bytes(body), received, length, location)


def connection_failure(url: str, seconds: float) -> Failure | None:
    """None if the server takes a connection and, if it is an ssh server, sends its greeting."""
    try:
        server = host_of(url), port_of(url) or _PROXY_PORT
        with socket.create_connection(server, seconds) as connection:
            return "reset" if scheme_of(url) == "ssh" and not connection.recv(1) else None
    except NETWORK_ERRORS as error:
        return _failure(error)


def addresses(host: str) -> set[str]:
    try:
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    except NETWORK_ERRORS:
        return set()


def in_background(function: Callable[..., T], *arguments: object) -> "Future[T]":
    """Not a thread pool: a name lookup cannot be interrupted, and a pool waits for it at exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, name="stallguard-probe", daemon=True).start()
    return future


def _failure(error: Exception) -> Failure:
    # requests wraps the cause several times over, but its text always names it.
    return next((kind for kind, sign in _SIGNS.items() if re.search(sign, repr(error))), "refused")


def _leads_here(host: str) -> bool:
    """Whether another machine's name resolves to this one, as some resolvers block a name."""
    return not is_loopback(host) and any(map(is_loopback, addresses(host)))


def _system_proxies(url: str) -> dict[str, str]:
    """Those of Windows or macOS. urllib's getproxies() skips them if only NO_PROXY is set."""
    import urllib.request

    for system in ("registry", "macosx_sysconf"):
        if read := getattr(urllib.request, f"getproxies_{system}", None):
            is_bypassed = getattr(urllib.request, f"proxy_bypass_{system}")
            return {} if is_bypassed(urlsplit(url).hostname or "") else dict(read())
    return {}


def _is_exempt(url: str, no_proxy: str) -> bool:
    """requests has this test too, but it changes os.environ, which is unsafe on a thread."""
    import urllib.request

    parts = urlsplit(url)
    entries = [entry.removeprefix("*.") for entry in no_proxy.replace(",", " ").split()]
    listed = {"no": ",".join(entries)}
    if urllib.request.proxy_bypass_environment(f"{parts.hostname}:{port_of(url)}", listed):  # type: ignore[attr-defined]
        return True
    return any(_is_in_network(parts.hostname or "", entry) for entry in entries)


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
