"""Ask a source or a mirror whether it answers, and measure how fast it is."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from http import HTTPStatus
from typing import Literal, NamedTuple
from urllib.parse import urljoin, urlsplit

from stallguard.channels import upstreams
from stallguard.channels.source import Mirror, Payload, Source
from stallguard.config import Config
from stallguard.mirrors.catalogue import candidates, example_source, is_mirror, upstreams_of
from stallguard.mirrors.request import (
    Failure,
    Network,
    Reply,
    connection_failure,
    fetch,
    in_background,
)
from stallguard.parsing.hosts import is_web

# A measurement ends after this long or this much. It is enough to get past TCP's slow start.
MEASURE_SECONDS = 2.0
MEASURE_BYTES = 4 << 20
# The start of a sample is enough to tell a web page from data, and to find a link.
SAMPLE_BYTES = 256 << 10
# A package's whole list of versions.
LISTING_BYTES = 16 << 20
MAX_PINS = 40
MAX_REDIRECTS = 5
# A probe has this many steps, such as a look-up or a reply, in which to use up its seconds.
PROBE_STEPS = 4

_WEB_PAGE = rb"(?i)\s*<(!doctype html|html)"
_ARCHIVE_LINK = rb"""["']([^"'\s?#]+\.(?:whl|tgz|tar\.gz|zip))["'#]"""

# A mirror is "missing" if it is up but lacks the sample, and "wrong" if it sends a web page
# instead of the data, as a parked domain or a login page does.
Result = Literal["ok", "missing", "refused", "wrong", "unreachable", "silent"]


class Answer(NamedTuple):
    mirror: Mirror
    result: Result
    reply: Reply | None = None


class Probed(NamedTuple):
    """What a probe of a source has found."""

    source: Source
    urls: tuple[str, ...] = ()  # Those that were asked, in order.
    failure: Failure | None = None  # Of the last. None if it answers, even with a 404 or a 429.
    serves: bool = False  # It has the sample, and wants no login for it.


def network_of(source: Source) -> Network:
    return Network(source.context.env if source.context else {}, source.proxy)


def ask_mirror(mirror: Mirror, source: Source, network: Network, seconds: float) -> Answer:
    reply = fetch(source.probe_url(mirror.of(source.urls[0])), network, seconds, _amount(source))
    upstream = upstreams().get(mirror.key) or upstreams().get(source.key or "")
    result: Result = "ok"
    if reply.status is None:
        return Answer(mirror, "silent" if reply.failure == "silent" else "unreachable")
    if reply.status not in (upstream.ok_statuses if upstream else (200,)):
        result = "missing" if reply.status == HTTPStatus.NOT_FOUND else "refused"
    elif re.match(_WEB_PAGE, reply.body) and not (upstream and upstream.serves_html):
        result = "wrong"
    return Answer(mirror, result, reply)


def probe_all(sources: Sequence[Source], seconds: float, depth: int = 0) -> list[Probed]:
    """Follow each source as its tool would: through redirects, and on to a file that it lists.

    With `depth`, that many bytes of the file are fetched, to see if they break off.
    """
    latest = [Probed(each) for each in sources]

    def follow(index: int) -> None:
        for step in _steps(sources[index], seconds, depth):
            latest[index] = step

    wait([in_background(follow, index) for index in range(len(sources))], PROBE_STEPS * seconds)
    return list(latest)


def lacks_version(source: Source, seconds: float) -> bool:
    """Whether a public mirror has a package that is wanted, but not in the wanted version."""

    def lacks(path: str, version: str) -> bool:
        url = source._replace(sample=path).probe_url(source.urls[0])
        reply = fetch(url, network_of(source), seconds, LISTING_BYTES)
        is_whole = reply.status == HTTPStatus.OK and reply.length in (None, reply.received)
        pattern = rf"(?<![\d.]){re.escape(version)}(?!\d)".encode()
        return is_whole and not reply.failure and not re.search(pattern, reply.body)

    pins = source.pins[:MAX_PINS] if is_mirror(source) else ()
    return any(each.result() for each in [in_background(lacks, *pin) for pin in pins])


def _steps(source: Source, seconds: float, depth: int) -> Iterator[Probed]:
    """Yields the result so far, which says "silent" before each request, in case that hangs."""
    if source.server:
        yield Probed(source, (source.server,), "silent")
        failure = connection_failure(source.server, seconds)
        yield Probed(source, (source.server,), failure, serves=not failure)
        return
    asked: tuple[str, ...] = ()
    for url in filter(is_web, source.urls):
        request: Payload | None = _safe_url(source, url), None
        is_own = bool(source.sample) or _is_published(source, url)
        most, is_listed = _amount(source, depth) if is_own else 0, False
        for _ in range(MAX_REDIRECTS + 1):
            if not request:
                break
            asked += (request[0],)
            yield Probed(source, asked, "silent")
            reply = fetch(request[0], network_of(source), seconds, most, request[1], False)
            failure = _failure(reply, source, is_listed)
            yield Probed(source, asked, failure, serves=reply.status == HTTPStatus.OK)
            if failure:
                return
            if reply.location and (is_own or source.redirected):
                request = reply.location, None
                continue
            request = None if is_listed else _payload(source, reply)
            if request and request[1] and not depth:
                break  # A POST makes the server do real work, so it only tests a transfer.
            most, is_listed = max(depth, 1), True


def measure(answer: Answer, source: Source) -> Reply | None:
    """Download the start of something large from a mirror that has answered."""
    if not answer.reply:
        return None
    url, post = _payload(source, answer.reply) or (answer.reply.url, None)
    reply = fetch(url, network_of(source), MEASURE_SECONDS, MEASURE_BYTES, post)
    return reply if reply.status == HTTPStatus.OK and not reply.failure else None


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


def _amount(source: Source, depth: int = 0) -> int:
    """A sample is read for its links. The wanted file itself may be large: its start is enough."""
    return SAMPLE_BYTES if source.sample else max(depth, 1)


def _is_published(source: Source, url: str) -> bool:
    """Any other address of a single file may be signed, or work only once."""
    return "?" not in url and bool(upstreams_of(source))


def _safe_url(source: Source, url: str) -> str:
    if not source.sample and not _is_published(source, url) and not source.redirected:
        return _root(url)
    return source.probe_url(urljoin(_root(url), urlsplit(url).path))


def _root(url: str) -> str:
    """Without the login that the URL may hold."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"


def _failure(reply: Reply, source: Source, is_listed: bool) -> Failure | None:
    """`is_listed` says that the source's own sample has named this file."""
    if reply.status is None or (reply.failure and (reply.received or reply.failure == "reset")):
        return reply.failure
    if reply.status == HTTPStatus.NOT_IMPLEMENTED:  # A healthy server that does not know HEAD.
        return None
    if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "error"
    if reply.status in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS) and is_mirror(source):
        return "denied"
    is_lost = is_listed and reply.status == HTTPStatus.NOT_FOUND and is_mirror(source)
    return "outdated" if is_lost else None


def _payload(source: Source, reply: Reply) -> Payload | None:
    """Something large that a sample leads to."""
    if reply.status != HTTPStatus.OK:
        return None
    if source.payload:
        return source.payload(reply.url, reply.body)
    links = re.findall(_ARCHIVE_LINK, reply.body) if source.sample else []
    return (urljoin(reply.url, links[-1].decode(errors="replace")), None) if links else None
