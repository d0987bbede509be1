"""Apply a change to the document of config.json. No I/O.

A change is a JSON Merge Patch (RFC 7396): objects are merged, and None removes a key.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from stallguard.config import values
from stallguard.config.problems import Key, Problem
from stallguard.config.schema import SPELLINGS, parse, respelled

_ABSENT = object()


def change(key: Key, value: Any) -> dict[str, Any]:
    """The change that sets one key."""
    return {key[0]: change(key[1:], value) if key[1:] else value}


def value_at(document: Any, key: Key, default: Any = None) -> Any:
    for name in key:
        if not isinstance(document, Mapping) or name not in document:
            return default
        document = document[name]
    return document


def leaves(document: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Each value that has no members, under its key."""
    if document and isinstance(document, Mapping):
        for name, value in document.items():
            yield from leaves(value, (*key, name))
    else:
        yield key, document


def applied(document: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    changes = respelled(changes)
    _check_mirror_keys(changes)
    for problem in parse({"maxSeconds": changes.get("maxSeconds")}).problems:
        raise problem.error()
    merged = _merged(document, changes)
    for spellings in SPELLINGS:
        merged = _both_spellings(merged, document, changes, spellings)
    # `mirrors` alone would take the built-in mirrors from every channel that it leaves out.
    is_first_mirror = document.get("mirrors") is None and merged.get("mirrors")
    if is_first_mirror and merged.get("builtinMirrors") is None:
        merged["builtinMirrors"] = True
    for key, value in leaves(merged):
        if isinstance(value, float) and not math.isfinite(value):  # JSON cannot write it.
            raise Problem("needsNumber", key).error()
    return merged


def _check_mirror_keys(changes: Mapping[str, Any]) -> None:
    """A key that could never apply only gets a warning in a file, but a save does not add one."""
    mirrors = changes.get("mirrors")
    for name, urls in mirrors.items() if isinstance(mirrors, Mapping) else ():
        if urls is None:
            continue
        if values.is_prefix(name) and not values.plain_prefix(name):
            raise Problem("needsPrefix", ("mirrors",)).error()
        if not values.is_prefix(name) and name not in values.mirror_names():
            known = ", ".join(values.mirror_names())
            raise Problem("noSuchMirrorKey", ("mirrors", name), {"known": known}).error()


def _merged(document: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(document) if isinstance(document, Mapping) else {}
    for name, value in changes.items():
        if value is None:
            merged.pop(name, None)
        elif not isinstance(value, Mapping):
            merged[name] = value
        # Removing a member must not create its object: an empty `mirrors` means "no mirrors".
        elif (members := _merged(merged.get(name), value)) or merged.get(name) or not value:
            merged[name] = members
    return merged


def _both_spellings(
    merged: dict[str, Any], before: Any, changes: Any, spellings: tuple[Key, Key]
) -> dict[str, Any]:
    """Copy a change to the setting's other spelling, which could otherwise override it."""
    sent = [v for key in spellings if (v := value_at(changes, key, _ABSENT)) is not _ABSENT]
    if not sent:
        return merged
    if len(sent) > 1:  # A form sends both spellings back, and the user has edited one.
        current = value_at(parse(before).document(), spellings[0])
        sent = [value for value in sent if value != current] or sent
    for key in spellings:
        if value_at(merged, key, _ABSENT) is not _ABSENT:
            merged = _merged(merged, change(key, sent[-1]))
    return merged
