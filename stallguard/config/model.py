"""The settings in force, as the rest of stallguard reads them. No I/O."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stallguard.config.problems import Problem
from stallguard.config.values import is_prefix, mirror_names, split_url


class Scene(NamedTuple):
    """One of the three situations with a remedy of their own: download, fetch and search."""

    enabled: bool
    seconds: int


class Mascot(NamedTuple):
    """The figure on the panel's page. Its key in config.json is `supervisor`."""

    show: bool
    bubble: bool
    display: str


class Config(NamedTuple):
    """Built by `parse` and `load`."""

    enabled: bool
    timers: Mapping[str, int]
    overrides: Mapping[str, int]
    auto_switch: bool
    scenes: Mapping[str, Scene]
    presets: Mapping[str, Mapping[str, str]]  # An empty template means the shipped text.
    supervisor: Mascot
    min_bytes_per_second: int
    max_seconds: int | None
    retry_mirrors: bool
    # By name or by URL prefix. None if the file has no `mirrors`.
    mirrors: Mapping[str, tuple[str, ...]] | None
    builtin_mirrors: bool  # A name that `mirrors` leaves out gets the catalogue.
    problems: tuple[Problem, ...]  # Those that did not prevent reading. See `warnings`.

    def mirrors_for(self, name: str) -> tuple[str, ...] | None:
        """The user's mirrors of a public source such as `pip`, or None to use the catalogue."""
        return (self.mirrors or {}).get(name, None if self.builtin_mirrors else ())

    def prefix_mirrors(self, url: str) -> tuple[str, str, tuple[str, ...]] | None:
        """The longest URL prefix in `mirrors` that fits, the rest of `url`, and its mirrors."""
        if not self.mirrors or not (parts := split_url(url)):
            return None
        address = "".join(parts)
        for prefix in sorted(filter(is_prefix, self.mirrors), key=len, reverse=True):
            rest = address.removeprefix(prefix)
            # Only whole segments count: /simple is not a prefix of /simple-private.
            if address.startswith(prefix) and rest[:1] in ("", "/", "?", "#"):
                return prefix, rest, self.mirrors[prefix]
        return None

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.warnings_in(None)

    def warnings_in(self, lang: str | None) -> tuple[str, ...]:
        # Names are checked here and not in `parse`, which must not load the channels.
        names = [key for key in self.mirrors or () if not is_prefix(key)]
        unknown = [Problem("unknownKey", ("mirrors", n)) for n in names if n not in mirror_names()]
        return tuple(problem.text(lang) for problem in (*self.problems, *unknown))

    def document(self) -> dict[str, Any]:
        """Every key of the file, with the value in force."""
        return {
            "version": 1,
            "enabled": self.enabled,
            "timers": dict(self.timers),
            "overrides": dict(self.overrides),
            "autoSwitch": self.auto_switch,
            "watchDownloads": self.scenes["download"].enabled,
            "downloadSeconds": self.scenes["download"].seconds,
            "scenes": {name: scene._asdict() for name, scene in self.scenes.items()},
            "presets": {name: dict(texts) for name, texts in self.presets.items()},
            "supervisor": self.supervisor._asdict(),
            "minBytesPerSecond": self.min_bytes_per_second,
            "maxSeconds": self.max_seconds,
            "retryMirrors": self.retry_mirrors,
            "mirrors": self.mirrors and {key: list(urls) for key, urls in self.mirrors.items()},
            "builtinMirrors": self.builtin_mirrors,
        }
