"""Find out what becomes of a process's output: who reads it, and what they do with it.

Only Linux shows both ends of a pipe. Elsewhere the use of a pipe is unknown.
"""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from stallguard.channels.readers import SHELLS, Use, use_of
from stallguard.parsing.step import Role, Step
from stallguard.parsing.wrappers import find_program
from stallguard.process.children import children
from stallguard.process.relay import STDERR, STDIN, STDOUT

# A shell forks a pipeline's stages one by one, and each is a copy of the shell until it starts its
# program. On a busy machine we may look too early, so we wait this long for them.
SETTLE_SECONDS, SETTLE_PAUSE = 0.5, 0.002

_FIRST_KEPT_BY_SHELLS = range(10, 13)  # The descriptors to which a shell moves its own streams.
_RUNNING_STATES = (b"R", b"D")
_FORKED_BUT_NOT_EXECUTED = 0x40  # PF_FORKNOEXEC, among the flags in /proc/PID/stat.


class Reader(NamedTuple):
    pid: int
    step: Step
    use: Use
    is_stage: bool  # It is the next stage of a pipeline, and not the program that started it.


class _Process(NamedTuple):
    parent: int
    is_running: bool
    is_copy: bool  # It was forked, and has not started another program.


def output_use(pid: int | None = None) -> Use:
    """What becomes of the standard output of `pid`. On Linux any process; elsewhere only this."""
    pid = pid or os.getpid()
    use = Use.READ
    try:
        while stat.S_ISFIFO((output := _stream(pid, STDOUT)).st_mode):
            if not (readers := readers_of(pid)):
                return max(use, Use.UNKNOWN)
            use = max(use, *(reader.use for reader in readers))
            if use is Use.RUN or not readers[-1].is_stage:
                return use
            pid = readers[-1].pid
        if stat.S_ISREG(output.st_mode) and is_redirected(pid, output):
            return Use.SAVE
    except OSError:  # It has ended, or it is another user's.
        return max(use, Use.UNKNOWN)
    return use


def readers_of(pid: int, stream: int = STDOUT) -> list[Reader]:
    """The processes that read the pipe on a stream of `pid`. Empty if none can be seen."""
    if sys.platform != "linux":
        return []
    deadline = time.monotonic() + SETTLE_SECONDS
    with contextlib.suppress(OSError):
        pipe = os.readlink(f"/proc/{pid}/fd/{stream}")
        while pipe.startswith("pipe:"):
            readers, is_settled = _find_readers(pid, pipe)
            if is_settled or time.monotonic() > deadline:
                return readers
            time.sleep(SETTLE_PAUSE)
    return []


def stages_after(pid: int, stream: int = STDOUT) -> Iterator[Reader]:
    """The later stages of the pipeline that a stream of `pid` goes into, in order."""
    while stages := [reader for reader in readers_of(pid, stream) if reader.is_stage]:
        yield stages[-1]
        pid, stream = stages[-1].pid, STDOUT


def _ancestors(pid: int) -> Iterator[int]:
    """Nearest first."""
    while pid := _examine(pid).parent:
        yield pid


def _find_readers(pid: int, pipe: str) -> tuple[list[Reader], bool]:
    """The readers, and whether they have all finished starting.

    The pipe was made by the nearest ancestor that does not write to it. So the reader is that
    process or one of its children, and no other process of the machine needs to be examined.
    """
    for maker in _ancestors(pid):
        ends = _ends_held(maker, pipe)
        if stat.S_IRUSR in ends or stat.S_IWUSR not in ends:
            break
    else:
        return [], True
    stages = [child for child in children(maker) if _has_input(child, pipe)]
    readers = [_reader(maker, is_stage=False)] if stat.S_IRUSR in ends else []
    readers += [_reader(stage, is_stage=True) for stage in stages]
    shells = [each.pid for each in readers if each.step.tool in SHELLS and each.use is not Use.RUN]
    return readers, not any(_examine(shell).is_running for shell in shells)


def _reader(pid: int, is_stage: bool) -> Reader:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        argv = os.fsdecode(file.read()).removeprefix("-").split("\0")[:-1]  # -bash: a login shell.
    # A process has no arguments for a moment, while it starts another program.
    name, _, start, _ = find_program(argv or ["sh"], 0)
    step = Step(Role.OTHER, name, argv=tuple(argv), start=start)
    # `bash <(curl …)` reads its script from a descriptor that its arguments name.
    is_named = any(word.startswith(("/dev/fd/", "/proc/self/fd/")) for word in argv)
    if is_named or (is_stage and argv and not _examine(pid).is_copy):
        return Reader(pid, step, use_of(step), is_stage)
    # A shell that reads the pipe itself is in `$(…)`, `source <(…)` or a `while read` loop.
    return Reader(pid, step, Use.UNKNOWN if step.tool in SHELLS else Use.READ, is_stage)


def _ends_held(pid: int, pipe: str) -> set[int]:
    """S_IRUSR for the reading end of the pipe, and S_IWUSR for the writing end."""
    ends = set()
    with contextlib.suppress(PermissionError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):  # It has just been closed.
                if os.readlink(link := f"/proc/{pid}/fd/{descriptor}") == pipe:
                    ends.add(os.lstat(link).st_mode & (stat.S_IRUSR | stat.S_IWUSR))
    return ends


def _has_input(pid: int, pipe: str) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/fd/{STDIN}") == pipe
    except PermissionError:  # We cannot see into `| sudo sh`, so we assume that it reads the pipe.
        return True
    except OSError:
        return False


def _examine(pid: int) -> _Process:
    with open(f"/proc/{pid}/stat", "rb") as file:
        state, parent, _, _, _, _, flags, *_ = file.read().rpartition(b")")[2].split()
    is_copy = bool(int(flags) & _FORKED_BUT_NOT_EXECUTED)
    return _Process(int(parent), state in _RUNNING_STATES, is_copy)


def _stream(pid: int, stream: int) -> os.stat_result:
    return os.fstat(stream) if pid == os.getpid() else os.stat(f"/proc/{pid}/fd/{stream}")


def is_redirected(pid: int, file: os.stat_result) -> bool:
    """Whether a shell sent this step's output to the file, and not a whole script's or agent's."""
    if os.path.samestat(file, _stream(pid, STDERR)):
        return False
    for ancestor in _ancestors(pid) if sys.platform == "linux" else ():
        is_shell = _reader(ancestor, is_stage=False).step.tool in SHELLS
        if not os.path.samestat(file, _stream(ancestor, STDOUT)):
            return is_shell
        # dash redirects its own stdout while the command runs, and keeps the old one open.
        links = [f"/proc/{ancestor}/fd/{each}" for each in _FIRST_KEPT_BY_SHELLS]
        if is_shell and any(
            os.path.lexists(x) and os.lstat(x).st_mode & stat.S_IWUSR for x in links
        ):
            return True
        if is_shell and not _examine(ancestor).is_copy:  # As in `./deploy.sh > log`.
            return False
    return sys.platform != "linux"
