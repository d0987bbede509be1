"""On Linux, a shim that only reports a failed exit starts its tool with next to nothing loaded.

It does what `imitate.stand_in` does, whose imports take twice as long as Python's own start.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would load `enum`.
import os
import sys

from stallguard import shims
from stallguard.process import SENT_BY_TERMINAL

assert sys.platform == "linux"

_STOPPING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_AWAITED = {*_STOPPING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGCHLD}


def stand_in(real: str, argv: list[str]) -> tuple[int, bool] | None:
    """The tool's status, and whether it was asked to stop. None if it could not be started."""
    from stallguard.process.lifeline import tied_to_us

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # While it is ignored, no status is kept.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        env = environment_at_start() | {shims.GUARDED: str(os.getpid())}
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawn(real, argv, env, setsigmask=mask, setsigdef=ignored_by_python)
    except OSError:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return None
    was_interrupted = False
    with tied_to_us(pid):
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            sent = signal.sigwaitinfo(_AWAITED)
            was_interrupted |= sent.si_signo in _STOPPING
            if sent.si_signo != signal.SIGCHLD and sent.si_code != SENT_BY_TERMINAL:
                os.kill(pid, sent.si_signo)
    was_interrupted |= bool(signal.sigpending() & _STOPPING)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), was_interrupted


def environment_at_start() -> dict[str, str]:
    """Without the LC_CTYPE that Python may have set. psutil reads the same file."""
    with open("/proc/self/environ", "rb") as file:
        entries = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
        return {name: value for name, _, value in entries if name}
