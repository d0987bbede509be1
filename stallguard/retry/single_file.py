"""Fetch the one file of a step such as curl in its place: to resume it, or to check a proxy.

Only steps with plain options come here, so all that they do is to save one URL's content.
"""

import contextlib
import hashlib
import itertools
import math
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import IO

from stallguard.channels import tool_of
from stallguard.channels.context import Context
from stallguard.mirrors.request import CHUNK, NETWORK_ERRORS, Network, chunks, in_background
from stallguard.process import partial_files

# A resumed file must have these last bytes in common with the part that has arrived.
OVERLAP = 64 << 10
SILENT_SECONDS = 6.0
# In bytes a second. A slower download is given up, after SILENT_SECONDS.
MIN_RATE = 1 << 10
MAX_REQUESTS = 20
# A file of up to this size needs no temporary folder, which a sandbox may deny.
IN_MEMORY = 16 << 20


class SingleFile:
    """Make it before the step's first run. A file that changes later is taken to be the step's."""

    def __init__(self, context: Context, deadline: float) -> None:
        """`deadline` is a value of time.monotonic()."""
        self._context, self._deadline = context, deadline
        self._tool = tool = tool_of(context.step)
        name = tool.saved_file and tool.saved_file(context.step)
        self.path = context.cwd / os.path.expanduser(name) if name else None
        # The tool would add to a file that is there, whichever origin that came from.
        self.is_appended = context.step.arguments.has(*tool.resume_options.split())
        self._needs_free_name = tool.numbers_copies(context.step)
        if self.path and self._needs_free_name:
            copies = (Path(f"{self.path}.{count}") for count in itertools.count(1))
            self.path = next(p for p in itertools.chain([self.path], copies) if not p.exists())
        self._version = self._changed_at()

    @property
    def is_name_taken(self) -> bool:
        """By a file that may be the user's. A retry would leave it, and save under another name."""
        return bool(self._needs_free_name and self.path and self.path.exists())

    def set_aside_if_cut(self, status: int) -> tuple[str, ...]:
        """Half a file must not keep its name. Returns its new path, if it was moved."""
        is_cut = status in self._tool.network_statuses and not self.is_appended
        if not self.path or not is_cut or self._changed_at() in (None, self._version):
            return ()
        path = os.path.realpath(self.path)
        return partial_files.set_aside([partial_files.OpenFile(path, None, os.stat(path))])

    def resume(self, partial: str, url: str, network: Network) -> bool:
        """Complete a cut file from the URL that it came from, and give it its name."""
        assert self.path
        with contextlib.suppress(OSError):
            with open(partial, "r+b") as file:
                is_complete = self._complete(file, url, network, self._context.started)
            if is_complete:
                os.replace(partial, os.path.realpath(self.path))
                return True
        return False

    def fetch(self, urls: list[str], network: Network, output: IO[bytes]) -> bool | None:
        """Keep the file only if all URLs give the same bytes. None if one of them fails.

        Without a file of its own, the step's bytes go to `output`.
        """
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY)) for _ in urls]
            fetching = [
                in_background(self._complete, file, url, network, time.time())
                for file, url in zip(files, urls, strict=True)
            ]
            if not all(each.result() for each in fetching):
                return None
            if len(set(map(_digest, files))) > 1:
                return False
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                output = stack.enter_context(self.path.open("wb"))
            files[0].seek(0)
            shutil.copyfileobj(files[0], output)
            return True

    def _complete(self, file: IO[bytes], url: str, network: Network, began: float) -> bool:
        """Ask again for as long as each request makes progress. `began` is when the file did."""
        for _ in range(MAX_REQUESTS):
            size = file.seek(0, os.SEEK_END)
            try:
                if self._append(file, url, network, began):
                    return True
                file.truncate(0)
                began = time.time()
            except NETWORK_ERRORS:
                added = file.seek(0, os.SEEK_END) - size
                if added < MIN_RATE * SILENT_SECONDS or time.monotonic() > self._deadline:
                    break
        return False

    def _append(self, file: IO[bytes], url: str, network: Network, began: float) -> bool:
        """False if the server's file is no longer the one that was begun."""
        start = file.seek(max(file.tell() - OVERLAP, 0))
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
        asked, received = time.monotonic(), 0
        with network.request("GET", url, headers=headers, timeout=SILENT_SECONDS) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and start:
                return False
            response.raise_for_status()
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                file.truncate(file.seek(0))
            elif _age(response.headers) < time.time() - began:
                return False
            for chunk in chunks(response):
                known = file.read(len(chunk))  # Empty once the overlap is past.
                if not chunk.startswith(known):
                    return False
                received += len(known) + file.write(chunk[len(known) :])
                now = time.monotonic()
                if now > self._deadline or received < MIN_RATE * (now - asked - SILENT_SECONDS):
                    raise TimeoutError
        return not file.read(1)  # Otherwise the server's file is shorter than ours.

    def _changed_at(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path and self.path.is_file() else None


def _age(headers: Mapping[str, str]) -> float:
    """Seconds since a file was changed, by its server's own clock. Infinite if it does not say."""
    try:
        now, changed = (parsedate_to_datetime(headers[name]) for name in ("Date", "Last-Modified"))
        return (now - changed).total_seconds()
    except (KeyError, ValueError, TypeError):
        return math.inf


def _digest(file: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return digest.digest()
