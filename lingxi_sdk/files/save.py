"""Putting a file in the user's folder: whole, inside it, and never over another file."""

import filecmp
import itertools
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

MAX_NAME_BYTES = 200  # Of the usual 255, which leaves room for a number.


def save(root: Path, name: str, chunks: Iterable[bytes]) -> Path:
    """Write `chunks` to the sandbox's relative `name` under `root`, or to a numbered name."""
    *folders, file = map(legal_name, name.split("/"))
    root.mkdir(parents=True, exist_ok=True)
    draft = root / f".lingxi-{secrets.token_hex(16)}.part"
    try:
        with draft.open("xb") as output:
            output.writelines(chunks)
            output.flush()
            os.fsync(output.fileno())
        parent = root
        for folder in folders:
            parent = next(path for path in _numbered(parent, folder) if _enter(path, root))
        return next(path for path in _numbered(parent, file) if _publish(draft, path))
    finally:
        draft.unlink(missing_ok=True)


def legal_name(name: str) -> str:
    """One path segment that Linux, macOS and Windows all accept."""
    from pathvalidate import sanitize_filename  # Slow to import, and many runs make no file.

    stem, suffix = os.path.splitext("".join(c if c >= " " else "_" for c in name))
    if len(suffix.encode()) > MAX_NAME_BYTES // 4:
        stem, suffix = stem + suffix, ""
    stem = stem.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
    trimmed = (stem + suffix).strip(" ").rstrip(". ")  # First, as "CON " is CON to Windows.
    legal = sanitize_filename(trimmed, "_", platform="universal", fs_encoding="utf-8")
    return str(legal) or "_"


def _numbered(parent: Path, name: str) -> Iterator[Path]:
    yield parent / name
    suffix = ".tar" * name.removesuffix(PurePath(name).suffix).endswith(".tar")
    suffix += PurePath(name).suffix
    for number in itertools.count(1):
        yield parent / f"{name.removesuffix(suffix)} ({number}){suffix}"


def _enter(folder: Path, root: Path) -> bool:
    """Make `folder`. False if a file, or a link that leads out of `root`, has its name."""
    with suppress(FileExistsError):
        folder.mkdir()
    return folder.is_dir() and folder.resolve().is_relative_to(root.resolve())


def _publish(draft: Path, path: Path) -> bool:
    """Give the draft its name in one step. False if something else has that name."""
    try:
        _rename_unless_taken(draft, path)
    except FileExistsError:
        return path.is_file() and os.access(path, os.R_OK) and filecmp.cmp(draft, path, False)
    return True


def _rename_unless_taken(draft: Path, path: Path) -> None:
    if sys.platform == "win32":
        os.rename(draft, path)  # Windows never renames over a file.
    else:
        try:
            os.link(draft, path)
        except OSError:
            # FAT and some shares have no links: claim the name, then fill it.
            path.touch(exist_ok=False)
            os.replace(draft, path)
