"""Kill a command if its guard is killed. POSIX only: on Windows, the job object does this.

A caller's timeout sends SIGKILL to the process that it started, which is the guard, and SIGKILL
cannot be passed on. So a tiny shell waits on a pipe that only the guard holds. If the guard dies,
the pipe closes, and the shell kills the command, as the caller meant to.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from stallguard.process.launch import LIFELINE

assert sys.platform != "win32"

_SCRIPT = 'read -r line; kill -KILL "$1"'


@contextlib.contextmanager
def tied_to_us(pid: int) -> Iterator[None]:
    """Leave the block soon after `pid` has been reaped, because the id may then be reused."""
    reader, writer = os.pipe()
    # It must not keep our output open, and in a group of its own it gets no Ctrl-C.
    streams = [(os.POSIX_SPAWN_DUP2, reader, stream) for stream in (0, 1, 2)]
    argv = ["sh", "-c", _SCRIPT, LIFELINE, str(pid)]
    shell = None
    try:
        with contextlib.suppress(OSError):  # Without /bin/sh, the command still has to run.
            shell = os.posix_spawn("/bin/sh", argv, {}, file_actions=streams, setpgroup=0)
        yield
    finally:
        if shell:
            os.kill(shell, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):  # Our program may ignore SIGCHLD.
                os.waitpid(shell, 0)
        os.close(reader)
        os.close(writer)
