"""The parts of an address as people type it: a URL, `user@host:path` or a bare `host/path`."""

import re

# Patterns, left for `re` to compile on first use.
URL = r"(?i)(?<![a-z0-9+])[a-z][a-z0-9+]{1,15}://[^\s,|]*"
_AUTHORITY = r"(?:[^/?#]*@)?(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?:[:/?#]|$)"
_LOOPBACK = (
    r"(.+\.)?localhost(\.localdomain)?|(::ffff:)?(127(\.\d+){1,3}|0\.0\.0\.0)|0|[0:]*:[0:]*1?"
)
_WEB_PORTS = {"http": 80, "https": 443}


def scheme_of(address: str) -> str | None:
    """The transport: `https` for `svn+https://...` too."""
    scheme, separator, _ = address.partition("://")
    if separator and scheme[:1].isalpha() and scheme.replace("+", "").isalnum():
        return scheme.rpartition("+")[2].lower()
    return None


def host_of(address: str) -> str | None:
    """In lower case. None where a variable stands for it, or where there is none."""
    scheme, separator, rest = address.partition("://")
    match = re.match(_AUTHORITY, rest if separator and "/" not in scheme else address)
    return (match[1] or match[2]).lower().rstrip(".") or None if match else None


def port_of(url: str) -> int | None:
    """The port that a URL names, else the usual one for http or https."""
    named = re.match(r"[^/]*//(?:[^/?#]*@)?(?:\[[^\]]*\]|[^/?#:]*):(\d{1,5})(?:[/?#]|$)", url)
    return int(named[1]) if named else _WEB_PORTS.get(scheme_of(url) or "")


def is_loopback(host: str | None) -> bool:
    return host is not None and re.fullmatch(_LOOPBACK, host) is not None


def is_web(address: str) -> bool:
    return scheme_of(address) in _WEB_PORTS


def is_path(word: str) -> bool:
    """Whether a word is clearly a local path."""
    starts = r"[./\\~]|[A-Za-z]:[/\\]|\$\{?(env:)?(HOME|PWD|OLDPWD|TMPDIR|TEMP|USERPROFILE)\b"
    return re.match(starts, word) is not None


def path_under(prefix: str, url: str) -> str | None:
    """What follows `prefix` in a web URL, such as "" or "/a/b". None if the URL lies elsewhere.

    http and https count as the same place. A `*.` in the prefix stands for any subdomain.
    """
    if not is_web(url) or not (host := host_of(url)):
        return None
    _, wildcard, domain = prefix.partition("://*.")
    prefix = f"https://{domain}" if wildcard else prefix
    wanted = host_of(prefix)
    if host != wanted and not (wildcard and host.endswith(f".{wanted}")):
        return None
    ports = {port_of(prefix), port_of(url)}
    if len(ports) > 1 and ports != set(_WEB_PORTS.values()):
        return None
    base, path = _path_of(prefix).rstrip("/"), _path_of(url)
    if "/../" in f"{path}/":  # It could lead out of the prefix.
        return None
    rest = path[len(base) :]
    return rest if path.startswith(base) and rest[:1] in ("", "/", "?", "#") else None


def _path_of(url: str) -> str:
    return re.sub(r"^[^/]*//[^/?#]*", "", url)
