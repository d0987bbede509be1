"""Run a command on this process's own streams, with the guard's messages on stderr."""

import contextlib
import os
import signal
import stat
from collections import deque
from typing import TYPE_CHECKING

from stallguard import locales, policy
from stallguard.command.run import Options
from stallguard.config import ConfigInput
from stallguard.events import Event
from stallguard.execute import Execution
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.relay import STDOUT
from stallguard.results import Outcome

if TYPE_CHECKING:
    from stallguard.process.script_buffer import ScriptBuffer
    from stallguard.shims.reports import Link


def guarded(
    command: str | list[str],
    *,
    shell: str | None = None,
    download_seconds: float | None = None,
    timeout: float | None = None,
    retry_mirrors: bool | None = None,
    lang: str | None = None,
    capture: bool = False,
    may_print: bool = True,
    config: ConfigInput = None,
    tool: str = "bash",
    lender: "Link | None" = None,
    line: str | list[str] | None = None,
) -> Outcome:
    """As Guard.run. It raises only before the command starts. With `capture`, it prints nothing.

    `may_print` is false if the command is known to print no download, which saves a look at stdout.
    A shim that `run` has lent sends its messages to `lender`, and gets `line` from there.
    """

    def notify(notice: str) -> None:
        if lender:
            lender.send("notice", notice)
        elif not capture:
            _say(notice, is_final=False, is_stall=True)

    settings, lang = policy.LiveConfig(config, tool, download_seconds), locales.language(lang)
    events = deque[Event]()
    call = Call(events, tool, policy.rule(tool, settings.config), line or command, lang=lang)
    if lender:
        call.forward = lambda downloads: lender.send("progress", downloads)
    is_saved, held = _plan_output(command, shell) if may_print and not capture else (False, None)
    options = Options(
        settings,
        shell,
        lang,
        capture,
        notify,
        timeout,
        is_saved,
        retry_mirrors=retry_mirrors,
        held=held,
    )
    try:
        with held or contextlib.nullcontext():
            outcome = Execution(call, options, command).run()
            if held and (outcome.stalled or outcome.timed_out):
                held.discard()
            elif held and (outcome.hint or outcome.returncode < 0):
                held.discard_if_script()
    except KeyboardInterrupt:  # It came between two attempts, when no command could receive it.
        return Outcome(-signal.SIGINT, "", "", 0)
    if lender and (events or outcome.hint or outcome.stalled):
        lender.ask("outcome", os.getpid(), command, outcome._replace(stall=None), list(events))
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
    with contextlib.suppress(Exception):  # An error of ours must not replace the command's result.
        from stallguard.process.messages import say

        say(message, **kind)
