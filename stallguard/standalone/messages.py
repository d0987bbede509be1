"""Get the guard's messages to the agent, whatever the command line does with stderr."""

import contextlib
import os
import re
import select
import stat
import sys

import psutil

from stallguard.channels.readers import SHELLS
from stallguard.process.readers import stages_after
from stallguard.process.relay import STDERR, write_all

TAIL_LINES = 10  # What tail keeps by default.
# A script or a build tool may print this many lines of its own after the hint.
LINES_AFTER = 3
_LOSSLESS_FILTERS = ("cat", "tee")
_SUGGESTION = re.compile(r"\d+\. ")


def say(message: str, is_final: bool = True, is_stall: bool = False, pid: int = 0) -> None:
    """Write to stderr. News of a stall also gets past `2>/dev/null` and `2>&1 | head`.

    tail prints nothing before the command ends, so only a final message can wait for it.
    `pid` is the process whose stderr we share, if it is not this one.
    """
    pid = pid or os.getpid()
    kept = _lines_kept_by_tail(pid)
    waits_for_tail = bool(kept) and is_final
    with contextlib.suppress(OSError):  # Nobody reads stderr any more.
        if is_stall and not waits_for_tail and (path := _unfiltered_stderr(pid)):
            with open(path, "ab", 0) as stderr:
                write_all(stderr.fileno(), _encoded(message))
        elif os.isatty(STDERR):
            print(f"\n{message}", file=sys.stderr, flush=True)
        else:
            write_all(STDERR, _encoded(fit(message, kept) if kept else message))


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


def _encoded(message: str) -> bytes:
    """Agents read UTF-8 in any code page. A progress bar may have left its line open."""
    return f"\n{message}\n".encode(errors="replace")


def _lines_kept_by_tail(pid: int) -> int | None:
    """The limit of a `tail` that one of our ancestors has started, if stderr goes into a pipe."""
    with contextlib.suppress(OSError, psutil.Error):
        if stat.S_ISFIFO(os.fstat(STDERR).st_mode):
            for tail in _tails_beside(psutil.Process(pid)):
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


def _unfiltered_stderr(pid: int) -> str | None:
    """If our stderr is dropped or filtered: that of the shell which runs the line. Linux only."""
    with contextlib.suppress(OSError, psutil.Error):  # Other systems have no /proc.
        if not _is_filtered(pid):
            return None
        for parent in psutil.Process(pid).parents():
            if not _is_filtered(parent.pid):
                path = f"/proc/{parent.pid}/fd/{STDERR}"
                # A socket cannot be opened, and the user of a terminal has asked for silence. In a
                # file that is not appended to, the shell's next output would overwrite ours.
                files = parent.open_files()
                is_log = any(f.fd == STDERR and "a" in getattr(f, "mode", "") for f in files)
                is_usable = is_log or os.readlink(path).startswith("pipe:")
                is_shell = parent.name() in SHELLS
                return path if is_shell and is_usable and os.access(path, os.W_OK) else None
    return None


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
