"""The built-in mirrors, and the rules for when any mirror may be used."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from stallguard.channels.hosts import host_of, scheme_of
from stallguard.config import Config


class Entry(NamedTuple):
    public: list[str]  # The default source's hosts. A leading dot takes in subdomains.
    probe: str  # Something small that every mirror has.
    mirrors: list[str]


CATALOGUE = {
    name: Entry(**entry)
    for name, entry in json.loads(Path(__file__).with_name("catalogue.json").read_bytes()).items()
}
# Where the well-known conda channels lie on a mirror. Any other name may be a private channel.
CONDA_CHANNELS = {
    "defaults": "pkgs/main",
    "main": "pkgs/main",
    **{name: f"cloud/{name}" for name in ("conda-forge", "bioconda", "pytorch", "msys2")},
}
# Mirrors of these stand in for an address, such as a repository's, and not for a whole registry.
ADDRESSED = ("git", "http", "conda", "docker")

_FIELD = re.compile(r"\{(url|host|path)\}")


class Source(NamedTuple):
    """Where a download was coming from."""

    family: str  # A key of the catalogue: the channel, or rustup.
    urls: tuple[str, ...] = ()  # Empty for the default source. For conda, channels.
    credentials: bool = False  # It is reached with credentials.
    known: bool = True  # False if it could be anything, or if no mirror could stand in for it.
    signed_in: bool = False  # The source is public, but the user may have private things on it.


class Mirror(NamedTuple):
    listed: str  # As the catalogue or the setting has it.
    layout: str  # With {url}, {host} or {path} where a part of the source's address goes.

    @property
    def name(self) -> str:
        return _FIELD.split(self.listed)[0]

    def of(self, address: str) -> str:
        """The place on this mirror for a URL, an image or a conda channel."""
        host, _, path = address.partition("://")[2].partition("/")
        # A conda channel has the same place on every mirror, whatever comes before it.
        path = CONDA_CHANNELS.get(address) or re.sub("^anaconda/(?=cloud/|pkgs/)", "", path)
        parts = {"url": address, "host": host, "path": path}
        return _FIELD.sub(lambda field: parts[field[1]], self.layout)


def is_public(source: Source) -> bool:
    """Whether all of a source is the default one, or a mirror of it from the catalogue."""
    entry = CATALOGUE[source.family]
    hosts = [*entry.public, *(() if source.family in ("git", "http", "docker") else entry.mirrors)]
    pattern = "|".join(
        rf"(.+\.)?{re.escape(host[1:])}" if host[0] == "." else re.escape(host_of(host) or "")
        for host in hosts
    )
    if source.family == "http" and not all(map(_is_github_file, source.urls)):
        return False
    return all(
        url in CONDA_CHANNELS or re.fullmatch(pattern, host_of(url) or "?") for url in source.urls
    )


def candidates(source: Source, config: Config) -> list[Mirror]:
    """The mirrors that may stand in for a source, without the one that it already is."""
    if source.credentials or not source.known:
        return []
    if config.mirrors is not None:
        listed = list(config.mirrors.get(source.family, ()))
    else:
        listed = CATALOGUE[source.family].mirrors if is_public(source) else []
    found = [
        Mirror(url, layout)
        for url in listed
        if not _is_among(url, source)
        for layout in _layouts(url, source)
    ]
    # Each mirror's likelier layout comes before any mirror's other one.
    return sorted(found, key=lambda mirror: _layouts(mirror.listed, source).index(mirror.layout))


def _is_among(mirror: str, source: Source) -> bool:
    base = _FIELD.split(mirror)[0].rstrip("/") + "/"
    return any(f"{url.removeprefix('sparse+')}/".startswith(base) for url in source.urls[:1])


def _layouts(url: str, source: Source) -> list[str]:
    """A plain URL does not say how the mirror is laid out, so each usual way is a candidate."""
    base = url.rstrip("/")
    if source.family == "docker" and "{host}" not in url and host_of(source.urls[0]) != "docker.io":
        return []
    if source.family not in ADDRESSED or _FIELD.search(url):
        return [url]
    if source.family == "conda":  # The root of many channels, or one channel.
        named = not any(map(scheme_of, source.urls))
        layouts = [f"{base}/{{path}}", *([url] if len(source.urls) == 1 else [])]
        return layouts if named else layouts[::-1]
    if source.family == "docker" or base.endswith(f"/{host_of(source.urls[0])}"):
        return [f"{base}/{{path}}"]
    return [f"{base}/{{url}}", f"{base}/{{path}}"]


def _is_github_file(url: str) -> bool:
    return bool(re.search(r"//raw\.|/(releases/(latest/)?download|archive|raw)/", url))
