"""Bringing a session's output folder home: list it, then link and download in parallel."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock, Semaphore, Thread, current_thread

import requests

from ..errors import LingxiError
from ..events import FileSaved, MissingFile
from ..i18n import say
from ..protocol.decoder import fields, number
from ..protocol.prompt import SANDBOX_OUTPUT
from ..transport.connections import PARALLEL_REQUESTS, Stopped, describe
from ..transport.rest import Api
from . import save as folder

Progress = Callable[[int, int], object]
"""Called, from download threads, with the bytes received and the bytes listed."""

MAX_FILES = 2000
MAX_LISTINGS = 500
MAX_TOTAL_BYTES = 10 * 2**30
ROOT = SANDBOX_OUTPUT + "/"
WHOLE_FOLDER = "output/"
TIDYING_SECONDS = 0.1
THREAD_NAME = "lingxi-download"


class _Refused(Exception):
    """Why one file is not kept."""


class Pull:
    """One attempt at a session's files. `saved` and `missing` can be read at any moment."""

    def __init__(self, session_id: str, root: Path, progress: Progress | None = None) -> None:
        self.session_id = session_id
        self.root = root
        self._progress = progress
        self._sizes: dict[str, int | None] = {}
        self._saved: dict[str, FileSaved] = {}
        self._failures: dict[str, str] = {WHOLE_FOLDER: _stopped()}
        self._listed_bytes = self._received_bytes = 0
        self._counting = Lock()

    @property
    def saved(self) -> list[FileSaved]:
        return [file for _, file in sorted(self._saved.copy().items())]

    @property
    def missing(self) -> list[MissingFile]:
        unsaved = dict.fromkeys(self._sizes.copy().keys() - self._saved.copy().keys(), _stopped())
        return [MissingFile(*pair) for pair in sorted((unsaved | self._failures).items())]

    def find(self, api: Api) -> bool:
        """List the files, and tell whether there are any."""
        self._failures.clear()
        folders, seen = [""], {""}
        while folders:
            name = folders.pop()
            try:
                if len(seen) - len(folders) > MAX_LISTINGS:
                    raise _Refused(_over_limit(MAX_LISTINGS, "folders", "个文件夹"))
                items = api.list_files(self.session_id, (ROOT + name).rstrip("/"))
            except (LingxiError, _Refused) as error:
                self._failures[name or WHOLE_FOLDER] = str(error)
                continue
            unfolded = self._note(items) - seen
            seen |= unfolded
            folders += sorted(unfolded)
        return bool(self._sizes)

    def download(self, api: Api, on_saved: Callable[[FileSaved], None]) -> None:
        waiting, done = deque(self._within_limits()), Semaphore(0)
        logging.getLogger("urllib3.connectionpool").addFilter(_holds_no_signed_link)

        def work() -> None:
            with suppress(IndexError, Stopped):
                while not api.line.aborted:
                    if file := self._bring(api, waiting.popleft()):
                        on_saved(file)
            done.release()

        # Not an executor, whose threads would hold up the program's exit.
        count = min(len(waiting), PARALLEL_REQUESTS)
        workers = [Thread(target=work, name=THREAD_NAME, daemon=True) for _ in range(count)]
        try:
            for worker in workers:
                worker.start()
            for _ in workers:
                done.acquire()  # Not `join`, which once interrupted takes its thread for ended.
        except BaseException:  # Ctrl-C
            api.line.abort()
            raise
        finally:
            for worker in filter(Thread.is_alive, workers):
                worker.join(TIDYING_SECONDS)

    def give_up(self, error: BaseException) -> None:
        self._failures[WHOLE_FOLDER] = describe(error)

    def _note(self, items: list[object]) -> set[str]:
        """Record the files in a listing. Return the folders whose contents it leaves out."""
        unfolded = set()
        while items:
            item = fields(items.pop())
            key, children = str(item.get("key")), item.get("files")
            name = key.removeprefix(ROOT)
            if isinstance(children, list) and children:
                items += children
            elif not key.startswith(ROOT) or not name:
                continue  # The service may answer with the whole workspace.
            elif {"..", ".", ""} & set(name.removesuffix("/").split("/")):
                self._failures[name] = say("its name leaves the folder", "文件名指向目录之外")
            elif item.get("type") == "dir" or key.endswith("/"):
                if children is None:
                    unfolded.add(name.removesuffix("/") + "/")
            else:
                size = number(item.get("size"))
                self._sizes[name] = int(size) if size is not None and size >= 0 else None
        return unfolded

    def _within_limits(self) -> list[str]:
        names: list[str] = []
        # Shallow files first: past a limit, a dependency folder is what should be left behind.
        for name in sorted(self._sizes, key=lambda name: (name.count("/"), name)):
            size = self._sizes[name] or 0
            if len(names) == MAX_FILES:
                self._failures[name] = _over_limit(MAX_FILES, "files", "个文件")
            elif self._listed_bytes + size > MAX_TOTAL_BYTES:
                self._failures[name] = _over_limit(MAX_TOTAL_BYTES, "bytes", "字节")
            else:
                self._listed_bytes += size
                names.append(name)
        return names

    def _bring(self, api: Api, name: str) -> FileSaved | None:
        try:
            self._saved[name] = self._download(api, name)
        except (LingxiError, _Refused) as error:
            self._failures[name] = str(error)
        except Exception as error:  # The link, the network or the disk: the other files go on.
            self._failures[name] = describe(error)
        return self._saved.get(name)

    def _download(self, api: Api, name: str) -> FileSaved:
        link = api.file_link(self.session_id, ROOT + name)
        with api.line.request("GET", link, headers={"Accept-Encoding": "identity"}) as response:
            if response.status_code != 200:
                status = response.status_code
                raise _Refused(say(f"its link gave HTTP {status}", f"下载链接返回 HTTP {status}"))
            path = folder.save(self.root, name, self._checked(api, response, self._sizes[name]))
        return FileSaved(path, path.stat().st_size)

    def _checked(self, api: Api, response: requests.Response, size: int | None) -> Iterator[bytes]:
        received = 0
        for chunk in response.iter_content(2**18):
            received += len(chunk)
            if size is not None and received > size:
                break
            self._count(len(chunk))
            yield chunk
        if api.line.aborted:
            raise _Refused(_stopped())
        if size not in (None, received):
            raise _Refused(
                say(
                    f"listed at {size} bytes, but {received} arrived",
                    f"应为 {size} 字节，实际收到 {received} 字节",
                )
            )

    def _count(self, count: int) -> None:
        with self._counting:
            self._received_bytes += count
            if self._received_bytes > MAX_TOTAL_BYTES:
                raise _Refused(_over_limit(MAX_TOTAL_BYTES, "bytes", "字节"))
            if self._progress:
                self._progress(self._received_bytes, self._listed_bytes)


def _holds_no_signed_link(record: logging.LogRecord) -> bool:
    """urllib3 logs each request's whole URL at debug level."""
    return not current_thread().name.startswith(THREAD_NAME)


def _stopped() -> str:
    return say("the download was stopped", "下载已中止")


def _over_limit(limit: int, english: str, chinese: str) -> str:
    return say(f"past the limit of {limit:,} {english}", f"超过 {limit:,} {chinese}的上限")
