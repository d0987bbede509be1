"""Keep a mirror's address out of the project's lock files."""

import contextlib
import re
from pathlib import Path

from stallguard.channels import tool_of, upstreams
from stallguard.channels.context import Context
from stallguard.mirrors import Mirror, Source
from stallguard.retry.memory import host

_URL = rb"""https?://[^\s"'<>,]+"""


class LockFiles:
    """The lock files of a step's project, as they are when this is made."""

    def __init__(self, context: Context) -> None:
        # An option such as --prefix may name the project's folder.
        values = (option.value for option in context.step.arguments.options if option.value)
        folders = [context.cwd / value for value in ("", *values)] + list(context.cwd.parents)
        names = tool_of(context.step).lock_files.split()
        self._before = {at / name: _read(at / name) for at in folders for name in names}

    def remove_mirror(self, source: Source, mirror: Mirror) -> list[Path]:
        """Put the source's addresses back. Returns the files that still name the mirror."""
        address, naming = host(mirror.name).encode(), []
        for path, before in self._before.items():
            if (after := _read(path)) == before:
                continue
            if (restored := _restored(before, after, source, mirror)) != after:
                with contextlib.suppress(OSError):
                    path.write_bytes(restored)
            is_new = address not in before and address not in " ".join(source.urls).encode()
            if is_new and address in _read(path):
                naming.append(path)
        return naming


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
