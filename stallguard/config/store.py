"""config.json on disk: found, read again when it changes, and saved whole or not at all."""

import contextlib
import functools
import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stallguard.config.schema import SPELLINGS, Config, ConfigError, Key, parse, respelled

# Every guarded command loads this module, so pathlib is imported only where it is used.
if TYPE_CHECKING:
    from pathlib import Path

MAX_BYTES = 1 << 20

File = str | os.PathLike[str]
Source = Config | Mapping[str, Any] | File | None

_saving = threading.Lock()


def location() -> "Path":
    """Where the settings are kept. The file need not exist."""
    from pathlib import Path

    return Path(_locate(None))


def load(source: Source = None) -> Config:
    """The settings in a file (by default the user's), or in a mapping shaped like one."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return parse(source)
    path = _locate(source)
    try:
        stat = os.stat(path)
    except OSError:
        return _load_version(path, None)
    return _load_version(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def read(path: File | None = None) -> dict[str, Any]:
    """The file's document, unknown keys included; empty if there is no file."""
    path = _locate(path)
    with _naming(path):
        return _read(path)


def update(changes: Mapping[str, Any], path: File | None = None) -> Config:
    """Merge `changes` into the file and save it. None removes a key. A broken file is kept."""
    path = _locate(path)
    with _naming(path), _alone(path):
        document = _read(path)
        changes = respelled(changes)
        merged = _merged(document, changes)
        for spellings in SPELLINGS:
            merged = _in_step(merged, document, changes, spellings)
        config = parse(merged)
        text = json.dumps(merged, ensure_ascii=False, indent=2) + "\n"
        _replace(path, text.encode(errors="backslashreplace"))
        _load_version.cache_clear()
        return config


def change(key: Key, value: Any) -> dict[str, Any]:
    """What `update` takes to set one key."""
    return {key[0]: change(key[1:], value) if key[1:] else value}


def _locate(path: File | None) -> str:
    home = os.environ.get("DSH_HOME") or os.path.join("~", ".dsh")
    chosen = path or os.environ.get("STALLGUARD_CONFIG")
    return os.path.expanduser(chosen or os.path.join(home, "stall-guard", "config.json"))


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if len(data) > MAX_BYTES:
        raise ConfigError("the file is larger than the limit of 1 MiB")
    try:
        document = json.loads(data, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        if error.doc.strip():
            raise
        return {}
    if not isinstance(document, dict):
        raise ConfigError("the top level must be an object, written {...}")
    return dict(respelled(document))


@functools.lru_cache(maxsize=16)
def _load_version(path: str, version: object) -> Config:
    with _naming(path):
        return parse(_read(path))


@contextlib.contextmanager
def _alone(path: str) -> Iterator[None]:
    """One save at a time, or the later one would undo the earlier."""
    folder = os.path.dirname(os.path.realpath(path))
    os.makedirs(folder, exist_ok=True)
    with _saving, contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            with contextlib.suppress(OSError):  # NFS cannot lock a folder.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """The one place where a failure becomes a ConfigError that names the file."""
    try:
        yield
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ConfigError(f"{path}: {place} is not valid JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not Unicode; save the file as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: the values are nested too deeply") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    for key, value in pairs:
        if members[key] is not value and members[key] != value:
            raise ConfigError(f"{key} is given twice; keep one")
    return members


def _merged(document: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """JSON Merge Patch, RFC 7396."""
    merged = dict(document) if isinstance(document, Mapping) else {}
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value) if isinstance(value, Mapping) else value
    return merged


_ABSENT = object()


def _at(document: Any, key: Key) -> Any:
    for name in key:
        document = document.get(name, _ABSENT) if isinstance(document, Mapping) else _ABSENT
    return document


def _in_step(
    merged: dict[str, Any], before: Any, changes: Any, spellings: tuple[Key, Key]
) -> dict[str, Any]:
    """Carry a change to the setting's other spelling, which could otherwise outvote it."""
    sent = [value for key in spellings if (value := _at(changes, key)) is not _ABSENT]
    if not sent:
        return merged
    if len(sent) > 1:  # A form sends both spellings back, of which the user edited one.
        current = _at(parse(before).document(), spellings[0])
        sent = [value for value in sent if value != current] or sent
    for key in spellings:
        if _at(merged, key) is not _ABSENT:
            merged = _merged(merged, change(key, sent[-1]))
    return merged


def _replace(path: str, data: bytes) -> None:
    import glob
    from pathlib import Path

    if len(data) > MAX_BYTES:
        raise ConfigError("the settings would be larger than the limit of 1 MiB")
    target = Path(os.path.realpath(path))  # A link into a dotfiles folder stays a link.
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o600
    if not mode & 0o200:
        raise ConfigError("the file is read-only")
    for stale in target.parent.glob(f".{glob.escape(target.name)}.????????.tmp"):
        with contextlib.suppress(OSError):  # Left by a save that was killed.
            stale.unlink()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
