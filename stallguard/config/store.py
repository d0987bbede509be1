"""Find config.json, and read it again whenever it changes."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stallguard.config.model import Config
from stallguard.config.problems import ConfigError, Problem
from stallguard.config.schema import parse, respelled

if TYPE_CHECKING:
    from pathlib import Path

MAX_BYTES = 1 << 20

File = str | os.PathLike[str]
# The settings themselves, a mapping shaped like the file, a file, or None for the user's file.
ConfigInput = Config | Mapping[str, Any] | File | None


def location() -> "Path":
    """Where the user's settings are kept. The file need not exist."""
    from pathlib import Path  # Slow to load, and a short guarded command never needs it.

    return Path(locate(None))


def load(given: ConfigInput = None) -> Config:
    if isinstance(given, Config):
        return given
    if isinstance(given, Mapping):
        return parse(given)
    path = locate(given)
    try:
        stat = os.stat(path)
    except OSError:
        return load_revision(path, None)
    return load_revision(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.lru_cache(maxsize=16)
def load_revision(path: str, revision: object) -> Config:
    """`revision` is only the cache's key: it differs once the file has changed."""
    with errors_name(path):
        return parse(read(path))


def read(path: File | None = None) -> dict[str, Any]:
    """The file's document, unknown keys included; empty if there is no file."""
    path = locate(path)
    with errors_name(path):
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        if len(data) > MAX_BYTES:
            raise Problem("tooLarge").error()
        try:
            document = json.loads(data, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            if error.doc.strip():
                raise
            return {}
        if not isinstance(document, dict):
            raise Problem("needsObject").error()
        return dict(respelled(document))


def locate(path: File | None) -> str:
    home = os.environ.get("DSH_HOME") or os.path.join("~", ".dsh")
    chosen = path or os.environ.get("STALLGUARD_CONFIG")
    return os.path.expanduser(chosen or os.path.join(home, "stall-guard", "config.json"))


@contextlib.contextmanager
def errors_name(path: str) -> Iterator[None]:
    """The one place where a failure becomes a ConfigError that names the file."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, OSError) else None
        raise _problem(error)._replace(file=path).error() from cause


def _problem(error: Exception) -> Problem:
    match error:
        case ConfigError():
            return error.problem
        case json.JSONDecodeError():
            return Problem("notJson", values={"line": error.lineno, "column": error.colno})
        case UnicodeDecodeError():
            line = error.object.count(b"\n", 0, error.start) + 1
            return Problem("notUnicode", values={"line": line})
        case RecursionError():
            return Problem("tooDeep")
    return Problem("systemError", values={"reason": getattr(error, "strerror", None) or error})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    for name, value in pairs:
        if members[name] is not value and members[name] != value:
            raise Problem("givenTwice", (name,)).error()
    return members
