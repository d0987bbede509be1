"""Putting a file in the user's folder: complete, inside the folder, and with no other file lost."""

import filecmp
import hashlib
import itertools
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from ..disk import retry_while_locked

MAX_NAME_BYTES = 200  # The usual limit is 255. This leaves room for a number.
MAX_SUFFIX_BYTES = 50
# Windows opens a device for these names, whatever spaces and suffixes follow.
DEVICE_NAME = re.compile(
    r"^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³])(?= *(\.|$))", re.IGNORECASE
)


class Original(NamedTuple):
    """A local file as the agent was shown it. The agent's revision may take its place."""

    path: Path
    sha256: bytes

    def is_unchanged(self) -> bool:
        with suppress(OSError):
            content = self.path.read_bytes()
            return not self.path.is_symlink() and hashlib.sha256(content).digest() == self.sha256
        return False


def save(
    root: Path, name: str, chunks: Iterable[bytes], original: Original | None
) -> tuple[Path, Path | None]:
    """Write `chunks` to the relative `name` under `root`. If that is taken, add a number.

    Returns the file's path and, if it replaced `original`, where that version is now.
    """
    *folders, file = map(legal_name, name.split("/"))
    root.mkdir(parents=True, exist_ok=True)
    draft, previous = root / f".lingxi-{secrets.token_hex(16)}.part", None
    try:
        with draft.open("xb") as output:
            output.writelines(chunks)
            output.flush()
            os.fsync(output.fileno())
        if original and _is_inside(original.path, root) and original.is_unchanged():
            parent, file = original.path.parent, original.path.name
            previous = _set_aside(original.path, draft)
        else:
            parent = root
            for folder in folders:
                parent = next(path for path in _numbered(parent, folder) if _enter(path, root))
        path = next(path for path in _numbered(parent, file) if _publish(draft, path))
        return path, previous
    finally:
        with suppress(OSError):  # A leftover draft is no reason to report a saved file as missing.
            if draft.exists():
                retry_while_locked(os.unlink, draft)


def legal_name(name: str) -> str:
    """One path segment that Linux, macOS and Windows all accept."""
    from pathvalidate import sanitize_filename  # Slow to import, and many runs make no file.

    stem, suffix = os.path.splitext("".join(c if c >= " " else "_" for c in name))
    if len(suffix.encode()) > MAX_SUFFIX_BYTES:
        stem, suffix = stem + suffix, ""
    stem = stem.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
    # pathvalidate misses CONIN$ and "aux .txt", and some releases miss NUL.tar.gz.
    trimmed = DEVICE_NAME.sub(r"\1_", (stem + suffix).strip(" ").rstrip(". "))
    return str(sanitize_filename(trimmed, "_", platform="universal", fs_encoding="utf-8")) or "_"


def _numbered(parent: Path, name: str) -> Iterator[Path]:
    yield parent / name
    suffix = PurePath(name).suffix
    if name.endswith(f".tar{suffix}"):
        suffix = f".tar{suffix}"
    for number in itertools.count(1):
        yield parent / f"{name.removesuffix(suffix)} ({number}){suffix}"


def _is_inside(path: Path, root: Path) -> bool:
    return path.resolve().is_relative_to(root.resolve())


def _enter(folder: Path, root: Path) -> bool:
    """Create `folder`. False if a file has its name, or a link that leads out of `root`."""
    with suppress(FileExistsError):
        folder.mkdir()
    return folder.is_dir() and _is_inside(folder, root)


def _set_aside(path: Path, revision: Path) -> Path | None:
    """Move `path` to a free numbered name, and return that. None if it stays where it is.

    If the user saves the file at this very moment, the rename moves that version, so it is kept.
    """
    if filecmp.cmp(path, revision, shallow=False):
        return None
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copymode(path, revision)
    kept = next(filter(_claim, _numbered(path.parent, path.name)))
    try:
        retry_while_locked(os.replace, path, kept)
    except OSError:  # On Windows, a file that is open in Excel cannot be renamed.
        kept.unlink()
        return None
    return kept


def _claim(path: Path) -> bool:
    """Create an empty file, unless the name is taken."""
    with suppress(FileExistsError):
        if not os.path.lexists(path):  # Windows gives another error for a folder's name.
            path.touch(exist_ok=False)
            return True
    return False


def _publish(draft: Path, path: Path) -> bool:
    """Give the draft its name in one step. False if other content has that name."""
    try:
        _rename_unless_taken(draft, path)
    except FileExistsError:
        with suppress(OSError):
            return filecmp.cmp(draft, path, shallow=False)
        return False
    return True


def _rename_unless_taken(draft: Path, path: Path) -> None:
    if sys.platform == "win32":
        retry_while_locked(os.rename, draft, path)  # Windows never renames over a file.
    else:
        try:
            os.link(draft, path)
        except OSError:
            # FAT and some network shares have no links. Claim the name, then fill it.
            path.touch(exist_ok=False)
            retry_while_locked(os.replace, draft, path)
