"""Readers: each turns one value, as a person typed it, into the value to use. No I/O."""

import math
import re
from collections.abc import Callable
from typing import Any

from stallguard.config.problems import Key, Problem
from stallguard.locales import PLACEHOLDER

MAX_BUDGET = 3600
MAX_TEMPLATE = 4000
DISPLAYS = ("dot", "icon", "avatar")

_YES = ("true", "on", "yes", "1")
_NO = ("false", "off", "no", "0")
_DEFAULT_PORTS = {"http": 80, "https": 443}

# A reader takes the value, its key and the list of warnings. It returns None for "use the
# default", and raises ConfigError for a value that makes no sense.
Reader = Callable[[Any, Key, list[Problem]], Any]


def flag(value: Any, key: Key, warnings: list[Problem]) -> bool:
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        raise Problem("needsFlag", key).error()
    return word in _YES


def number(value: Any, key: Key, warnings: list[Problem]) -> int:
    try:
        return math.floor(float(str(value)) + 0.5)  # round() would turn 2.5 into 2.
    except (ValueError, OverflowError):
        raise Problem("needsNumber", key).error() from None


def budget(value: Any, key: Key, warnings: list[Problem]) -> int:
    seconds = number(value, key, warnings)
    allowed = min(max(seconds, 1), MAX_BUDGET)
    if allowed != seconds:
        warnings.append(Problem("outOfRange", key, {"most": MAX_BUDGET, "used": allowed}))
    return allowed


def timer(value: Any, key: Key, warnings: list[Problem]) -> int | None:
    """As `budget`, but a value below 1 is ignored, as dsh-stall-guard ignores it."""
    if number(value, key, warnings) >= 1:
        return budget(value, key, warnings)
    warnings.append(Problem("belowOne", key, {"most": MAX_BUDGET}))
    return None


def count(value: Any, key: Key, warnings: list[Problem]) -> int:
    if (whole := number(value, key, warnings)) < 0:
        raise Problem("needsCount", key).error()
    return whole


def cap(value: Any, key: Key, warnings: list[Problem]) -> int | None:
    if str(value).strip().lower() in (*_NO, "0.0"):
        return None
    seconds = count(value, key, warnings)
    if float(value) >= 1:
        return seconds
    warnings.append(Problem("needsCap", key))  # Rounding it up would abort every download.
    return None


def display(value: Any, key: Key, warnings: list[Problem]) -> str:
    if (word := str(value).strip().lower()) not in DISPLAYS:
        raise Problem("needsChoice", key, {"choices": ", ".join(DISPLAYS)}).error()
    return word


def template(placeholders: tuple[str, ...]) -> Reader:
    def read(value: Any, key: Key, warnings: list[Problem]) -> str:
        if not isinstance(value, str):
            raise Problem("needsText", key).error()
        text = value.replace("\r\n", "\n")
        if len(text) > MAX_TEMPLATE:
            warnings.append(Problem("longTemplate", key, {"most": MAX_TEMPLATE}))
            text = text[:MAX_TEMPLATE]
        for name in sorted(set(PLACEHOLDER.findall(text)) - set(placeholders)):
            warnings.append(Problem("noPlaceholder", key, {"name": f"{{{{{name}}}}}"}))
        return text if text.strip() else ""

    return read


def mirror_list(value: Any, key: Key, warnings: list[Problem]) -> tuple[str, ...] | None:
    name = key[-1]
    if is_prefix(name) and not plain_prefix(name):
        # The warning leaves the key out, because it may hold a password.
        warnings.append(Problem("badPrefix", key[:-1]))
        return None
    urls = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(url, str) and _is_web_url(url.strip()) for url in urls):
        return tuple(dict.fromkeys(url.strip() for url in urls))
    if is_prefix(name) or name in mirror_names():
        raise Problem("needsUrls", key).error()
    warnings.append(Problem("unknownKey", key))  # A comment, for example.
    return None


def mirror_names() -> tuple[str, ...]:
    """The keys of `mirrors` that are not URL prefixes."""
    # Every guarded command reads the settings, and most end before they need the channels.
    from stallguard.channels import mirror_keys

    return mirror_keys()


def is_prefix(mirror_key: str) -> bool:
    return "://" in mirror_key


def plain_prefix(url: str) -> str | None:
    """The one spelling of a URL prefix, or None if it has a login or a query, or is not a URL."""
    base = split_url(url)
    return base[0] + base[1].rstrip("/") if base and not re.search(r"[?#]|//[^/]*@", url) else None


def split_url(url: str) -> tuple[str, str] | None:
    """A URL's origin, in lower case and with no login or default port, and then the rest."""
    from urllib.parse import urlsplit  # Slow to load, and only needed where mirrors are set.

    url = url.strip()
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if not host or port == 0 or not url.isprintable() or re.search(r"[\s\"'\\]", url):
        return None
    host = f"[{host}]" if ":" in host else host
    suffix = "" if port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{port}"
    return f"{parts.scheme}://{host}{suffix}", url[len(f"{parts.scheme}://{parts.netloc}") :]


def _is_web_url(url: str) -> bool:
    return url.lower().startswith(("http://", "https://")) and split_url(url) is not None
