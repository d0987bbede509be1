"""The host in an address as people type it: a URL, `user@host:path` or a bare `host/path`."""

import ipaddress
import re

URL = re.compile(r"(?<![a-z0-9+])[a-z][a-z0-9+]{1,15}://[^\s,|]*", re.IGNORECASE)
_AUTHORITY = re.compile(
    r"(?:[^/?#]*@)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?:[:/?#]|$)",
    re.IGNORECASE,
)


def scheme_of(address: str) -> str | None:
    """The transport: `https` for `git+https://...` too."""
    match = URL.match(address)
    return match[0].partition(":")[0].rpartition("+")[2].lower() if match else None


def host_of(address: str) -> str | None:
    """In lower case. None where a variable stands for it, or where there is none."""
    scheme, separator, rest = address.partition("://")
    match = _AUTHORITY.match(rest if separator and "/" not in scheme else address)
    return (match[1] or match[2]).lower().rstrip(".") or None if match else None


def is_loopback(host: str | None) -> bool:
    if host is None:
        return False
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return re.fullmatch(r"(.+\.)?localhost(\.localdomain)?|127(\.\d+){1,2}|0", host) is not None
    return address.is_loopback or address.is_unspecified
