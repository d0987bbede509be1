"""Save a change to config.json: completely or not at all, and one save at a time."""

import contextlib
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stallguard.config import store
from stallguard.config.changes import applied
from stallguard.config.model import Config
from stallguard.config.problems import Problem
from stallguard.config.schema import parse

_OWNER_ONLY = 0o600  # A mirror's URL may hold a password.
# On Windows, the seconds to wait for a file that another program holds, and between two tries.
_BUSY_TIMEOUT, _BUSY_PAUSE = 5.0, 0.02

Changes = Mapping[str, Any]

_thread_lock = threading.Lock()


def update(
    changes: Changes | Callable[[dict[str, Any]], Changes], path: store.File | None = None
) -> Config:
    """Merge `changes` into the file and save it. None removes a key. A broken file is kept.

    `changes` may be a function of the file's document. No other save happens in between.
    """
    path = store.locate(path)
    target = os.path.realpath(path)  # A link into a dotfiles folder stays a link.
    with store.errors_name(path), _locked(target):
        document = store.read(path)
        merged = applied(document, changes(document) if callable(changes) else changes)
        config = parse(merged)
        text = json.dumps(merged, ensure_ascii=False, indent=2, allow_nan=False) + "\n"
        data = text.encode(errors="backslashreplace")
        if len(data) > store.MAX_BYTES:
            raise Problem("tooLarge").error()
        replace_file(target, data)
        store.load_revision.cache_clear()
        return config


@contextlib.contextmanager
def _locked(target: str) -> Iterator[None]:
    """Keep other threads and processes from saving, or the later save would undo the earlier."""
    folder, name = os.path.split(target)
    os.makedirs(folder, exist_ok=True)
    with _thread_lock, contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            import msvcrt

            lock = stack.enter_context(open(os.path.join(folder, f".{name}.lock"), "ab"))
            _when_free(lambda: msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1))
            stack.callback(msvcrt.locking, lock.fileno(), msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            with contextlib.suppress(OSError):  # NFS cannot lock a folder.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def replace_file(path: str, data: bytes) -> None:
    """Write it in one step, with the permissions that it had. A read-only file is refused."""
    # These are slow to load, and a guarded command only ever reads the settings.
    import glob
    from pathlib import Path

    target = Path(path)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else _OWNER_ONLY
    if not mode & stat.S_IWUSR:
        raise Problem("readOnly").error()
    for stale in target.parent.glob(f".{glob.escape(target.name)}.????????.tmp"):
        with contextlib.suppress(OSError):  # Left by a save that was killed.
            stale.unlink()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.touch(_OWNER_ONLY, exist_ok=False)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        _when_free(lambda: os.replace(draft, target))
    finally:
        draft.unlink(missing_ok=True)


def _when_free(action: Callable[[], None]) -> None:
    """Windows refuses to lock or replace a file that a guard, a scanner or OneDrive is using."""
    deadline = time.monotonic() + _BUSY_TIMEOUT
    while sys.platform == "win32" and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return action()
        time.sleep(_BUSY_PAUSE)
    return action()
