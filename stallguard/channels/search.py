"""Find a tool's sources and credentials in its options and its configuration.

Where the tool can print its effective configuration, that is what gets searched. Otherwise, or if
it is not installed, its variables and files are. The search looks for every URL or secret that
could apply: one too many costs a mirror that is not offered, while one too few would leak it.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from stallguard.channels.context import Context
from stallguard.channels.source import Form, Mirror, Proxy, Root, Source
from stallguard.channels.spec import Upstream
from stallguard.parsing.hosts import host_of, path_under

BLOCK = r".*(?:\n[ \t\]-].*)*"  # A value, with the lines that continue it.
TABLE = r".*(?:\n(?!\[).*)*"  # A TOML table.


class Found(NamedTuple):
    primary: str | None  # None if the tool has its default source.
    extra: list[str]
    credentials: bool
    known: bool = True  # False if the primary source is set to something that is no web URL.
    text: str = ""  # All that was searched.

    def source(self, upstream: Upstream, form: Form | None) -> Source:
        """The primary source, of a tool that asks each of its sources for every name."""
        return Source(
            upstream.key,
            (self.primary or upstream.public[0],),
            form,
            credentials=self.credentials,
            known=self.known,
            private=any(may_be_private(upstream, url) for url in self.extra if url != self.primary),
        )


class Lookup(NamedTuple):
    """Each pattern matches from the start of a line, in any letter case."""

    variables: str = ""  # A pattern for the prefix of the tool's variables.
    files: tuple[str, ...] = ()  # Strongest first. See `Context.paths`.
    primary: str = ""  # The source that a mirror replaces. Only the strongest one counts.
    extra: str = ""  # Sources that are asked as well.
    secret: str = ""  # Credentials that the tool would use for any source.
    # The tool's own account of its settings, strongest first. None if it gives none.
    ask: Callable[[Context], str | None] | None = None

    def texts(self, context: Context) -> list[str]:
        """The options and then the settings, strongest first, as lines such as `name=value`."""
        given = reversed(context.step.arguments.options)
        options = "\n".join(f"{name.lstrip('-')}={value or ''}" for name, value, _ in given)
        if self.ask and (answer := self.ask(context)) is not None:
            return [options, answer]
        variables = [
            f"{name[prefix.end() :]}={value}"
            for name, value in context.env.items()
            if self.variables and value and (prefix := re.match(self.variables, name, re.I))
        ]
        return [options, "\n".join(variables), *context.texts(*self.files)]

    def run(self, context: Context) -> Found:
        texts = self.texts(context)
        setting = [each for text in texts for each in matches(self.primary, text)][:1]
        primary = urls_in(setting)
        return Found(
            primary[0] if primary else None,
            urls_in(block for text in texts for block in matches(self.extra, text)),
            credentials=any(matches(self.secret, text) for text in texts),
            known=bool(primary or not setting),
            text="\n".join(texts),
        )


def roots(upstream: Upstream) -> dict[str, Root]:
    """The URL prefixes of an upstream and of its well-known mirrors."""
    public = {url: Root(url, upstream.folder_of(url)) for url in upstream.public}
    found = dict(public)
    for copy in (*upstream.mirrors, *upstream.known_mirrors):
        if "{" not in copy:
            found[copy.rstrip("/")] = Root(upstream.public[0])
        for url in upstream.public if "{" in copy else ():
            found.setdefault(Mirror(upstream.key, copy, copy, public).of(url), public[url])
    return found


def is_public(upstream: Upstream, url: str) -> bool:
    """Whether an address is on the upstream, or on a well-known mirror of it."""
    # The pattern comes first, since the prefixes may have to be learned from a tool.
    is_alike = re.search(upstream.pattern, url) is not None
    return is_alike and any(path_under(root, url) is not None for root in roots(upstream))


def may_be_private(upstream: Upstream, url: str) -> bool:
    return not is_public(upstream, url) and host_of(url) not in upstream.neighbours


def grouped(upstream: Upstream, urls: Iterable[str]) -> list[tuple[str, ...]]:
    """The addresses of each source. The upstream's go together, as one mirror has them all."""
    unique = list(dict.fromkeys(urls))
    public = tuple(url for url in unique if is_public(upstream, url))
    return list(dict.fromkeys(public if url in public else (url,) for url in unique))


def user_files(name: str) -> tuple[str, ...]:
    """Where each system keeps a user's configuration file."""
    folders = ("$XDG_CONFIG_HOME", "~/.config", "~/Library/Application Support", "$APPDATA")
    return tuple(f"{folder}/{name}" for folder in folders)


def matches(pattern: str, text: str) -> list[str]:
    """Each match, without its comments."""
    found = re.finditer(rf"^[ \t\"-]{{0,16}}(?:{pattern})", text, re.I | re.M) if pattern else ()
    return [re.sub(r"(?m)(^|\s)#.*", "", match[0]) for match in found]


def proxy_in(text: str, off: Proxy, names: str = "(?:https.)?proxy") -> Proxy | None:
    """The proxy that a tool's settings name, if any. `off` has the other fields."""
    settings = matches(rf"""(?:{names})["']?[ =:]+["']?[^\s"']+:\d+""", text)
    url = re.sub(rf"""(?i)^\W*(?:{names})["' =:]+""", "", settings[0]) if settings else ""
    return off._replace(url=url) if url else None


def urls_in(texts: Iterable[str]) -> list[str]:
    pattern = r"""(?i)https?://[^\s,|"'<>)\]]+"""
    return list(dict.fromkeys(url for text in texts for url in re.findall(pattern, text)))
