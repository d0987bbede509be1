"""The settings that HTTP and the WebSocket share, such as the proxy and the certificates."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from ..errors import TransportError, failure
from ..i18n import say

PARALLEL_REQUESTS = 16
PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment or the system names for `url`."""
    from urllib.request import getproxies

    from requests.utils import select_proxy, should_bypass_proxies

    from .adapter import system_proxies

    parts = urlsplit(url)
    if parts.scheme == "http" and is_loopback(parts.hostname):
        return None  # A proxy could read the cookie, and its loopback is not ours.
    proxies = getproxies()
    if proxies.keys() == {"no"}:
        # urllib ignores the system's proxy once any proxy variable is set, even NO_PROXY alone.
        proxies = system_proxies(parts.hostname or "")
    proxy = (select_proxy(url, proxies) or "").strip()
    if not proxy or should_bypass_proxies(url, None):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if (scheme := proxy.partition("://")[0].lower()) not in PROXY_SCHEMES:
        schemes = ", ".join(PROXY_SCHEMES)
        detail = say(f"proxy scheme {scheme!r} is none of {schemes}", f"代理协议只支持 {schemes}")
        raise failure(TransportError, detail)
    return proxy


def ca_bundle() -> str:
    """The file or folder of certificates that TLS trusts."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    return next(filter(None, map(os.environ.get, CA_VARIABLES)), DEFAULT_CA_BUNDLE_PATH)
