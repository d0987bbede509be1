"""Find out where a stalled step was downloading from, and whether credentials are involved."""

import contextlib
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from concurrent import futures
from pathlib import Path
from string import Template
from weakref import WeakKeyDictionary

from stallguard.channels import Role, Step, tool_of, upstreams
from stallguard.channels.context import Context
from stallguard.channels.registry import channels
from stallguard.channels.search import urls_in
from stallguard.channels.source import Source
from stallguard.parsing.hosts import host_of, port_of
from stallguard.redact import mask
from stallguard.stall import Invocation, Stall

# Sources that work answer well within this. It is added to the wait only if two are silent.
PROBE_SECONDS = 1.5
# Once all but one have answered, that one gets this long to show that it works too.
GRACE_SECONDS = 0.3
MAX_PROBED = 8
_PRIVATE_QUERY = r"\?(?!(raw|download)(=\w{1,5})?(#|$))."

# Asking a tool takes time, and one stall gets a hint in each language and perhaps a retry.
_found = WeakKeyDictionary[Stall, list[Source]]()
_located = WeakKeyDictionary[Stall, Source]()


def locate(stall: Stall) -> Source:
    """The source that stalled. This may run the tool, and probe its sources if it has several."""
    if stall not in _located:
        sources = find_sources(stall)
        connected = [source for source in sources if _is_connected(source, stall.peers)]
        suspects = connected or sources
        is_in_doubt = len(suspects) > 1 and stall.peers and stall.cause in ("silent", "trickle")
        _located[stall] = _first_unreachable(suspects) if is_in_doubt else suspects[0]
    return _located[stall]


def find_sources(stall: Stall) -> list[Source]:
    """Every source that the stalled process may be waiting for, likeliest first. Never empty."""
    if stall not in _found:
        _found[stall] = _find(stall)
    return _found[stall]


def _find(stall: Stall) -> list[Source]:
    context = context_of(stall.invocation)
    if stall.invocation.started and not stall.peers and _lacks_project(context):
        return [Source(None, context=context)]
    if inner := stall.invocation.inner:
        env = context.env if inner.env is None else inner.env
        cwd = context.cwd / (inner.cwd or ".")
        context = Context(inner.step, cwd, env, nested=True, outer=context)
    sources = _sources_of(context, stall)
    if inner and inner.step.channel == stall.invocation.step.channel:
        # A tool hands its own source on to its children, so that is where to change it.
        own = _sources_of(context_of(stall.invocation), stall)
        sources = [next((s for s in own if s.urls == each.urls), each) for each in sources]
    return sorted(sources, key=lambda source: not _is_connected(source, stall.peers))


def context_of(invocation: Invocation) -> Context:
    """The step, with the folder and the variables that it ran with."""
    env: Mapping[str, str] = os.environ if invocation.env is None else invocation.env
    own = {
        name: Template(value).safe_substitute(env) for name, value in invocation.step.env.items()
    }
    # Where the line computed a value, the process has the true one.
    own = {name: value for name, value in own.items() if "$" not in value or name not in env}
    cwd = Path(os.path.abspath(invocation.cwd or "."))
    return Context(invocation.expanded, cwd, {**env, **own}, started=invocation.started)


def _lacks_project(context: Context) -> bool:
    """Whether the step fails for want of its project file, whatever the state of the network."""
    names = tool_of(context.step).needs(context.step).split()
    may_name_another = any(option.value for option in context.step.arguments.options)
    paths = [path for name in names for path in context.paths(name)]
    return bool(names) and not may_name_another and not any(path.exists() for path in paths)


def _first_unreachable(sources: list[Source]) -> Source:
    """The likeliest of those that do not answer, or else the likeliest of all."""
    # Slow to import, and most commands have one source.
    from stallguard.mirrors.probe import source_failure
    from stallguard.mirrors.request import in_background

    probes = [in_background(source_failure, each, PROBE_SECONDS) for each in sources[:MAX_PROBED]]
    with contextlib.suppress(futures.TimeoutError):
        for _ in itertools.islice(futures.as_completed(probes, PROBE_SECONDS), len(probes) - 1):
            pass
        futures.wait(probes, GRACE_SECONDS)
    pairs = zip(sources, probes, strict=False)
    return next((each for each, probe in pairs if not probe.done() or probe.result()), sources[0])


def _sources_of(context: Context, stall: Stall) -> list[Source]:
    found = _ask_channels(context) or [Source(None, tuple(filter(None, [context.step.url])))]
    if _names_another_address(context.step, found):
        found = [source if source.exact else source._replace(private=True) for source in found]
    return [_completed(source, context, stall) for source in found]


def _names_another_address(step: Step, sources: Sequence[Source]) -> bool:
    """An option that we do not know may name a source that we have missed."""
    hosts = {host_of(url) for source in sources for url in source.urls}
    values = (value for name, value, _ in step.arguments.options if value and "proxy" not in name)
    return any(host_of(url) not in hosts for url in urls_in(values))


def _ask_channels(context: Context) -> Sequence[Source]:
    find = tool_of(context.step).sources
    if find and context.step.role is not Role.OTHER:
        return find(context)
    finders = (each.script_sources for each in channels() if each.script_sources)
    return [source for finder in finders for source in finder(context)]


def _completed(source: Source, context: Context, stall: Stall) -> Source:
    """Add what holds for every tool: credentials in the command, in a URL or in .netrc."""
    step, upstream = context.step, upstreams().get(source.key or "")
    words = " ".join([*step.argv[step.start :], *source.urls])
    has_login = any(context.has_netrc_login(host_of(url)) for url in source.urls)
    return source._replace(
        sample=upstream.sample if upstream and source.sample is None else source.sample,
        credentials=source.credentials
        or has_login
        or mask(words, stall.invocation.secrets) != words,
        # A query may hold a token, whatever its fields are called.
        private=source.private or any(re.search(_PRIVATE_QUERY, url) for url in source.urls),
        known=source.known and all(map(host_of, source.urls)),
        context=source.context or context,
    )


def _is_connected(source: Source, peers: Sequence[tuple[str, int]]) -> bool:
    """Names are not looked up, so only a port or a literal address tells sources apart."""
    for url in source.urls:
        host = host_of(url) or ""
        is_literal = ":" in host or host.replace(".", "").isdigit()
        if any(port == port_of(url) and (host == at or not is_literal) for at, port in peers):
            return True
    return False
