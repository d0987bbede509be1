"""The keys of config.json, and the way from a document to a checked Config. No I/O."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from stallguard.locales import LANGUAGES, PLACEHOLDER

TIMERS = {"fetch": 15, "search": 15, "read": 20, "write": 30, "exec": 30, "long": 120, "other": 30}
SCENES = {"download": 30, "fetch": 15, "search": 15}
DISPLAYS = ("dot", "icon", "avatar")
PLACEHOLDERS = {
    "download": (
        "label",
        "channel",
        "target",
        "host",
        "command",
        "seconds",
        "elapsed",
        "hints",
        "problem",
    ),
    "fetch": ("tool", "target", "query", "seconds", "elapsed", "sources"),
    "search": ("tool", "query", "seconds", "elapsed"),
}
# The keys of `mirrors`. Toolchains and crates come from different mirrors, so rustup has its own.
CHANNELS = (
    *("git", "http", "npm", "pip", "cargo", "rustup", "go", "conda"),
    *("huggingface", "docker", "apt", "maven", "gem", "composer", "brew"),
)
MAX_BUDGET = 3600
MAX_TEMPLATE = 4000

Key = tuple[str, ...]

# Settings that the file can spell in two ways. The second is the one that Config keeps.
SPELLINGS: tuple[tuple[Key, Key], ...] = (
    (("downloadSeconds",), ("scenes", "download", "seconds")),
    (("watchDownloads",), ("scenes", "download", "enabled")),
    (("timers", "fetch"), ("scenes", "fetch", "seconds")),
    (("timers", "search"), ("scenes", "search", "seconds")),
)


class ConfigError(ValueError):
    """The settings cannot be read or saved. The message names the line or the key."""


class Scene(NamedTuple):
    enabled: bool
    seconds: int


class Supervisor(NamedTuple):
    show: bool
    bubble: bool
    display: str


class Config(NamedTuple):
    """The settings in force. `parse` and `load` build one."""

    enabled: bool
    timers: Mapping[str, int]
    overrides: Mapping[str, int]
    auto_switch: bool
    scenes: Mapping[str, Scene]
    presets: Mapping[str, Mapping[str, str]]  # An empty template means the shipped text.
    supervisor: Supervisor
    min_bytes_per_second: int
    max_seconds: int | None
    retry_mirrors: bool
    mirrors: Mapping[str, tuple[str, ...]] | None  # None means the built-in catalogue.
    warnings: tuple[str, ...]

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
            "mirrors": self.mirrors and {name: list(urls) for name, urls in self.mirrors.items()},
        }


# A reader takes a value as typed and a way to warn. It returns the value to use, None for the
# default, or raises ValueError with what it expected.
Warn = Callable[[str], None]
Reader = Callable[[Any, Warn], Any]


def _flag(value: Any, warn: Warn) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "on", "yes", "1", "false", "off", "no", "0"):
        raise ValueError("true or false")
    return word in ("true", "on", "yes", "1")


def _number(value: Any, warn: Warn) -> int:
    try:
        return math.floor(float(str(value)) + 0.5)
    except (ValueError, OverflowError):
        raise ValueError("a number") from None


def _clamped(value: Any, warn: Warn) -> int:
    seconds = _number(value, warn)
    allowed = min(max(seconds, 1), MAX_BUDGET)
    if allowed != seconds:
        warn(f"is outside 1 to {MAX_BUDGET}; using {allowed}")
    return allowed


def _timer(value: Any, warn: Warn) -> int | None:
    if _number(value, warn) >= 1:
        return _clamped(value, warn)
    warn("is below 1; ignored")
    return None


def _count(value: Any, warn: Warn) -> int:
    if (count := _number(value, warn)) < 0:
        raise ValueError("0 or more")
    return count


def _cap(value: Any, warn: Warn) -> int | None:
    if str(value).strip().lower() in ("false", "off", "0", "0.0"):
        return None
    return max(_count(value, warn), 1)


def _display(value: Any, warn: Warn) -> str | None:
    if (word := str(value).strip().lower()) in DISPLAYS:
        return word
    raise ValueError(" or ".join(DISPLAYS))


def _template(scene: str) -> Reader:
    def read(value: Any, warn: Warn) -> str:
        if not isinstance(value, str):
            raise ValueError("text")
        text = value.replace("\r\n", "\n")
        if len(text) > MAX_TEMPLATE:
            warn(f"is cut at {MAX_TEMPLATE} characters")
            text = text[:MAX_TEMPLATE]
        for name in sorted(set(PLACEHOLDER.findall(text)) - set(PLACEHOLDERS[scene])):
            warn(f"has no placeholder {{{{{name}}}}}")
        return text if text.strip() else ""

    return read


def _urls(value: Any, warn: Warn) -> tuple[str, ...]:
    urls = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(url, str) and _is_web_url(url.strip()) for url in urls):
        raise ValueError("a list of URLs that start with https:// or http://")
    return tuple(dict.fromkeys(url.strip() for url in urls))


def _is_web_url(url: str) -> bool:
    from urllib.parse import urlsplit  # Every guarded command loads this module; few need that.

    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(sound) and url.isprintable() and not re.search(r"[\s\"'\\]", url)


class Setting(NamedTuple):
    default: Any
    read: Reader


ANY_NAME = "*"
SCHEMA: dict[str, Any] = {
    "version": Setting(1, _number),
    "enabled": Setting(True, _flag),
    "timers": {kind: Setting(seconds, _timer) for kind, seconds in TIMERS.items()},
    "overrides": {ANY_NAME: Setting(None, _timer)},
    "autoSwitch": Setting(True, _flag),
    "watchDownloads": Setting(True, _flag),
    "downloadSeconds": Setting(SCENES["download"], _clamped),
    "scenes": {
        scene: {"enabled": Setting(True, _flag), "seconds": Setting(seconds, _clamped)}
        for scene, seconds in SCENES.items()
    },
    "presets": {
        scene: {lang: Setting("", _template(scene)) for lang in LANGUAGES} for scene in SCENES
    },
    "supervisor": {
        "show": Setting(True, _flag),
        "bubble": Setting(True, _flag),
        "display": Setting("avatar", _display),
    },
    "minBytesPerSecond": Setting(1024, _count),
    "maxSeconds": Setting(None, _cap),
    "retryMirrors": Setting(False, _flag),
    "mirrors": {channel: Setting(None, _urls) for channel in CHANNELS},
}


def _child(schema: Any, name: str) -> tuple[str, Any]:
    """A key's own spelling and schema, whatever its letter case. The schema is None if unknown."""
    if isinstance(schema, dict):
        if ANY_NAME in schema:
            return name.strip(), schema[ANY_NAME]
        folded = name.strip().lower().replace("_", "").replace("-", "")
        for known, child in schema.items():
            if known.lower() == folded:
                return known, child
    return name, None


def key_path(dotted: str) -> Key:
    """Turn `scenes.download.seconds` into its parts. A tool's name may hold dots."""
    schema: Any = SCHEMA
    path: list[str] = []
    rest = dotted
    while rest or not path:
        name, _, rest = (rest, "", "") if path == ["overrides"] else rest.partition(".")
        name, child = _child(schema, name)
        if child is None:
            there = f" Known here: {', '.join(schema)}." if isinstance(schema, dict) else ""
            raise ConfigError(f"{dotted} is not a setting.{there}")
        path.append(name)
        schema = child
    return tuple(path)


def respelled(document: Any, schema: Any = SCHEMA, path: Key = ()) -> Any:
    """A copy of the document in which each known key has its own spelling."""
    if not isinstance(document, Mapping) or not isinstance(schema, dict):
        return document
    copy: dict[str, Any] = {}
    for typed, value in document.items():
        name, child = _child(schema, str(typed))
        value = respelled(value, child, (*path, name))
        if name in copy and copy[name] != value:
            raise ConfigError(f"{'.'.join((*path, name))} is given twice; keep one")
        copy[name] = value
    return copy


def _values(node: Any, schema: Any, path: Key, warnings: list[str]) -> Iterator[tuple[Key, Any]]:
    name = ".".join(path) or "the top level"
    if schema is None:
        warnings.append(f"{name} is not a setting; ignored")
    elif node is None and path:
        return
    elif isinstance(schema, Setting):
        try:
            value = schema.read(node, lambda problem: warnings.append(f"{name} {problem}"))
        except ValueError as expected:
            raise ConfigError(f"{name} must be {expected}") from None
        if value is not None:
            yield path, value
    elif isinstance(node, Mapping):
        for key, value in node.items():
            yield from _values(value, _child(schema, key)[1], (*path, key), warnings)
    else:
        raise ConfigError(f"{name} must be an object, written {{...}}")


def _default(path: Key) -> Any:
    schema: Any = SCHEMA
    for name in path:
        schema = schema[name]
    return schema.default


def parse(document: Any) -> Config:
    """Check a document shaped like config.json."""
    document = respelled(document)
    warnings: list[str] = []
    given = dict(_values(document, SCHEMA, (), warnings))

    def get(*path: str) -> Any:
        return given[path] if path in given else _default(path)

    def table(name: str) -> dict[str, Any]:
        return {path[1]: value for path, value in given.items() if path[0] == name}

    for other, kept in SPELLINGS:
        if get(*kept) == _default(kept):
            given[kept] = get(*other)
        elif get(*other) not in (_default(other), get(*kept)):
            warnings.append(f"{'.'.join(other)} is ignored, because {'.'.join(kept)} is set too")
        given[other] = given[kept]

    return Config(
        enabled=get("enabled"),
        timers={kind: get("timers", kind) for kind in TIMERS},
        overrides=table("overrides"),
        auto_switch=get("autoSwitch"),
        scenes={s: Scene(*(get("scenes", s, key) for key in Scene._fields)) for s in SCENES},
        presets={s: {lang: get("presets", s, lang) for lang in LANGUAGES} for s in SCENES},
        supervisor=Supervisor(*(get("supervisor", key) for key in Supervisor._fields)),
        min_bytes_per_second=get("minBytesPerSecond"),
        max_seconds=get("maxSeconds"),
        retry_mirrors=get("retryMirrors"),
        mirrors=None if document.get("mirrors") is None else table("mirrors"),
        warnings=tuple(warnings),
    )
