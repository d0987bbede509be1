"""Which mirrors may stand in for a source. A mirror stands in only for what it mirrors."""

import re
from collections.abc import Iterator, Mapping, Sequence

from stallguard.channels import upstreams
from stallguard.channels.search import is_public, roots
from stallguard.channels.source import FIELD, Mirror, Root, Source
from stallguard.channels.spec import Upstream
from stallguard.config import Config
from stallguard.parsing.hosts import host_of, path_under


def candidates(source: Source, config: Config) -> list[Mirror]:
    """Best first, and without the mirror that the source already is."""
    if source.credentials or not source.known or not source.urls:
        return []
    url = source.urls[0]
    # An operator's mirrors tend to fail together, so those of the one that stalled come last.
    ranked = sorted(
        _ranked(source, config),
        key=lambda pair: (operator(pair[1].name) == operator(url), pair[0]),
    )
    by_address: dict[str, Mirror] = {}
    for _, mirror in ranked:
        if path_under(mirror.name, url) is None:
            by_address.setdefault(mirror.of(url), mirror)
    return list(by_address.values())


def upstreams_of(source: Source) -> list[Upstream]:
    """The public upstreams that hold all of a source, the one with the narrowest prefix first."""
    holding = [
        upstream
        for upstream in upstreams().values()
        if source.urls
        and (upstream.key == source.key or upstream.any_tool)
        and all(is_public(upstream, url) for url in source.urls)
    ]
    return sorted(holding, key=lambda upstream: -_prefix_length(upstream, source.urls[0]))


def is_mirror(source: Source) -> bool:
    """Whether a source is itself a well-known public mirror."""
    originals = [root for upstream in upstreams_of(source) for root in upstream.public]
    return bool(originals) and all(path_under(root, source.urls[0]) is None for root in originals)


def original(source: Source) -> list[Mirror]:
    """For a source that is a public mirror: the upstream itself, as one more stand-in."""
    if not source.is_open or not is_mirror(source):
        return []
    upstream = upstreams_of(source)[0]
    return [Mirror(upstream.key, upstream.public[0], "{url}", roots(upstream))]


def example_source(key: str) -> Source:
    """A source on which the mirrors under a key of `mirrors` can be compared."""
    if not (upstream := upstreams().get(key)):
        return Source(None, (key,), sample="")
    return Source(key, (upstream.example or upstream.public[0],), sample=upstream.sample)


def _ranked(source: Source, config: Config) -> Iterator[tuple[int, Mirror]]:
    """Each mirror in each layout, with the layout's rank: 0 for the likeliest."""
    url = source.urls[0]
    if (found := config.prefix_mirrors(url)) and path_under(found[0], url) is not None:
        prefix, _, listed = found
        yield from _laid_out(prefix, listed, {prefix: Root(prefix)}, None, url)
    for upstream in [] if source.private else upstreams_of(source):
        chosen = config.mirrors_for(upstream.key)
        listed = upstream.mirrors if chosen is None else chosen
        yield from _laid_out(upstream.key, listed, roots(upstream), upstream, url)


def _laid_out(
    key: str, listed: Sequence[str], prefixes: Mapping[str, Root], like: Upstream | None, url: str
) -> Iterator[tuple[int, Mirror]]:
    for each in listed:
        if like and like.layouts:
            layouts = like.layouts(each, url)
        else:
            layouts = [each if re.search(FIELD, each) else f"{each.rstrip('/')}/{{path}}"]
        yield from enumerate(Mirror(key, each, layout, prefixes) for layout in layouts)


def operator(url: str) -> str:
    """The domain that someone registered, such as example.org or example.edu.cn."""
    return re.sub(r".*?([\w-]+(\.(edu|com))?\.[a-z]+)$", r"\1", host_of(url) or "")


def _prefix_length(upstream: Upstream, url: str) -> int:
    return max(len(root) for root in roots(upstream) if path_under(root, url) is not None)
