"""Move a cut-off download away from its final name, so that no later step uses half a file.

A file is known to be the download's because the downloader has it open, or has written that much.
Its name alone is no proof: a file of the user's may have the name that the download was to get.
Only Linux shows how a file was opened. Elsewhere an open file may be the user's, as in
`curl URL >> notes`, so the tool's arguments must name it too.
"""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import psutil

from stallguard.channels import identify, tool_of
from stallguard.channels.readers import Use
from stallguard.channels.spec import PARTIAL_SUFFIX
from stallguard.process.readers import is_redirected, stages_after
from stallguard.process.relay import STDERR, STDOUT

# Linux gives the time at which a process started only to about this many seconds.
START_TIME_ERROR = 1.0
# A tool's requests and messages alone may come to this many bytes.
MOST_OWN_BYTES = 1024
SHOWS_OPEN_MODES = sys.platform == "linux"


class OpenFile(NamedTuple):
    path: str
    fd: int | None  # None if the tool has closed it between two tries.
    status: os.stat_result


def find(processes: Iterable[psutil.Process]) -> list[OpenFile]:
    """The files that downloaders among `processes` are writing right now."""
    found: list[OpenFile] = []
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):  # It has ended, or is another user's.
            found += _downloaded_by(process)
    return found


def set_aside(files: Iterable[OpenFile]) -> tuple[str, ...]:
    """Rename each file, now that its writer has ended. Returns the new paths."""
    moved = []
    for path, _, status in files:
        with contextlib.suppress(OSError):  # The tool may have removed it as it left.
            if os.path.samestat(status, os.stat(path)):
                os.rename(path, new_path := free_name(path))
                moved.append(new_path)
    return tuple(moved)


def _downloaded_by(process: psutil.Process) -> Iterator[OpenFile]:
    step = identify(process.cmdline())
    tool = tool_of(step)
    if not tool.output_is_file or step.arguments.has(*tool.resume_options.split()):
        return
    name = tool.saved_file and tool.saved_file(step)
    named = name and os.path.realpath(os.path.join(process.cwd(), name))
    if not SHOWS_OPEN_MODES:
        yield from _held(process, named) if named else ()
        return
    logs = set(map(os.path.basename, step.arguments.values(*tool.log_options.split())))
    yield from (file for file in _written_by(process) if os.path.basename(file.path) not in logs)
    yield from _closed(process, named) if named else ()
    # In `curl URL | tee FILE`, another process writes the file.
    for stage in stages_after(process.pid) if tool.prints_file(step) else ():
        if stage.use in (Use.READ, Use.SAVE):
            files = _written_by(psutil.Process(stage.pid))
            yield from (file for file in files if stage.use is Use.SAVE or file.fd == STDOUT)


def _held(process: psutil.Process, path: str) -> list[OpenFile]:
    """The file at `path`, if the process has it open and it has changed since the process began."""
    status = os.stat(path)
    is_new = status.st_mtime >= process.create_time() - START_TIME_ERROR
    return [OpenFile(path, None, status)] if is_new and _is_open(process, path) else []


def _is_open(process: psutil.Process, path: str) -> bool:
    if os.name != "nt":
        return any(os.path.samefile(file.path, path) for file in process.open_files())
    # psutil's list can deadlock on Windows. But an open file cannot be renamed there. If another
    # process is the one that holds it, `set_aside` cannot rename it either.
    try:
        os.rename(path, path)
    except PermissionError:
        return True
    return False


def _written_by(process: psutil.Process) -> Iterator[OpenFile]:
    files = process.open_files()
    messages = {file.path for file in files if file.fd == STDERR}
    started = process.create_time() - START_TIME_ERROR
    for file in files:
        status = os.stat(file.path)
        is_new = status.st_mtime >= started
        if is_new and file.path not in messages and _holds_only_its_bytes(process, file, status):
            yield OpenFile(file.path, file.fd, status)


def _closed(process: psutil.Process, path: str) -> list[OpenFile]:
    """wget closes its file when a connection breaks, until the next try has a reply."""
    if not os.path.isfile(path):
        return []
    status, written = os.stat(path), _bytes_written(process)
    is_new = status.st_ctime >= process.create_time() - START_TIME_ERROR
    is_all_it_wrote = max(MOST_OWN_BYTES, written / 2) < status.st_size <= written
    # It may have another file open: one that the user has replaced with this one, or NAME.1.
    links = (os.readlink(each) for each in os.scandir(f"/proc/{process.pid}/fd"))
    has_other = any(link.startswith(path) for link in links) or os.path.lexists(f"{path}.1")
    return [OpenFile(path, None, status)] if is_new and is_all_it_wrote and not has_other else []


def _holds_only_its_bytes(process: psutil.Process, file: Any, status: os.stat_result) -> bool:
    """False for a file that others have written to, and for one that was replaced meanwhile."""
    is_same = os.path.samestat(status, os.stat(f"/proc/{process.pid}/fd/{file.fd}"))
    wrote_all = 0 < status.st_size <= _bytes_written(process)
    if file.fd == STDOUT:  # It may be the log of a whole script, or be appended to with >>.
        is_own = file.mode == "w" and wrote_all and is_redirected(process.pid, status)
    else:  # After a broken connection, a tool opens its own file again to append to it.
        is_own = file.mode == "w" or (file.mode == "a" and wrote_all)
    return bool(is_same and is_own and file.position == status.st_size)


def _bytes_written(process: Any) -> int:
    """psutil has this counter only on Linux."""
    return int(process.io_counters().write_chars)


def free_name(path: str) -> str:
    numbered = (f"{path}.{count}{PARTIAL_SUFFIX}" for count in itertools.count(1))
    names = itertools.chain([path + PARTIAL_SUFFIX], numbered)
    return next(name for name in names if not os.path.lexists(name))
