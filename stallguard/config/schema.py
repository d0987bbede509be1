"""The keys of config.json, and how a document becomes a checked Config. No I/O."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from stallguard.config import values
from stallguard.config.model import Config, Mascot, Scene
from stallguard.config.problems import Key, Problem
from stallguard.locales import LANGUAGES

TIMERS = {"fetch": 15, "search": 15, "read": 20, "write": 30, "exec": 30, "long": 120, "other": 30}
SCENES = {"download": 30, "fetch": 15, "search": 15}
PLACEHOLDERS = {
    "download": (
        *("label", "channel", "target", "host", "command"),
        *("seconds", "elapsed", "hints", "problem"),
    ),
    "fetch": ("tool", "target", "query", "seconds", "elapsed", "sources"),
    "search": ("tool", "query", "seconds", "elapsed"),
}

# Settings that the file can spell in two ways. The second is the one that Config keeps.
SPELLINGS: tuple[tuple[Key, Key], ...] = (
    (("downloadSeconds",), ("scenes", "download", "seconds")),
    (("watchDownloads",), ("scenes", "download", "enabled")),
    (("timers", "fetch"), ("scenes", "fetch", "seconds")),
    (("timers", "search"), ("scenes", "search", "seconds")),
)


class Setting(NamedTuple):
    default: Any
    read: values.Reader


class Table(NamedTuple):
    """An object whose keys the user chooses."""

    spell: Callable[[str], str]  # Gives a key its one spelling.
    member: Setting


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "")


def _mirror_key(key: str) -> str:
    return (values.plain_prefix(key) or key) if values.is_prefix(key) else _folded(key)


SCHEMA: dict[str, Any] = {
    "version": Setting(1, values.number),
    "enabled": Setting(True, values.flag),
    "timers": {kind: Setting(seconds, values.timer) for kind, seconds in TIMERS.items()},
    "overrides": Table(str.strip, Setting(None, values.timer)),
    "autoSwitch": Setting(True, values.flag),
    "watchDownloads": Setting(True, values.flag),
    "downloadSeconds": Setting(SCENES["download"], values.budget),
    "scenes": {
        scene: {"enabled": Setting(True, values.flag), "seconds": Setting(seconds, values.budget)}
        for scene, seconds in SCENES.items()
    },
    "presets": {
        scene: dict.fromkeys(LANGUAGES, Setting("", values.template(names)))
        for scene, names in PLACEHOLDERS.items()
    },
    "supervisor": {
        "show": Setting(True, values.flag),
        "bubble": Setting(True, values.flag),
        "display": Setting("avatar", values.display),
    },
    "minBytesPerSecond": Setting(1024, values.count),
    "maxSeconds": Setting(None, values.cap),
    "retryMirrors": Setting(False, values.flag),
    "mirrors": Table(_mirror_key, Setting(None, values.mirror_list)),
    "builtinMirrors": Setting(None, values.flag),  # Its default depends on `mirrors`.
}


def parse(document: Any) -> Config:
    """Check a document shaped like config.json."""
    document = respelled(document)
    warnings: list[Problem] = []
    given = dict(_read(document, SCHEMA, (), warnings))

    def get(*key: str) -> Any:
        return given[key] if key in given else _default(key)

    def table(name: str) -> dict[str, Any]:
        return {key[1]: value for key, value in given.items() if key[0] == name}

    # dsh-stall-guard writes both spellings into its file, so the one that was changed wins.
    for other, kept in SPELLINGS:
        if get(*kept) == _default(kept):
            given[kept] = get(*other)
        elif get(*other) not in (_default(other), get(*kept)):
            warnings.append(Problem("overridden", other, {"winner": ".".join(kept)}))
        given[other] = given[kept]

    has_mirrors = document.get("mirrors") is not None
    return Config(
        enabled=get("enabled"),
        timers={kind: get("timers", kind) for kind in TIMERS},
        overrides=table("overrides"),
        auto_switch=get("autoSwitch"),
        scenes={s: Scene(*(get("scenes", s, key) for key in Scene._fields)) for s in SCENES},
        presets={s: {lang: get("presets", s, lang) for lang in LANGUAGES} for s in SCENES},
        supervisor=Mascot(*(get("supervisor", key) for key in Mascot._fields)),
        min_bytes_per_second=get("minBytesPerSecond"),
        max_seconds=get("maxSeconds"),
        retry_mirrors=get("retryMirrors"),
        mirrors=table("mirrors") if has_mirrors else None,
        # A list of mirrors is the complete list, unless the file says otherwise.
        builtin_mirrors=given.get(("builtinMirrors",), not has_mirrors),
        problems=tuple(warnings),
    )


def key_path(dotted: str) -> Key:
    """Turn `scenes.download.seconds` into its parts. A tool's name or a URL may hold dots."""
    schema: Any = SCHEMA
    key: list[str] = []
    rest = dotted
    while rest or not key:
        name, _, rest = (rest, "", "") if isinstance(schema, Table) else rest.partition(".")
        name, child = _child(schema, name)
        if child is None:
            known = ", ".join(schema) if isinstance(schema, dict) else ".".join(key)
            raise Problem("noSuchKey", (dotted,), {"known": known}).error()
        key.append(name)
        schema = child
    return tuple(key)


def respelled(document: Any, schema: Any = SCHEMA, key: Key = ()) -> Any:
    """A copy of the document in which each known key has its one spelling."""
    if not isinstance(document, Mapping) or not isinstance(schema, dict | Table):
        return document
    copy: dict[str, Any] = {}
    for typed, value in document.items():
        name, child = _child(schema, str(typed))
        value = respelled(value, child, (*key, name))
        if name in copy and copy[name] != value:
            raise Problem("givenTwice", (*key, name)).error()
        copy[name] = value
    return copy


def _child(schema: Any, name: str) -> tuple[str, Any]:
    """A key's spelling and schema, whatever its letter case. The schema is None if unknown."""
    if isinstance(schema, Table):
        return schema.spell(name), schema.member
    if isinstance(schema, dict):
        folded = _folded(name)
        for known, child in schema.items():
            if known.lower() == folded:
                return known, child
    return name, None


def _read(node: Any, schema: Any, key: Key, warnings: list[Problem]) -> Iterator[tuple[Key, Any]]:
    """Each value that the document gives, under its key."""
    if schema is None:
        warnings.append(Problem("unknownKey", key))
    elif node is None and key:
        return
    elif isinstance(schema, Setting):
        if (value := schema.read(node, key, warnings)) is not None:
            yield key, value
    elif isinstance(node, Mapping):
        for name, value in node.items():
            yield from _read(value, _child(schema, name)[1], (*key, name), warnings)
    else:
        raise Problem("needsObject", key).error()


def _default(key: Key) -> Any:
    schema: Any = SCHEMA
    for name in key:
        schema = schema[name]
    return schema.default
