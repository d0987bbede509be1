"""Ask a source or a mirror whether it answers, and measure how fast it is."""

import math
import re
from collections.abc import Mapping
from concurrent.futures import wait
from typing import Literal, NamedTuple
from urllib.parse import urljoin, urlsplit

from stallguard.channels import upstreams
from stallguard.channels.source import Payload
from stallguard.config import Config
from stallguard.mirrors import Mirror, Source, candidates, example_source, upstreams_of
from stallguard.mirrors.request import (
    KEPT_BYTES,
    Failure,
    Network,
    Reply,
    fetch,
    greeting_failure,
    in_background,
)
from stallguard.parsing.hosts import is_web

# A measurement ends after this long or this much. It is enough to get past TCP's slow start.
MEASURE_SECONDS = 2.0
MEASURE_BYTES = 4 << 20
# From here on, a status says that the server or a proxy could not do its job.
SERVER_ERROR = 500
NOT_FOUND = 404

_WEB_PAGE = rb"(?i)\s*<(!doctype html|html)"
_ARCHIVE_LINK = rb"""["']([^"'\s?#]+\.(?:whl|tgz|tar\.gz|zip))["'#]"""

# A mirror is "missing" if it is up but lacks the sample, and "wrong" if it sends a web page
# instead of the data, as a parked domain or a login page does.
Result = Literal["ok", "missing", "refused", "wrong", "unreachable", "silent"]


class Answer(NamedTuple):
    mirror: Mirror
    result: Result
    reply: Reply | None = None


def route_of(source: Source) -> Network:
    return Network(source.context.env if source.context else {}, source.proxy)


def ask_mirror(mirror: Mirror, source: Source, route: Network, seconds: float) -> Answer:
    reply = fetch(source.probe_url(mirror.of(source.urls[0])), route, seconds, _amount(source))
    upstream = upstreams().get(mirror.key) or upstreams().get(source.key or "")
    result: Result = "ok"
    if reply.status is None:
        return Answer(mirror, "silent" if reply.failure == "silent" else "unreachable")
    if reply.status not in (upstream.ok_statuses if upstream else (200,)):
        result = "missing" if reply.status == NOT_FOUND else "refused"
    elif re.match(_WEB_PAGE, reply.body) and not (upstream and upstream.serves_html):
        result = "wrong"
    return Answer(mirror, result, reply)


def can_probe(source: Source) -> bool:
    return bool(source.ssh) or any(map(is_web, source.urls))


def source_failure(source: Source, seconds: float, depth: int = 0) -> Failure | None:
    """Why the source cannot be reached. None if it answers, even with a 404 or a refusal.

    With `depth`, that many bytes of a large file are fetched too, to see if they break off.
    """
    if source.ssh:
        return greeting_failure(source.ssh, seconds)
    route = route_of(source)
    for url in filter(is_web, source.urls):
        reply = fetch(_safe_url(source, url), route, seconds, _amount(source), redirects=False)
        if failure := _failure(reply):
            return failure
        # Indexes and release pages often keep their files on another host, which is blocked alone.
        large = _payload(source, reply)
        files = _root(large[0] if large else reply.url)
        if files != _root(url) and (failure := _failure(fetch(files, route, seconds, most=0))):
            return failure
        if not source.sample and _is_published(source, url):
            large = _safe_url(source, url), None
        if depth and large:
            reply = fetch(large[0], route, MEASURE_SECONDS, depth, large[1])
            # A server that is slow to begin has not broken off.
            if reply.failure == "reset" or (reply.failure and reply.received):
                return reply.failure
    return None


def measure(answer: Answer, source: Source) -> Reply | None:
    """Download the start of something large from a mirror that has answered."""
    if not answer.reply:
        return None
    url, post = _payload(source, answer.reply) or (answer.reply.url, None)
    reply = fetch(url, route_of(source), MEASURE_SECONDS, MEASURE_BYTES, post)
    return reply if reply.status == 200 and not reply.failure else None


def rank(key: str, config: Config, env: Mapping[str, str], seconds: float) -> list[Answer]:
    """Every mirror under a key of `mirrors`, best first."""
    source = example_source(key)
    mirrors = candidates(source, config)
    asked = {
        in_background(ask_mirror, each, source, Network(env), seconds): each for each in mirrors
    }
    wait(asked, seconds)
    answers = [f.result() if f.done() else Answer(mirror, "silent") for f, mirror in asked.items()]
    best: dict[str, Answer] = {}
    for answer in sorted(answers, key=_order):  # A mirror is asked in each layout that it may have.
        best.setdefault(answer.mirror.listed, answer)
    return list(best.values())


def _order(answer: Answer) -> tuple[bool, bool, float]:
    seconds = answer.reply.seconds if answer.reply else math.inf
    return answer.result != "ok", answer.result != "missing", seconds


def _amount(source: Source) -> int:
    """A sample is read for its links. The wanted file itself may be large: its start is enough."""
    return KEPT_BYTES if source.sample else 1


def _is_published(source: Source, url: str) -> bool:
    """Any other address of a single file may be signed, or work only once."""
    return "?" not in url and bool(upstreams_of(source))


def _safe_url(source: Source, url: str) -> str:
    if not source.sample and not _is_published(source, url):
        return _root(url)
    return source.probe_url(urljoin(_root(url), urlsplit(url).path))


def _root(url: str) -> str:
    """Without the login that the URL may hold."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"


def _failure(reply: Reply) -> Failure | None:
    return reply.failure or ("refused" if (reply.status or 0) >= SERVER_ERROR else None)


def _payload(source: Source, reply: Reply) -> Payload | None:
    """Something large that a sample leads to."""
    if source.payload:
        return source.payload(reply.url, reply.body)
    links = re.findall(_ARCHIVE_LINK, reply.body) if source.sample else []
    return (urljoin(reply.url, links[-1].decode(errors="replace")), None) if links else None
