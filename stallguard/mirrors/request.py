"""One request for a probe, made the way the command would make it but with no credentials."""

import ipaddress
import re
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

T = TypeVar("T")

Failure = Literal["dns", "refused", "reset", "tls", "silent"]

# The start of a body is kept, which is enough to tell a web page from data and to find a link.
KEPT_BYTES = 256 << 10
CHUNK = 64 << 10

_CA_VARIABLES = r"(?i).*(_CA_BUNDLE|_CAINFO|_CA_CERTS|_CERT_FILE|_CAFILE)"
_SIGNS: dict[Failure, str] = {
    "silent": "Timeout|timed out",
    "dns": "NameResolution|gaierror",
    "reset": "ConnectionReset|ConnectionAborted|RemoteDisconnected|IncompleteRead|EOF",
    "tls": "SSL",
}


class Reply(NamedTuple):
    url: str  # After redirects.
    seconds: float
    status: int | None = None
    failure: Failure | None = None  # With a status, the body broke off.
    body: bytes = b""
    received: int = 0
    length: int | None = None  # Of the whole body, if the server said.


class Network(NamedTuple):
    """How a command reaches the network. Its variables may differ from this process's."""

    env: Mapping[str, str]
    proxy: str | None = None  # From the tool's own configuration, which overrides the variables.

    def proxies(self, url: str) -> dict[str, str]:
        # Sorted, so that a lower-case variable overrides an upper-case one.
        named = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(self.env.items())
            if name.lower().endswith("_proxy") and value
        }
        if _is_exempt(url, named.pop("no", "")):
            return {}
        if self.proxy:
            return {"all": self.proxy}
        return named or _system_proxies(url)

    @property
    def certificates(self) -> str | bool:
        named = (self.env[name] for name in sorted(self.env) if re.fullmatch(_CA_VARIABLES, name))
        return next(filter(None, named), None) or ssl.get_default_verify_paths().cafile or True


def fetch(
    url: str,
    route: Network,
    seconds: float,
    most: int,
    post: tuple[str, bytes] | None = None,
    redirects: bool = True,
) -> Reply:
    """Read up to `most` bytes, for up to `seconds`. `post` is a content type and a body."""
    began, status, length, received, body = time.monotonic(), None, None, 0, bytearray()
    failure: Failure | None = None
    try:
        with requests.Session() as session:
            session.trust_env = False  # Or it would send what .netrc holds.
            response = session.request(
                "POST" if post else "GET",
                url,
                headers=post and {"Content-Type": post[0]},
                data=post and post[1],
                stream=True,
                timeout=seconds,
                allow_redirects=redirects,
                proxies=route.proxies(url),
                verify=route.certificates,
            )
            with response:
                status, length = response.status_code, response.raw.length_remaining
                url = (response.next and response.next.url) or response.url
                while received < most and time.monotonic() - began < seconds:
                    if not (chunk := response.raw.read1(CHUNK, decode_content=True)):
                        break
                    received = response.raw.tell() or received + len(chunk)
                    body += chunk[: KEPT_BYTES - len(body)]
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        failure = _failure(error)
    return Reply(url, time.monotonic() - began, status, failure, bytes(body), received, length)


def greeting_failure(server: tuple[str, int], seconds: float) -> Failure | None:
    """For a server that speaks first, as ssh does. None if it has."""
    try:
        with socket.create_connection(server, seconds) as connection:
            return None if connection.recv(1) else "reset"
    except (OSError, ValueError) as error:
        return _failure(error)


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


def _system_proxies(url: str) -> dict[str, str]:
    """Those of Windows or macOS. urllib's getproxies() skips them if only NO_PROXY is set."""
    for system in ("registry", "macosx_sysconf"):
        if read := getattr(urllib.request, f"getproxies_{system}", None):
            is_bypassed = getattr(urllib.request, f"proxy_bypass_{system}")
            return {} if is_bypassed(urlsplit(url).hostname or "") else dict(read())
    return {}


def _is_exempt(url: str, no_proxy: str) -> bool:
    """requests has this test too, but it changes os.environ, which is unsafe on a thread."""
    parts = urlsplit(url)
    entries = [entry.removeprefix("*.") for entry in no_proxy.replace(",", " ").split()]
    port = parts.port or (443 if parts.scheme == "https" else 80)
    listed = {"no": ",".join(entries)}
    if urllib.request.proxy_bypass_environment(f"{parts.hostname}:{port}", listed):  # type: ignore[attr-defined]
        return True
    return any(_is_in_network(parts.hostname or "", entry) for entry in entries)


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
