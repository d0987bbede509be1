"""Find the cause of a stall or a failure: first the route, then the host. No mirror is contacted.

Two kinds of evidence are used. The peers of the download's sockets show which hosts it contacted,
and a probe of each of its sources shows which hosts fail.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import wait
from typing import NamedTuple
from weakref import WeakKeyDictionary

from stallguard.channels import tool_of, upstreams
from stallguard.channels.source import Proxy, Source, Switch, edited
from stallguard.mirrors.catalogue import upstreams_of
from stallguard.mirrors.find_source import find_sources, named_urls
from stallguard.mirrors.probe import Probed, network_of, probe_all
from stallguard.mirrors.request import Failure, addresses, connection_failure, in_background
from stallguard.parsing.hosts import host_of, is_loopback, port_of
from stallguard.stall import Stall

# A host that works answers each step of a probe well within this many seconds.
PROBE_SECONDS = 1.5
MAX_PROBED = 8
# If a download went silent in the middle, the source must send this many bytes of a large file too.
DEPTH = 512 << 10

# Codex sets this for a command that it gives no network, as it does by default.
_NO_NETWORK = "CODEX_SANDBOX_NETWORK_DISABLED"

Peers = Sequence[tuple[str, int]]


class Diagnosis(NamedTuple):
    source: Source
    host: str | None = None  # The one to blame. An address, if no name is known to lead there.
    failure: Failure | None = None  # None if it answers a probe, or was not probed.
    proxy: Proxy | None = None  # Set if this proxy is to blame, and not the host.
    through: Proxy | None = None  # The probe failed behind this proxy, so it may be either.
    detour: Source | None = None  # The same source by another route. See `Source.via`.
    detour_answers: bool | None = None  # None if only the user may decide to take it.

    @property
    def is_down(self) -> bool:
        """A mirror that refuses or lacks something is in trouble, but it is up."""
        return self.failure not in (None, "denied", "outdated")


# One stall gets a hint in each language, and perhaps a retry.
_known = WeakKeyDictionary[Stall, Diagnosis]()


def diagnose(
    stall: Stall, seconds: float = PROBE_SECONDS, suspects: Sequence[Source] = (), depth: int = 0
) -> Diagnosis:
    """`suspects` are the sources to consider, by default all. See `probe_all` for `depth`."""
    if stall not in _known:
        sources = suspects or find_sources(stall.invocation)
        is_waiting_for_user = stall.cause in ("prompt", "question")
        if is_waiting_for_user or not stall.invocation.started:  # The network is not the cause.
            return Diagnosis(sources[0], next(map(host_of, sources[0].urls), None))
        if sources[0].context and sources[0].context.variable(_NO_NETWORK):
            return Diagnosis(sources[0], None, "sandbox")
        # A single file is resumed, so it does not matter if the source cuts it off again.
        if stall.phase == "transfer" and not tool_of(stall.invocation.step).output_is_file:
            depth = depth or DEPTH
        _known[stall] = _diagnose(stall, sources[:MAX_PROBED], seconds, depth)
    return _known[stall]


def _diagnose(stall: Stall, sources: Sequence[Source], seconds: float, depth: int) -> Diagnosis:
    peers, through = stall.peers, None
    if proxy := network_of(sources[0]).proxy_for(next(iter(sources[0].urls), "https://")):
        if peers and not any(port == port_of(proxy.url) for _, port in peers):
            sources = [each._replace(proxy=Proxy()) for each in sources]  # The tool ignores it.
        elif failure := connection_failure(proxy.url, seconds):
            return _around_proxy(sources, proxy, failure, seconds)
        else:
            peers, through = (), proxy  # The peers are the proxy's, and say nothing of the host.
    found = _blamed(stall, probe_all(sources, seconds, depth), peers, seconds)
    found = found._replace(through=through if found.is_down else None)
    if not found.is_down or not found.source.detours:
        return found
    others = probe_all(found.source.detours, seconds)
    best = next((each for each in others if each.serves), others[0])
    return found._replace(detour=best.source, detour_answers=best.serves)


def _around_proxy(
    sources: Sequence[Source], proxy: Proxy, failure: Failure, seconds: float
) -> Diagnosis:
    """A proxy may be there for privacy. Only one that has plainly been closed is passed by."""
    direct = [_without_proxy(each, proxy) for each in sources]
    found = Diagnosis(sources[0], None, failure, proxy, detour=direct[0])
    is_closed = failure == "refused" and is_loopback(host_of(proxy.url))
    is_public = all(
        each.is_open and not each.stored_login and upstreams_of(each) for each in sources
    )
    if not is_closed or not is_public:
        return found
    probed = probe_all(direct, seconds)
    worst = next((each for each in probed if each.failure), probed[0])
    return found._replace(detour=worst.source, detour_answers=not worst.failure)


def _without_proxy(source: Source, proxy: Proxy) -> Source:
    assert source.context
    context, step = source.context, source.context.step
    blank = dict.fromkeys(network_of(source).proxy_variables, "")
    argv = step.argv if context.nested else edited(step, last=proxy.options)
    context = context._replace(step=step._replace(argv=argv))
    return source._replace(
        proxy=Proxy(), via=Switch(argv, blank | dict(proxy.env)), context=context
    )


def _blamed(stall: Stall, probed: Sequence[Probed], peers: Peers, seconds: float) -> Diagnosis:
    failed = [each for each in probed if each.failure]
    if not peers:
        result = (failed or probed)[0]
        # A file comes from the last host on the way. Any other silence may be the first one's.
        is_last = result.failure or stall.phase == "transfer"
        return _of(
            result, (result.urls[-1:] if is_last else result.urls[:1]) or result.source.urls[:1]
        )
    # Hosts of one CDN share addresses. The later one on the way is then the likelier.
    visited = [(each, url) for each in probed for url in reversed(each.urls or each.source.urls)]
    contacted = _contacted([url for _, url in visited], peers, seconds)
    for result in failed:
        if result.urls[-1] in contacted:
            return _of(result, result.urls[-1:])
    if suspects := _contacted(contacted, peers[:1], seconds):
        result = next(each for each, url in visited if url == suspects[0])
        return _of(result._replace(failure=None), suspects)
    if failed:  # A name may lead to another address each time, above all with poisoned DNS.
        return _of(failed[0], failed[0].urls[-1:])
    return _unexpected(probed[0].source, peers[0], seconds)


def _of(result: Probed, urls: Sequence[str]) -> Diagnosis:
    """If redirects lead to a place with mirrors, such as a GitHub release, that is the source."""
    source = result.source
    if source.redirected and not upstreams_of(source):
        moved = (source.redirected(url) for url in result.urls[1:])
        known = (each._replace(context=source.context) for each in moved if upstreams_of(each))
        source = next(known, source)._replace(proxy=source.proxy)
    return Diagnosis(source, next(map(host_of, urls), None), result.failure)


def _unexpected(source: Source, peer: tuple[str, int], seconds: float) -> Diagnosis:
    """The download waits for a host that no probe has come to."""
    own = [url for each in upstreams_of(source) for url in each.file_hosts]
    urls = own + named_urls(source)
    for each in () if is_loopback(peer[0]) else upstreams().values():
        urls += [*each.public, *each.file_hosts]
    if not (named := _contacted(urls, [peer], seconds)):
        return Diagnosis(Source(None, context=source.context), peer[0])
    other = Source(None, ("/".join(named[0].split("/")[:3]),), context=source.context)
    (result,) = probe_all([other], seconds)
    return _of(result._replace(source=source) if named[0] in own else result, named)


def _contacted(urls: Iterable[str], peers: Peers, seconds: float) -> list[str]:
    """The URLs whose hosts are among the peers."""
    ports = {port for _, port in peers}
    hosts = {url: host for url in urls if (host := host_of(url)) and port_of(url) in ports}
    lookups = {host: in_background(addresses, host) for host in set(hosts.values())}
    wait(lookups.values(), seconds)
    found = {host: each.result() if each.done() else set() for host, each in lookups.items()}
    return [
        url
        for url, host in hosts.items()
        if any((address, port_of(url)) in peers for address in found[host])
    ]
