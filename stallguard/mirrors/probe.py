"""Ask mirrors, all at once, for something small."""

import math
import queue
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

import requests

from stallguard.config import Config
from stallguard.mirrors import Mirror, Source, candidates, example_source

SAMPLE_BYTES = 16384
# How long a mirror that is up but lacks the sample waits for a better one.
GRACE = 0.5

_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


class Answer(NamedTuple):
    mirror: Mirror
    # ok; missing (it is up, but lacks the sample); refused; wrong (a web page in place of the
    # data); unreachable; or silent.
    result: str
    seconds: float | None = None
    status: int | None = None

    @property
    def usable(self) -> bool:
        return self.result in ("ok", "missing")


def rank(family: str, config: Config, env: Mapping[str, str], seconds: float) -> list[Answer]:
    """Every mirror of a channel's default source, best first."""
    source = example_source(family)
    answers = _ask_all(candidates(source, config), source, env, seconds, None)
    return list(_one_each(_best_first(answers)))


def usable(
    mirrors: Sequence[Mirror],
    source: Source,
    env: Mapping[str, str],
    seconds: float,
    sample: str | None = None,
) -> Iterator[Mirror]:
    """The mirrors worth a retry, best first, each as soon as it has answered."""
    # These are asked for the very thing that is wanted, so a 404 settles it.
    results = ("ok",) if source.exact else ("ok", "missing")
    answers = _ask_all(mirrors, source, env, seconds, sample)
    return (each.mirror for each in _one_each(a for a in answers if a.result in results))


def _one_each(answers: Iterable[Answer]) -> Iterator[Answer]:
    """A mirror can answer in several layouts. The first answer counts."""
    seen = set()
    for answer in answers:
        if answer.mirror.listed not in seen:
            seen.add(answer.mirror.listed)
            yield answer


def _ask_all(
    mirrors: Sequence[Mirror],
    source: Source,
    env: Mapping[str, str],
    seconds: float,
    sample: str | None,
) -> Iterator[Answer]:
    arrived: queue.SimpleQueue[Answer] = queue.SimpleQueue()

    def ask(mirror: Mirror) -> None:
        arrived.put(_ask(mirror, source.key or "", _address(mirror, source, sample), env, seconds))

    for mirror in mirrors:
        # A name lookup cannot be interrupted, so a late thread must not hold up the exit.
        threading.Thread(target=ask, args=(mirror,), name="stallguard-probe", daemon=True).start()
    deadline = time.monotonic() + seconds
    waiting, poor = list(mirrors), list[Answer]()
    while waiting:
        left = max(deadline - time.monotonic(), 0)
        try:
            answer = arrived.get(timeout=min(left, GRACE))
        except queue.Empty:
            if not left:
                break
            yield from _best_first(answer for answer in poor if answer.usable)
            poor = [answer for answer in poor if not answer.usable]
            continue
        waiting.remove(answer.mirror)
        if answer.result == "ok":
            yield answer
        else:
            poor.append(answer)
    yield from _best_first([*poor, *(Answer(mirror, "silent") for mirror in waiting)])


def _best_first(answers: Iterable[Answer]) -> list[Answer]:
    return sorted(answers, key=lambda a: (a.result != "ok", not a.usable, a.seconds or math.inf))


def _address(mirror: Mirror, source: Source, sample: str | None) -> str:
    return source._replace(sample=sample or source.sample).probe_url(mirror.of(source.urls[0]))


def _ask(mirror: Mirror, family: str, url: str, env: Mapping[str, str], seconds: float) -> Answer:
    started = time.monotonic()
    try:
        with requests.Session() as session:
            session.trust_env = False  # Or it would send what .netrc holds.
            verify = next(filter(None, map(env.get, _CA_VARIABLES)), True)
            with session.get(
                url, stream=True, timeout=seconds, proxies=_proxies(url, env), verify=verify
            ) as response:
                body = next(response.iter_content(SAMPLE_BYTES), b"")
    except requests.Timeout:
        return Answer(mirror, "silent")
    except (OSError, ValueError):
        return Answer(mirror, "unreachable")
    status = response.status_code
    return Answer(mirror, _judge(family, status, body), time.monotonic() - started, status)


def _judge(family: str, status: int, body: bytes) -> str:
    if status == 404:
        return "missing"
    if status != 200:
        return "ok" if (family, status) == ("docker", 401) else "refused"  # Its way to say hello.
    # A parked domain or a login page answers anything. Only pip's index is itself a web page.
    return "wrong" if family != "pip" and _WEB_PAGE.match(body) else "ok"


def _proxies(url: str, env: Mapping[str, str]) -> dict[str, str]:
    """The proxies that the command itself would use, which may not be this process's."""
    named = {
        name.lower()[:-6]: value
        for name, value in sorted(env.items())
        if name.lower().endswith("_proxy") and value
    }
    host = f".{urlsplit(url).hostname}"
    exempt = [name.strip().lstrip("*.") for name in named.pop("no", ",").split(",") if name.strip()]
    return {} if any(not name or host.endswith(f".{name}") for name in exempt) else named
