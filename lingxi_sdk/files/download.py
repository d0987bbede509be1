"""Downloading a session's files: list them, then get links and download in parallel."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from threading import Lock, Semaphore, Thread, current_thread
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from ..errors import LingxiError
from ..events import FileSaved, MissingFile
from ..i18n import say
from ..log import log
from ..protocol.prompt import SANDBOX_OUTPUT
from ..transport.failures import describe
from ..transport.rest import RestApi
from ..transport.settings import PARALLEL_REQUESTS
from .listing import OUTPUT, WORKSPACE, Listing, over_limit, relative_name
from .save import Original, save

if TYPE_CHECKING:
    from requests import Response

T = TypeVar("T")
Progress = Callable[[int, int], object]
"""Called, from download threads, with the bytes received and the bytes listed."""

MAX_FILES = 2000
MAX_TOTAL_BYTES = 10 * 2**30
CHUNK_BYTES = 2**18
CLEAN_UP_SECONDS = 0.1
"""How long an aborted download thread gets to delete its partial file."""
THREAD_NAME = "lingxi-download"


class _NotKept(Exception):
    """Why one file is not kept."""


class Download:
    """One attempt at a session's files. Any thread can read `saved` and `missing` at any time."""

    def __init__(
        self,
        api: RestApi,
        session_id: str,
        folder: Path,
        progress: Progress | None = None,
        originals: Mapping[str, Original] = {},
    ) -> None:
        self.folder = folder
        self.other_files: list[str] = []
        """The names of files in the workspace that are not downloaded."""
        self._api = api
        self._session_id = session_id
        self._progress = progress
        self._originals = originals
        self._listing = Listing(api, session_id)
        self._sizes: dict[str, int | None] = {}
        self._saved: dict[str, FileSaved] = {}
        self._failures = {OUTPUT: _stopped()}  # True until the listing is done.
        self._listed_bytes = self._received_bytes = 0
        self._counting = Lock()

    @property
    def saved(self) -> list[FileSaved]:
        return sorted(self._saved.copy().values(), key=lambda file: file.name)

    @property
    def missing(self) -> list[MissingFile]:
        unsaved = dict.fromkeys(self._sizes.keys() - self._saved.copy().keys(), _stopped())
        reasons = sorted((unsaved | self._failures).items())
        return [MissingFile(relative_name(key), reason) for key, reason in reasons]

    def find_results(self, delivered: Iterable[str], answer: str) -> None:
        """Choose the output folder and the delivered files.

        Other files in the workspace may be scratch files, so they are only named. We look for
        them if the output folder is empty, or if the agent mentions or delivers another place.
        """
        listing = self._listing
        listing.add_folder(OUTPUT)
        chosen, failures = dict(listing.sizes), dict(listing.failures)
        paths = set(delivered) - {SANDBOX_OUTPUT, *chosen}
        if paths or not (chosen or failures) or WORKSPACE in answer.replace(SANDBOX_OUTPUT, ""):
            listing.add_folder(WORKSPACE)
        for path in paths:  # Each is a file or a folder, and may be written as in a URL.
            found = _under(path, listing.sizes) or _under(unquote(path), listing.sizes)
            chosen |= found or {path: None}
            failures |= _under(path, listing.failures)
        self._sizes, self._failures = chosen, failures
        self.other_files = sorted(map(relative_name, listing.sizes.keys() - chosen.keys()))

    def find_everything(self) -> bool:
        """Choose every file in the workspace, and return whether there are any."""
        listing = self._listing
        listing.add_folder(OUTPUT)
        listing.add_folder(WORKSPACE)
        if listing.sizes or OUTPUT in listing.failures:
            listing.failures.pop(WORKSPACE, None)  # Only the output folder is known to be listable.
        self._sizes, self._failures = listing.sizes, listing.failures
        return bool(self._sizes)

    def leave_out(self, keys: Iterable[str]) -> None:
        """Do not fetch these files, which an earlier attempt has saved."""
        for key in keys:
            self._sizes.pop(key, None)

    def fetch_all(self, on_saved: Callable[[FileSaved], None] = lambda file: None) -> None:
        waiting, done = deque(self._within_limits()), Semaphore(0)
        connections, exits = self._api.connections, list[BaseException]()
        logging.getLogger("urllib3.connectionpool").addFilter(_has_no_signed_link)

        def work() -> None:
            try:
                while not connections.aborted:
                    if file := self._try_to_fetch(waiting.popleft()):
                        on_saved(file)
            except IndexError:
                pass  # No file is left.
            except BaseException as error:  # Such as sys.exit() in the progress callback.
                exits.append(error)
                connections.abort()
            done.release()

        # Not an executor, because its threads would delay the program's exit.
        count = min(len(waiting), PARALLEL_REQUESTS)
        workers = [Thread(target=work, name=THREAD_NAME, daemon=True) for _ in range(count)]
        try:
            for worker in workers:
                worker.start()
            for _ in workers:
                # After Ctrl-C interrupts join(), Python wrongly reports the thread as finished.
                done.acquire()
        except BaseException:  # Ctrl-C
            connections.abort()
            raise
        finally:
            for worker in filter(Thread.is_alive, workers):
                worker.join(CLEAN_UP_SECONDS)
        if exits:
            raise exits[0]

    def give_up(self, reason: str) -> None:
        """Record `reason` for every file that is not saved yet."""
        unfinished = self._sizes.keys() - self._saved.copy().keys() or {OUTPUT}
        self._failures |= dict.fromkeys(unfinished, reason)

    def _within_limits(self) -> list[str]:
        keys: list[str] = []
        # Past a limit, it is best to lose deep folders, which tend to hold dependencies.
        for key in sorted(self._sizes, key=lambda k: (not k.startswith(OUTPUT), k.count("/"), k)):
            size = self._sizes[key] or 0
            if len(keys) == MAX_FILES:
                self._failures[key] = over_limit(MAX_FILES, "files", "个文件")
            elif self._listed_bytes + size > MAX_TOTAL_BYTES:
                self._failures[key] = over_limit(MAX_TOTAL_BYTES, "bytes", "字节")
            else:
                self._listed_bytes += size
                keys.append(key)
        return keys

    def _try_to_fetch(self, key: str) -> FileSaved | None:
        try:
            self._saved[key] = self._fetch(key)
        except Exception as error:  # The link, the network or the disk. The other files go on.
            is_ours = isinstance(error, LingxiError | _NotKept)
            self._failures.setdefault(key, str(error) if is_ours else describe(error))
        log.debug("file %s: %s", key, self._failures.get(key, "saved"))
        return self._saved.get(key)

    def _fetch(self, key: str) -> FileSaved:
        name = relative_name(key)
        if key != OUTPUT + name and OUTPUT + name in self._sizes:
            name = f"workspace/{name}"  # The file in the output folder keeps the plain name.
        with self._api.connections.download(self._api.file_link(self._session_id, key)) as response:
            if (status := response.status_code) != HTTPStatus.OK:
                raise _NotKept(say(f"its link gave HTTP {status}", f"下载链接返回 HTTP {status}"))
            chunks = self._complete_body(response, self._sizes[key])
            path, previous = save(self.folder, name, chunks, self._originals.get(name))
        return FileSaved(path, path.stat().st_size, name, key, previous)

    def _complete_body(self, response: "Response", listed: int | None) -> Iterator[bytes]:
        """The body, or an exception at its end if it was cut."""
        received = 0
        for chunk in response.iter_content(CHUNK_BYTES):
            received += len(chunk)
            self._count(len(chunk))
            yield chunk
        if self._api.connections.aborted:
            raise _NotKept(_stopped())
        # urllib3 raises if a body with a stated length, or in chunks, is cut. The listing may be
        # out of date, so it counts only for a body that simply ends with its connection.
        has_length = response.raw.chunked or response.raw.length_remaining is not None
        if not has_length and received < (listed or 0):
            raise _NotKept(
                say(
                    f"listed at {listed} bytes, but {received} arrived",
                    f"应为 {listed} 字节，实际收到 {received} 字节",
                )
            )

    def _count(self, count: int) -> None:
        with self._counting:
            self._received_bytes += count
            if self._received_bytes > MAX_TOTAL_BYTES:
                raise _NotKept(over_limit(MAX_TOTAL_BYTES, "bytes", "字节"))
            if self._progress:
                self._progress(self._received_bytes, max(self._received_bytes, self._listed_bytes))


def _under(path: str, by_key: Mapping[str, T]) -> dict[str, T]:
    return {key: value for key, value in by_key.items() if f"{key}/".startswith(f"{path}/")}


def _has_no_signed_link(record: logging.LogRecord) -> bool:
    """urllib3 logs each request's full URL at debug level."""
    return not current_thread().name.startswith(THREAD_NAME)


def _stopped() -> str:
    return say("the download was stopped", "下载已中止")
