"""Kill a command if its guard is killed. POSIX only: on Windows, the job object does this.

A caller's timeout sends SIGKILL to the process that it started, which is the guard, and SIGKILL
cannot be passed on. So a tiny shell waits on a pipe that only the guard holds. If the guard dies,
the pipe closes, and the shell kills the command, as the caller meant to.
"""

import os
import sys

from stallguard.process import LIFELINE

assert sys.platform != "win32"

_SCRIPT = 'read -r line; kill -KILL "$1"'
_SIGKILL = 9  # `quick` cannot wait for `signal` or `contextlib` to load.


class tied_to_us:
    """Leave the block soon after `pid` has been reaped, because the id may then be reused."""

    def __init__(self, pid: int) -> None:
        self._shell, self._pipe = 0, list[int]()
        try:
            reader, _ = self._pipe = [*os.pipe()]
            # It must not keep our output open, and in a group of its own it gets no Ctrl-C.
            streams = [(os.POSIX_SPAWN_DUP2, reader, stream) for stream in (0, 1, 2)]
            argv = ["sh", "-c", _SCRIPT, LIFELINE, str(pid)]
            self._shell = os.posix_spawn("/bin/sh", argv, {}, file_actions=streams, setpgroup=0)
        except OSError:  # Without /bin/sh or a free descriptor, the command still has to run.
            pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        try:
            if self._shell:
                os.kill(self._shell, _SIGKILL)
                os.waitpid(self._shell, 0)
        except ChildProcessError:  # Our program may ignore SIGCHLD.
            pass
        for end in self._pipe:
            os.close(end)
