"""Get the guard's messages to the agent, whatever the command line does with stderr."""

import contextlib
import os
import re
import select
import stat
import sys
from collections.abc import Collection, Iterable
from typing import BinaryIO

import psutil

from stallguard.channels.readers import SHELLS
from stallguard.process.readers import readers_of, stages_after
from stallguard.process.relay import STDERR, write_all

TAIL_LINES = 10  # What tail keeps by default.
# A script or a build tool may print this many lines of its own after the hint.
LINES_AFTER = 3
_LOSSLESS_FILTERS = ("cat", "tee")
# These system calls have the same numbers on all common processors. Conda's Python lacks
# os.pidfd_open, since it is built for old systems.
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_SUGGESTION = re.compile(r"\d+\. ")


def say(message: str, is_final: bool = True, is_stall: bool = False) -> None:
    """Write to our stderr. News of a stall also gets past `2>/dev/null` and `2>&1 | head`.

    tail prints nothing before the command ends, so only a final message can wait for it.
    """
    kept = _lines_kept_by_tail()
    waits_for_tail = bool(kept) and is_final
    with contextlib.suppress(OSError):  # Nobody reads stderr any more.
        if is_stall and not waits_for_tail and (stderr := _stderr_of_our_shell()):
            with stderr:
                write_all(stderr.fileno(), encoded(message))
        elif os.isatty(STDERR):
            print(f"\n{message}", file=sys.stderr, flush=True)
        else:
            write_all(STDERR, encoded(fit(message, kept) if kept else message))


def open_stderr(pids: Iterable[int], doomed: Collection[int] = ()) -> BinaryIO | None:
    """The stderr of the first of these processes that loses nothing. None if it cannot be opened.

    `doomed` are processes that an abort will end, so they would not pass a message on.
    """
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):  # It is closed, or another user's.
            if sys.platform != "linux":
                return _open_log(pid)
            if not _is_filtered(pid) and all(r.pid not in doomed for r in readers_of(pid, STDERR)):
                return _duplicate_stderr(pid) or _reopen_stderr(pid)
    return None


def fit(hint: str, kept: int) -> str:
    """Shorten a hint so that its last `kept` lines hold the cause and the first suggestion."""
    lines = hint.splitlines()
    if len(lines) + LINES_AFTER <= kept:
        return hint
    first = next((at for at, line in enumerate(lines) if _SUGGESTION.match(line)), 0)
    if not first:
        return " ".join(lines)
    *cause, heading = lines[:first]
    notes = [line for line in lines[first:] if not _SUGGESTION.match(line)]
    separator = "\n" if kept > 1 else " "
    return separator.join([" ".join([*cause, *notes, heading]), lines[first]])


def encoded(message: str) -> bytes:
    """Agents read UTF-8 in any code page. A progress bar may have left its line open."""
    return f"\n{message}\n".encode(errors="replace")


def _duplicate_stderr(pid: int) -> BinaryIO | None:
    """Only this reaches a socket, and shares a file's position. Yama or seccomp may refuse it."""
    if sys.platform == "linux":
        import ctypes

        syscall = ctypes.CDLL(None).syscall
        if (process := syscall(_PIDFD_OPEN, pid, 0)) >= 0:
            copy = syscall(_PIDFD_GETFD, process, STDERR, 0)
            os.close(process)
            return open(copy, "wb", 0) if copy >= 0 else None
    return None


def _reopen_stderr(pid: int) -> BinaryIO:
    return open(f"/proc/{pid}/fd/{STDERR}", "ab", 0)


def _open_log(pid: int) -> BinaryIO:
    for file in psutil.Process(pid).open_files() if sys.platform != "win32" else ():
        if file.fd == STDERR:
            return open(file.path, "ab", 0)
    raise FileNotFoundError


def _lines_kept_by_tail() -> int | None:
    """The limit of a `tail` that one of our ancestors has started, if stderr goes into a pipe."""
    with contextlib.suppress(OSError, psutil.Error):
        if stat.S_ISFIFO(os.fstat(STDERR).st_mode):
            for tail in _tails_beside(psutil.Process()):
                count = re.search(r" (?:-n ?|--lines[= ]|-)(\d+)", " ".join(tail.cmdline()))
                return int(count[1]) if count else TAIL_LINES
    return None


def _tails_beside(process: psutil.Process) -> list[psutil.Process]:
    if sys.platform == "linux":  # Here we can follow the pipe, through `| grep x | tail` too.
        stages = stages_after(process.pid, STDERR)
        return [psutil.Process(stage.pid) for stage in stages if stage.step.tool == "tail"]
    else:  # noqa: RET505 (mypy reads platform checks only in this form)
        cousins = (child for parent in process.parents()[:-1] for child in parent.children())
        return [each for each in cousins if each.name().removesuffix(".exe") == "tail"]


def _stderr_of_our_shell() -> BinaryIO | None:
    """If our stderr is dropped or filtered: that of the shell which runs the line. Linux only."""
    with contextlib.suppress(OSError, psutil.Error):  # Other systems have no /proc.
        for parent in psutil.Process().parents() if _is_filtered(os.getpid()) else ():
            if not _is_filtered(parent.pid):
                # The user of a terminal has asked for silence.
                is_wanted = parent.name() in SHELLS and not _is_terminal(parent.pid)
                return open_stderr([parent.pid]) if is_wanted else None
    return None


def _is_terminal(pid: int) -> bool:
    return stat.S_ISCHR(os.stat(f"/proc/{pid}/fd/{STDERR}").st_mode)


def _is_filtered(pid: int) -> bool:
    path = f"/proc/{pid}/fd/{STDERR}"
    if not (target := os.readlink(path)).startswith("pipe:"):
        return target == os.devnull
    stages = stages_after(pid, STDERR)
    return any(each.step.tool not in _LOSSLESS_FILTERS for each in stages) or _is_broken(path)


def _is_broken(pipe: str) -> bool:
    """Whether a pipe has lost its reader, as when `head` has had enough."""
    # To select, an error on a pipe's writing end makes it "readable".
    with open(pipe, "wb", 0) as writer:
        return bool(select.select([writer], [], [], 0)[0])
