"""A label for each attachment, which tells it from the others but shows no more of its path."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from .tables import is_data_frame


def labelled(attachments: Any) -> list[tuple[str, Any]]:
    if isinstance(attachments, Mapping):
        return [(str(label), source) for label, source in attachments.items()]
    is_one = isinstance(attachments, str | bytes) or not isinstance(attachments, Iterable)
    if is_one or is_data_frame(attachments) or hasattr(attachments, "read"):
        attachments = [] if attachments is None else [attachments]
    by_path: dict[PurePath, Any] = {}
    numbers: Counter[str] = Counter()
    for source in attachments:
        given = path_of(source)
        path = PurePath(os.path.abspath(os.path.expanduser(given))) if given else None
        if path in by_path and isinstance(source, str | os.PathLike):
            continue  # The same file again. But two uploads with one name are two files.
        if path is None or path in by_path:
            kind = path.name if path else "table" if is_data_frame(source) else "file"
            numbers[kind] += 1
            path = PurePath(f"{kind} {numbers[kind]}")
        by_path[path] = source
    return list(zip(_distinct_names(list(by_path)), by_path.values(), strict=True))


def path_of(source: object) -> str | None:
    """The path itself, or the one that an open file has."""
    path = source
    if hasattr(source, "read") and not is_data_frame(source):
        # A Flask upload's `name` is that of the form's field.
        path = getattr(source, "filename", None) or getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def _distinct_names(paths: list[PurePath]) -> list[str]:
    """Each file's name, with only as many of its folders as tell it from the others."""
    endings = Counter(path.parts[start:] for path in paths for start in range(len(path.parts)))
    names = []
    for path in paths:
        shortest_first = (path.parts[start:] for start in reversed(range(len(path.parts))))
        parts = next((ending for ending in shortest_first if endings[ending] == 1), path.parts)
        names.append(printable(PurePath(*parts).as_posix()))
    return names


def printable(name: str) -> str:
    """A name that is not valid in the system's encoding would make the prompt unsendable."""
    return name.encode(errors="replace").decode()
