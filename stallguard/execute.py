"""Choose how a command runs. Its text always reaches the shell unchanged.

- One plain download goes to `Rescue`, which explains a stall or a failure, and may retry.
- A line or a script that may download gets the shims, because only a tool's parent learns its
  status and can run it again. With retry on, so does any other program but a test or a write.
- Any other command is only supervised.

Most commands have no download, so the modules for one are imported only when it is there.
"""

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stallguard import locales, watchdog
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome

if TYPE_CHECKING:
    from stallguard.channels import Step
    from stallguard.command.lending import Failure

_SHELL_SIGNS = frozenset(";&|\n$`<>(")
# Each failed download of a line may cost a probe, and a loop can fail many times.
MAX_SUSPECTS = 3
# A redirection, or a pipe into anything but a `tail` of 10 lines or more.
_LOSES_OUTPUT = r">(?!&)|(?<!\|)\|(?!\|| *tail( -n ?| -)\d\d| *tail *($|[;&]))"


class Execution:
    def __init__(
        self,
        call: Call,
        options: Options,
        command: str | list[str],
        cwd: Folder = None,
        env: Mapping[str, str] = os.environ,
    ) -> None:
        self._call, self._options, self._command = call, options, command
        self._cwd, self._env = cwd, env

    def run(self, input: bytes | None = None) -> Outcome:
        options, timeout = self._options, self._options.timeout
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        # A plain command that succeeds is never parsed, since loading the parser takes time.
        if options.settings.budget and (options.retries or _may_need_shims(self._command)):
            from stallguard.command.steps import needs_shims

            steps = self._steps()
            if step := self._download(steps):
                if options.retries:
                    return self._rescue(step)
            elif needs_shims(steps, options.retries) and not launch.in_shim():
                return self._with_shims(steps, input)
        first = self._once(self._env, input, records_abort=False)
        if not first.returncode or not (first.stalled or options.settings.budget):
            return first
        with watchdog.contained():
            return self._after(first)
        return _with_short_hint(first, self._call)

    def _once(self, env: Mapping[str, str], input: bytes | None, **changes: Any) -> Outcome:
        options = self._options._replace(**changes)
        return Run(self._call, options, self._command).execute(self._cwd, env, input)

    def _steps(self) -> "list[Step]":
        from stallguard.command.steps import steps_of

        return steps_of(self._command, launch.dialect(self._options.shell))

    def _download(self, steps: "list[Step]") -> "Step | None":
        from stallguard.command.steps import plain_download

        return plain_download(self._command, steps)

    def _rescue(self, step: "Step", first: Outcome | None = None) -> Outcome:
        """Hand one plain download to `Rescue`: before it runs, or after its `first` run."""
        call = self._call
        with watchdog.contained():
            from stallguard.retry.rescue import Rescue

            folder = os.path.abspath(self._cwd or ".")
            rescue = Rescue(call, self._options, self._command, step, folder, self._env)
            return rescue.after(first) if first else rescue.run(self._cwd)
        # If it has not run because it cannot be started, this raises again.
        return _with_short_hint(call.last_outcome or self._once(self._env, None), call)

    def _after(self, first: Outcome) -> Outcome:
        """For a command that has failed, or has been aborted with no hint yet."""
        if step := self._download(self._steps()):
            return self._rescue(step, first)
        if not first.stall or first.hint:
            return first
        from stallguard.command.supervise import abort_hint

        config = self._options.settings.config
        return first._replace(hint=abort_hint(self._call, first.stall, config, first.survivors))

    def _with_shims(self, steps: "list[Step]", input: bytes | None) -> Outcome:
        from stallguard.command.lending import Lender
        from stallguard.retry import memory

        lender, env = Lender(self._call, self._options, steps, str(memory.location())), self._env
        with contextlib.ExitStack() as stack:
            # With no way to write shims or to listen, the line is still supervised.
            with contextlib.suppress(OSError, RuntimeError):
                # In a frozen application, sys.executable is the application and no Python.
                if sys.executable and not getattr(sys, "frozen", False):
                    env = stack.enter_context(lender.lending(env))
            outcome = self._once(env, input, lender=lender)
        outcome = lender.merged(outcome)
        if lender.failures and not (outcome.hint or outcome.timed_out or outcome.interrupted):
            with watchdog.contained():
                return self._after_line(outcome, lender.failures)
        return outcome

    def _after_line(self, outcome: Outcome, failures: "list[Failure]") -> Outcome:
        """Add the hint for the first of a line's downloads that failed because of the network."""
        from stallguard.command.report import record_stall
        from stallguard.retry.failure import network_failure

        config = self._options.settings.config
        loses_output = re.search(_LOSES_OUTPUT, str(self._command))
        for start, status in failures[:MAX_SUSPECTS]:
            is_all_output = not (start.in_script or loses_output)
            failed = outcome._replace(returncode=status)
            if trouble := network_failure(start, failed, is_all_output=is_all_output):
                event = record_stall(self._call, trouble.stall, config, diagnosis=trouble.diagnosis)
                return outcome._replace(hint=event.text)
        return outcome


def _with_short_hint(outcome: Outcome, call: Call) -> Outcome:
    """For an abort whose own hint could not be made."""
    if outcome.hint or not outcome.stalled:
        return outcome
    return outcome._replace(hint=locales.text("command.aborted", call.lang))


def _may_need_shims(command: str | list[str]) -> bool:
    if launch.in_shim():
        return False
    if isinstance(command, str) and not _SHELL_SIGNS.isdisjoint(command):
        return True
    words = command.split() if isinstance(command, str) else command
    # As in ["bash", "-lc", line], `./setup`, `A=1 make` and `npm run setup`.
    return any(word.endswith(("sh", "make", "run")) or word.startswith("./") for word in words)
