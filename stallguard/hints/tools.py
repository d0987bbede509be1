"""Hints for a fetch or a search that ran out of time."""

import re
from urllib.parse import unquote

from stallguard import locales
from stallguard.config import Config
from stallguard.hints.templates import MAX_TARGET, chosen, number, shown
from stallguard.parsing.hosts import host_of
from stallguard.redact import mask

_MEANINGLESS = re.compile(r"index|default|home|readme|[\d\W]*|[0-9a-f ]{16,}", re.IGNORECASE)


def fetch(
    config: Config,
    lang: str | None,
    *,
    tool: str,
    target: str,
    seconds: float,
    elapsed: float,
    sources: int | None = None,
) -> str:
    """`sources` is the number of results, if a search replaced the fetch."""
    default = "fetchAlone" if sources is None else "fetch"
    template = chosen(config, "fetch", locales.language(lang), default)
    values = _values(tool, query_for(target), seconds, elapsed)
    return locales.fill(
        template, {**values, "target": shown(target, MAX_TARGET), "sources": sources or 0}
    )


def search(
    config: Config, lang: str | None, *, tool: str, query: str, seconds: float, elapsed: float
) -> str:
    template = chosen(config, "search", locales.language(lang))
    return locales.fill(template, _values(tool, query, seconds, elapsed))


def query_for(url: str) -> str:
    """What to search for in place of a page: the last meaningful part of its path, or its host."""
    path = re.split("[?#]", mask(url))[0].rpartition("://")[2]
    for segment in reversed(path.split("/")[1:]):
        stem = re.sub(r"\.[A-Za-z][A-Za-z0-9]{0,4}$", "", unquote(segment))
        words = " ".join(re.sub(r"[-_+]", " ", stem).split())
        if not _MEANINGLESS.fullmatch(words):
            return words[:MAX_TARGET]
    return host_of(url) or ""


def _values(tool: str, query: str, seconds: float, elapsed: float) -> dict[str, str]:
    times = {"seconds": number(seconds), "elapsed": number(elapsed)}
    return {"tool": tool, "query": shown(query, MAX_TARGET), **times}
