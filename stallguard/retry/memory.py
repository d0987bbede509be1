"""Remember for a few minutes, across processes, which sources were dead and what replaced them.

The file holds hosts and times only. It is a cache: a source is probed again before it is passed
by, so a file that is lost, stale or unreadable only costs a few seconds.
"""

import contextlib
import json
import os
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs

VERSION = 1
REMEMBER_SECONDS = 600

_chosen: Path | None = None


def use(path: str) -> None:
    """Share the memory of an outer guard, whose command may have another home folder."""
    global _chosen
    _chosen = Path(path)


def dead_sources() -> dict[str, str]:
    """The host of each source that was dead lately, with the host of the mirror that served."""
    return {source: entry["mirror"] for source, entry in _load().items()}


def remember(source_url: str, mirror_url: str) -> None:
    _save(_load() | {host(source_url): {"mirror": host(mirror_url), "at": time.time()}})


def forget(source_url: str) -> None:
    entries = _load()
    if entries.pop(host(source_url), None):
        _save(entries)


def host(url: str) -> str:
    """With its port, and without a login."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def location() -> Path:
    cache = platformdirs.user_cache_path("stallguard", appauthor=False)
    return _chosen or cache / "dead-sources.json"


def _load() -> dict[str, Any]:
    try:
        stored = json.loads(location().read_bytes())
        if stored["version"] != VERSION:
            return {}
        return {
            source: {"mirror": str(entry["mirror"]), "at": entry["at"]}
            for source, entry in stored["sources"].items()
            if 0 <= time.time() - entry["at"] < REMEMBER_SECONDS
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _save(entries: dict[str, Any]) -> None:
    """Two processes that save at once may lose an entry, but never leave half a file."""
    path = location()
    # Not tempfile: on Windows it tries name after name in a folder that denies writing.
    draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps({"version": VERSION, "sources": entries}))
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
