"""Run a command on this process's own streams, with the guard's messages on stderr."""

import contextlib
import errno
import os
import signal
import stat
from typing import TYPE_CHECKING, Any

from stallguard.guard import Guard
from stallguard.process import launch
from stallguard.process.relay import STDOUT
from stallguard.results import Outcome
from stallguard.standalone.imitate import FAILED, NOT_EXECUTABLE, NOT_FOUND

if TYPE_CHECKING:
    from stallguard.process.script_buffer import ScriptBuffer
    from stallguard.retry.mailbox import Mailbox


def guarded(
    command: str | list[str],
    capture: bool = False,
    outer: "Mailbox | None" = None,
    may_print: bool = True,
    **options: Any,
) -> Outcome:
    """`options` are those of Guard.run. With `capture`, only the guard's own errors are printed.

    `outer` leads to the guard of the script that runs the command, which then has the last word.
    `may_print` is false if the command is known to print no download, which saves a look at stdout.
    """

    def notify(notice: str) -> None:
        if outer:
            outer.send_notice(notice)
        elif not capture:
            _say(notice, is_final=False, is_stall=True)

    try:
        guard = Guard()
        if outer:
            given = outer.read_settings()
            guard = Guard(given.config, lang=given.lang)
            options |= {"tool": given.tool, "download_seconds": given.download_seconds}
            options["retry_mirrors"] = given.retry_mirrors
        is_saved, buffer = False, None
        if may_print and not capture:
            is_saved, buffer = _plan_output(command, options.get("shell"))
        with buffer or contextlib.nullcontext():
            outcome = guard.run(
                command, capture=capture, on_notice=notify, output_saved=is_saved, **options
            )
            if buffer and (outcome.stalled or outcome.timed_out):
                buffer.discard()
            elif buffer and (outcome.hint or outcome.returncode < 0):
                buffer.discard_if_script()
    except KeyboardInterrupt:  # It came between two attempts, when no command could receive it.
        return Outcome(-signal.SIGINT, "", "", 0)
    except (OSError, ValueError) as error:
        status, problem = FAILED, str(error)
        # Outside Windows, a failure to start a program names it.
        if isinstance(error, OSError) and error.strerror and (error.filename or os.name == "nt"):
            status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
            problem = f"{error.filename or command[0]}: {error.strerror}"
        _say(f"stallguard: {problem}")
        return Outcome(status, "", f"stallguard: {problem}\n", 0)
    if outer:
        outer.send_outcome(outcome, guard.history)
    elif outcome.hint and not capture:
        _say(outcome.hint, is_stall=outcome.stalled)
    return outcome


def _plan_output(command: str | list[str], shell: str | None) -> "tuple[bool, ScriptBuffer | None]":
    """Whether our stdout is saved, and the buffer that holds it back if it may be run."""
    with contextlib.suppress(OSError):  # It is closed.
        mode = os.fstat(STDOUT).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode):
            from stallguard.standalone import output  # Loading it takes milliseconds.

            return output.plan(command, launch.dialect(shell))
    return False, None


def _say(message: str, **kind: bool) -> None:
    from stallguard.standalone.messages import say

    say(message, **kind)
