"""Search a tool's options, variables and files as text, where the tool cannot be asked.

The search looks for every URL or secret that could apply. One too many costs a mirror that is not
offered, while one too few would leak it.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from stallguard.channels.source import Form, Source
from stallguard.channels.spec import Upstream
from stallguard.parsing.hosts import path_under

if TYPE_CHECKING:
    from stallguard.channels.context import Context

BLOCK = r".*(?:\n[ \t\]-].*)*"  # A value, with the lines that continue it.
TABLE = r".*(?:\n(?!\[).*)*"  # A TOML table.


class Search(NamedTuple):
    """Each pattern matches from the start of a line, in any letter case."""

    variables: str = ""  # A pattern for the prefix of the tool's variables.
    files: tuple[str, ...] = ()  # Strongest first. See `Context.paths`.
    primary: str = ""  # The source that a mirror replaces. Only the strongest one counts.
    extra: str = ""  # Sources that are asked as well.
    secret: str = ""  # Credentials that the tool would use for any source.

    def texts(self, context: "Context") -> list[str]:
        """The options, the variables and each file, strongest first, as lines of `name=value`."""
        options = [f"{o.name.lstrip('-')}={o.value or ''}" for o in context.step.arguments.options]
        variables = [
            f"{name[prefix.end() :]}={value}"
            for name, value in context.env.items()
            if self.variables and value and (prefix := re.match(self.variables, name, re.I))
        ]
        return ["\n".join(reversed(options)), "\n".join(variables), *context.texts(*self.files)]

    def sources(self, context: "Context", upstream: Upstream, form: Form | None) -> list[Source]:
        texts = self.texts(context)
        setting = next(filter(None, (matches(self.primary, text) for text in texts)), [])
        primary = urls_in(setting)
        extra = urls_in(block for text in texts for block in matches(self.extra, text))
        source = Source(
            upstream.key,
            (*primary[:1],) or upstream.public[:1],
            form,
            credentials=any(matches(self.secret, text) for text in texts),
            known=bool(primary or not setting),  # A setting may be a variable, or a local folder.
            private=not all(is_public(upstream, url) for url in (*primary[1:], *extra)),
        )
        return [source]


def roots(upstream: Upstream) -> dict[str, str]:
    """The URL prefixes of an upstream and of its well-known mirrors, each with its mirror path."""
    copies = (each for each in (*upstream.mirrors, *upstream.known_mirrors) if "{" not in each)
    return {prefix: upstream.paths.get(prefix, "") for prefix in (*upstream.public, *copies)}


def is_public(upstream: Upstream, url: str) -> bool:
    """Whether an address is on the upstream, or on a well-known mirror of it."""
    is_under = any(path_under(root, url) is not None for root in roots(upstream))
    return is_under and re.search(upstream.pattern, url) is not None


def user_files(name: str) -> tuple[str, ...]:
    """Where each system keeps a user's configuration file."""
    folders = ("$XDG_CONFIG_HOME", "~/.config", "~/Library/Application Support", "$APPDATA")
    return tuple(f"{folder}/{name}" for folder in folders)


def matches(pattern: str, text: str) -> list[str]:
    """Each match, without its comments."""
    found = re.finditer(rf"^[ \t\"-]{{0,16}}(?:{pattern})", text, re.I | re.M) if pattern else ()
    return [re.sub(r"(?m)(^|\s)#.*", "", match[0]) for match in found]


def urls_in(texts: Iterable[str]) -> list[str]:
    found = (url for text in texts for url in re.findall(r"""(?i)https?://[^\s,|"'<>\]]+""", text))
    return list(dict.fromkeys(found))
