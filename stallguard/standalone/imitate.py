"""What the guard process does so that its caller cannot tell it from the command."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from stallguard.locales import text
from stallguard.process import launch

# The statuses of timeout(1) and of shells.
FAILED, NOT_EXECUTABLE, NOT_FOUND = 125, 126, 127
KILLED_BY_SIGNAL = 128  # Plus the signal's number.

_WINDOWS_STATUSES = 1 << 32
_LOCALES_THAT_PYTHON_SETS = ("C.UTF-8", "C.utf8", "UTF-8")


def restore_locale() -> None:
    """If no locale is set, Python sets LC_CTYPE as it starts. The command must not inherit it."""
    if sys.platform == "win32" or os.environ.get("LC_CTYPE") not in _LOCALES_THAT_PYTHON_SETS:
        return
    with contextlib.suppress(Exception):  # A sandbox may hide even our own process from us.
        if (original := _environment_at_start().get("LC_CTYPE")) is None:
            del os.environ["LC_CTYPE"]
        else:
            os.environ["LC_CTYPE"] = original


def become(command: Sequence[str], program: str | None = None) -> NoReturn:
    """Replace this process with `command`. `program` is the file to run, if that is known."""
    try:
        if sys.platform == "win32":  # It cannot replace a process, so this one waits.
            exit_like(stand_in([program or command[0], *command[1:]])[0])
        else:
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            os.execvp(program or command[0], list(command))
    except FileNotFoundError:
        print(text("shims.notFound", program=command[0]), file=sys.stderr)
        sys.exit(NOT_FOUND)
    except (OSError, ValueError) as error:
        if os.name == "posix" and getattr(error, "errno", None) == errno.ENOEXEC:
            # It has no #! line. A shell would run it as a script of its own.
            shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
            become([shell, "-c", 'exec "$0" "$@"', program or command[0], *command[1:]])
        print(text("shims.cannotRun", program=command[0], problem=error), file=sys.stderr)
        sys.exit(NOT_EXECUTABLE)


def exit_like(status: int) -> NoReturn:
    """End as the command did. A shell stops its script only if the child really died of Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError):  # It is missing, or nobody reads it.
            stream.flush()
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the command's.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    if status < 0:
        status = KILLED_BY_SIGNAL - status
    # Windows reports a status as unsigned, but Python can only exit with a signed one.
    # os._exit skips the clean-up of the interpreter, which takes milliseconds.
    os._exit(status - _WINDOWS_STATUSES if status >= _WINDOWS_STATUSES // 2 else status)


def stand_in(command: Sequence[str]) -> tuple[int, bool]:
    """Run `command` unwatched. Returns its status, and whether it was asked to stop."""
    from stallguard.command.run import POLL
    from stallguard.process.start import MARKER, Child

    marker = os.environ.get(MARKER, "")  # It still belongs to the guard that started us, if any.
    with Child(launch.argv(command), marker, None, os.environ, None, capture=False) as child:
        while not child.wait(POLL):
            pass
    return child.process.returncode, child.signals.interrupted


def _environment_at_start() -> dict[str, str]:
    if sys.platform == "linux":  # psutil takes longer to import than a shim may take in all.
        from stallguard.standalone.quick import environment_at_start

        return environment_at_start()
    import psutil

    return psutil.Process().environ()
