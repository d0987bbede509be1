"""Where a download comes from, a mirror of that, and a command rewritten to use the mirror."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stallguard.channels.context import Context
from stallguard.channels.spec import Text
from stallguard.parsing.hosts import path_under
from stallguard.parsing.step import Step, Word

if TYPE_CHECKING:
    from pathlib import Path

FIELD = r"\{(url|host|path)\}"
TEMPORARY_FILE = Word("$f")
# A URL, and for a POST its content type and body.
Payload = tuple[str, tuple[str, bytes] | None]


class Proxy(NamedTuple):
    """A proxy that a tool is set to use. Without a URL, it says that the tool uses none."""

    url: str = ""
    setting: str = ""  # Where it is set. Empty for the system's settings.
    # How one command goes without it.
    options: tuple[str, ...] = ()
    env: Mapping[str, str] = {}


class Source(NamedTuple):
    """One place that a step downloads from."""

    key: str | None  # The `Upstream` that the tool normally uses here.
    urls: tuple[str, ...] = ()  # Usually one. A mirror has to stand in for all of them.
    form: "Form | None" = None  # How to point the tool at a mirror for one command.
    # A path from the first URL to something small, for probes. None means the upstream's sample.
    sample: str | None = None
    exact: bool = False  # The sample is the very thing that is wanted, so a 404 rules a mirror out.
    credentials: bool = False  # It is reached with credentials, so it gets no mirror at all.
    # The user is logged in to its public host. A hint may offer a mirror, and a retry takes none.
    stored_login: bool = False
    known: bool = True  # False if the tool may really be using another address.
    private: bool = False  # It is asked for private names too, so it gets no public mirror.
    name: str = ""  # What it serves, where the command does not make that clear: "Electron".
    proxy: Proxy | None = None  # From the tool's own configuration.
    # Paths like the sample, each with a version that it must list.
    pins: tuple[tuple[str, str], ...] = ()
    # Given where the tool was redirected to, that source. None if it follows no redirect.
    redirected: "Callable[[str], Source] | None" = None
    detours: tuple["Source", ...] = ()  # The same source by other routes, such as another port.
    via: "Switch | None" = None  # Of a detour: how the step is made to take it.
    # Where the tool really connects, if it does not speak HTTP, as in ssh://host:22.
    server: str | None = None
    # Given the sample's URL and body: the URL, and any POST body, of something large. For
    # measuring a mirror. Without it, the first archive that the sample links to is used.
    payload: Callable[[str, bytes], Payload | None] | None = None
    # What to try where no command can be suggested. It may name {{source}} and {{mirror}}.
    advice: Text | None = None
    context: Context | None = None  # The process that fetches from it. `find_sources` sets it.

    @property
    def is_open(self) -> bool:
        """Whether nothing about it is secret, or could be."""
        return self.known and not (self.credentials or self.private)

    def probe_url(self, address: str) -> str:
        """The URL of the sample, given the source's address or its place on a mirror."""
        if not self.sample:
            return address
        base = "/".join(address.split("/")[:3]) if self.sample[0] == "/" else address
        return f"{base.rstrip('/')}/{self.sample.lstrip('/')}"


class Root(NamedTuple):
    """What a URL prefix stands for."""

    original: str  # The same place at the public source.
    path: str = ""  # Where that lies on a mirror.


class Mirror(NamedTuple):
    """In a layout, {url} is the original address, {host} its host and {path} the rest of it."""

    key: str  # Of its upstream, or the URL prefix that the user listed it under.
    listed: str  # As the catalogue or the setting has it.
    layout: str
    roots: Mapping[str, Root]  # By each URL prefix that it stands in for.

    @property
    def name(self) -> str:
        return re.split(FIELD, self.listed)[0]

    def of(self, address: str) -> str:
        """The address on this mirror. One that it does not stand in for is returned as it is."""
        for root in sorted(self.roots, key=len, reverse=True):
            if (rest := path_under(root, address)) is not None:
                break
        else:
            return address
        original, folder = self.roots[root]
        url = address if original == root else original + rest
        path = (folder + rest).removeprefix("/")
        fields = {"url": url, "host": url.split("/")[2], "path": path}
        placed = re.sub(FIELD, lambda field: fields[field[1]], self.layout)
        keeps_slash = address.endswith("/") or (not path and self.listed.endswith("/"))
        return placed if keeps_slash else placed.removesuffix("/")


class Edit(NamedTuple):
    """Project files that pin the source. A retry edits them while it runs, and then undoes that."""

    files: Sequence["Path"]
    swaps: Mapping[str, str]  # Each old text with the new one.
    also_undone: Mapping[str, str] = {}  # The same, for other spellings that the tool may write.


class Switch(NamedTuple):
    """A step, rewritten to use a mirror with its credentials switched off."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = {}
    # Where options and variables are not enough: commands to run before and after it.
    first: tuple[tuple[str, ...], ...] = ()
    then: tuple[tuple[str, ...], ...] = ()
    setup: str = ""  # POSIX text to run first, in the same subshell.
    file: str = ""  # The text of a temporary file, for which `TEMPORARY_FILE` stands in argv.
    edit: Edit | None = None
    may_record: bool = False  # The tool may write the mirror into a lock file.


# None if the tool has no such form for this command. With `context.nested`, the tool was started
# by another command, and only a switch that changes nothing but variables can reach it.
Form = Callable[[Context, Source, Mirror], Switch | None]


def given_words(step: Step, *options: str) -> list[str]:
    """These options with their values, as the step has them."""
    spans = (span for name, _, span in step.arguments.options if name in options)
    return [step.argv[index] for span in spans for index in span]


def edited(
    step: Step, first: Sequence[str] = (), last: Sequence[str] = (), without: str = ""
) -> tuple[str, ...]:
    """The step's words, with options added before and after the tool's own, and others removed."""
    dropped = {
        index
        for name, _, span in step.arguments.options
        if name in without.split() and step.argv[span.start].startswith((name, "--"))
        for index in span
    }
    own = [w for index, w in enumerate(step.argv) if index >= step.start and index not in dropped]
    end = own.index("--") if "--" in own else len(own)
    return (*step.argv[: step.start], *first, *own[:end], *last, *own[end:])


def replaced(argv: Sequence[str], source: Source, mirror: Mirror) -> tuple[str, ...]:
    """The words, with the mirror's address wherever they had one of the source's."""
    pattern = "|".join(map(re.escape, sorted(source.urls, key=len, reverse=True)))
    # An untouched word still knows how it was typed.
    return tuple(
        re.sub(pattern, lambda url: mirror.of(url[0]), word) if re.search(pattern, word) else word
        for word in argv
    )


def sed_script(swaps: Mapping[str, str], *files: str) -> str:
    """The arguments with which sed replaces each address."""
    swaps = {old.rstrip("/"): new.rstrip("/") for old, new in swaps.items()}
    escaped = ((re.sub(r"[#&\\*\[]", r"\\\g<0>", text) for text in pair) for pair in swaps.items())
    return shlex.join([";".join(f"s#{old}#{new}#" for old, new in escaped), *files])


def variables(*templates: str, without: str = "") -> Form:
    """A form that sets each `NAME=value`, where {} is the mirror. A bare NAME means `NAME={}`."""

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        address = mirror.of(source.urls[0]).rstrip("/")
        pairs = (each.partition("=") if "=" in each else (each, "", "{}") for each in templates)
        env = {name: value.replace("{}", address) for name, _, value in pairs}
        return Switch(edited(context.step, without=without), env)

    return form
