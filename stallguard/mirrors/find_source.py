"""Find out where a stalled step was downloading from, and whether credentials are involved."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from stallguard.channels import Role, Step, tool_of, upstreams
from stallguard.channels.context import Context
from stallguard.channels.registry import channels
from stallguard.channels.search import urls_in
from stallguard.channels.source import Source
from stallguard.mirrors.catalogue import upstreams_of
from stallguard.parsing.hosts import host_of
from stallguard.redact import mask
from stallguard.stall import Invocation

MAX_NAMED_URLS = 50
_PRIVATE_QUERY = r"\?(?!(raw|download)(=\w{1,5})?(#|$))."


def find_sources(invocation: Invocation) -> list[Source]:
    """Every source that the step may be waiting for, likeliest first. This may run its tool."""
    context = context_of(invocation)
    if not (inner := invocation.inner):
        return _sources_of(context, invocation)
    env = context.env if inner.env is None else inner.env
    nested = Context(inner.step, context.cwd / (inner.cwd or "."), env, nested=True, outer=context)
    sources = _sources_of(nested, invocation)
    if not inner.step.channel:
        return sources
    # A tool hands its own source on to its children, so that is where to change it.
    own = _sources_of(context, invocation)
    return [next((s for s in own if s.urls == each.urls), each) for each in sources]


def named_urls(source: Source) -> list[str]:
    """The URLs in a program's arguments and variables, and in the files that the arguments name."""
    if not (context := source.context):
        return []
    words = context.step.argv[1:]
    return urls_in([*words, *map(context.read, words), *context.env.values()])[:MAX_NAMED_URLS]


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


def _sources_of(context: Context, invocation: Invocation) -> list[Source]:
    found = _ask_channels(context) or [Source(None, tuple(filter(None, [context.step.url])))]
    if _names_another_address(context.step, found):
        found = [source if source.exact else source._replace(private=True) for source in found]
    return [_completed(source, context, invocation) for source in found]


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


def _completed(source: Source, context: Context, invocation: Invocation) -> Source:
    """Add what holds for every tool: credentials in the command, in a URL or in .netrc."""
    step, upstream = context.step, upstreams().get(source.key or "")
    words = " ".join([*step.argv[step.start :], *source.urls])
    logins = {"", *map(host_of, source.urls)}.intersection(context.netrc_hosts())
    stored_login = source.stored_login or bool(logins)
    # Everyone has a login for a site such as GitHub. It does not make a repository private.
    is_open = "" not in logins and any(each.has_proxies for each in upstreams_of(source))
    has_login = stored_login and not is_open
    return source._replace(
        sample=upstream.sample if upstream and source.sample is None else source.sample,
        credentials=source.credentials or has_login or mask(words, invocation.secrets) != words,
        stored_login=stored_login,
        detours=tuple(_completed(each, context, invocation) for each in source.detours),
        # A query may hold a token, whatever its fields are called.
        private=source.private or any(re.search(_PRIVATE_QUERY, url) for url in source.urls),
        known=source.known and all(map(host_of, source.urls)),
        context=source.context or context,
    )
