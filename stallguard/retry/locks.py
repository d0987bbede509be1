"""Point the project's files at a mirror for one run, and keep its address out of them after."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from stallguard.channels import tool_of, upstreams
from stallguard.channels.context import Context
from stallguard.channels.source import Edit
from stallguard.mirrors import Mirror, Source
from stallguard.retry.memory import host

_URL = rb"""https?://[^\s"'<>,]+"""


class LockFiles:
    """The lock files of a step's project and the files of `edit`, as they are when this is made."""

    def __init__(self, context: Context, edit: Edit | None) -> None:
        # An option such as --prefix may name the project's folder.
        values = (option.value for option in context.step.arguments.options if option.value)
        folders = [context.cwd / value for value in ("", *values)] + list(context.cwd.parents)
        paths = [at / name for at in folders for name in tool_of(context.step).lock_files.split()]
        self._edit = edit or Edit((), {})
        self._before = {path: _read(path) for path in (*paths, *self._edit.files)}

    def add_mirror(self) -> None:
        for path in self._edit.files:
            _write(path, _swapped(self._before[path], self._edit.swaps))

    def remove_mirror(self, source: Source, mirror: Mirror) -> list[Path]:
        """Put the source's addresses back. Returns the files that still name the mirror."""
        address, edit, naming = host(mirror.name).encode(), self._edit, []
        undo = {new: old for old, new in reversed([*edit.swaps.items()])} | {**edit.also_undone}
        for path, before in self._before.items():
            if (after := _read(path)) in (before, _swapped(before, edit.swaps)):
                _write(path, before)
                continue
            _write(path, _restored(before, _swapped(after, undo), source, mirror))
            is_new = address not in before and address not in " ".join(source.urls).encode()
            if is_new and address in _read(path):
                naming.append(path)
        return naming


def _swapped(text: bytes, swaps: Mapping[str, str]) -> bytes:
    """In one pass, since a new text may hold an old one. The longest match wins."""
    new = {old.rstrip("/").encode(): each.rstrip("/").encode() for old, each in swaps.items()}
    pattern = b"|".join(map(re.escape, sorted(new, key=len, reverse=True)))
    return re.sub(pattern, lambda found: new[found[0]], text) if new else text


def _restored(before: bytes, after: bytes, source: Source, mirror: Mirror) -> bytes:
    known = set(re.findall(_URL, before))
    by_file: dict[bytes, bytes] = {_file(url): url for url in known if _file(url)}
    prefixes = [(mirror.of(url).rstrip("/"), url.rstrip("/")) for url in source.urls]
    upstream = upstreams().get(mirror.key)

    def original(found: re.Match[bytes]) -> bytes:
        if found[0] in known or host(url := found[0].decode("latin-1")) != host(mirror.name):
            return found[0]
        for there, here in prefixes:
            if f"{url}/".startswith(f"{there}/"):
                return (here + url.removeprefix(there)).encode("latin-1")
        # A file outside the mirror's index keeps the address that it had before, if it had one.
        if _file(found[0]) in by_file:
            return by_file[_file(found[0])]
        # A mirror keeps the files in a folder of the same last name.
        for files in upstream.file_hosts if upstream else ():
            if (folder := f"/{files.rpartition('/')[2]}/") in url:
                return f"{files}/{url.partition(folder)[2]}".encode("latin-1")
        return found[0]

    return re.sub(_URL, original, after)


def _file(url: bytes) -> bytes:
    return url.rpartition(b"/")[2]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return b""


def _write(path: Path, text: bytes) -> None:
    if text != _read(path):
        with contextlib.suppress(OSError):
            path.write_bytes(text)
