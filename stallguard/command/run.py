"""The path that every command takes: start it, wait for it, and collect its output.

Most commands end before their first check, so this module imports nothing heavy. The rest are
handed to `supervise`, which loads psutil and the shell parser.
"""

import functools
import math
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from stallguard import policy, shims, watchdog
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Child, Folder
from stallguard.results import ABORTED, Outcome

if TYPE_CHECKING:
    from stallguard.command.lending import Lender
    from stallguard.command.supervise import CommandSupervisor
    from stallguard.process.script_buffer import ScriptBuffer
    from stallguard.sampling.snapshot import OnSnapshot
    from stallguard.stall import Stall

FIRST_CHECK = 0.2
# The caller's thread is at most this late in acting on a finding or passing on a signal.
POLL = 0.1


class Options(NamedTuple):
    settings: policy.LiveConfig
    shell: str | None
    lang: str
    capture: bool
    on_notice: Callable[[str], None]
    timeout: float | None = None  # Counted from the start of the call, so it covers retries too.
    output_saved: bool = False
    on_snapshot: "OnSnapshot | None" = None
    # Asked at each check about a silent or crawling download that could safely be aborted,
    # although its budget is not spent. True aborts it. It must not block.
    ends_early: "Callable[[Stall], bool] | None" = None
    # If false, an abort has no hint and no event: the caller gets both from `report.record_stall`.
    records_abort: bool = True
    copy_stderr: bool = False  # Without `capture`, also keep what the command writes to stderr.
    retry_mirrors: bool | None = None  # The caller's choice, which overrides the settings.
    lender: "Lender | None" = None  # It has given the command the shims.
    held: "ScriptBuffer | None" = None  # It holds back our stdout, because that may be run.

    @property
    def retries(self) -> bool:
        """Whether to retry, as of now: the settings can change while a command runs."""
        chosen = self.retry_mirrors
        is_on = self.settings.config.retry_mirrors if chosen is None else chosen
        if not (is_on and self.settings.budget):
            return False
        if not launch.in_shim():
            return True
        from stallguard.command.spare import is_shim_in_protected_work

        return not is_shim_in_protected_work()


class Run:
    """One run of a command."""

    def __init__(self, call: Call, options: Options, command: str | list[str]) -> None:
        self.call, self.options, self.command = call, options, command

    def execute(self, cwd: Folder, env: Mapping[str, str], input: bytes | None = None) -> Outcome:
        env = self._past_shims(env)
        argv = launch.argv(self.command, self.options.shell, env)
        self.began = time.monotonic()
        self.child = child = Child(
            argv, self.call.id, cwd, env, input, self.options.capture, self.options.copy_stderr
        )
        with child:
            try:
                outcome = self._finish()
            except BaseException:  # After Ctrl-C, say, the command must not outlive the call.
                if self._supervisor:
                    self._supervisor.end_command()
                child.process.kill()
                raise
        self.call.last_outcome = outcome._replace(
            stdout=child.pipes.stdout.take(),
            stderr=child.pipes.stderr.take(),
            elapsed=self.call.elapsed,
            interrupted=child.signals.interrupted,
        )
        return self.call.last_outcome

    @property
    def is_timed_out(self) -> bool:
        return self.call.elapsed >= (self.options.timeout or math.inf)

    def _finish(self) -> Outcome:
        """Wait for the command, and hand it to the supervisor once the first check is due."""
        settings = self.options.settings
        while not self.child.wait(POLL):
            if time.monotonic() - self.began < FIRST_CHECK and not self.is_timed_out:
                continue
            settings.refresh()  # A guard that is off may be turned on while the command runs.
            if (settings.config.enabled or self.is_timed_out) and self._supervisor:
                return self._supervisor.supervise()
            if self.is_timed_out:
                self.child.process.kill()
                self.child.process.wait()
                return Outcome(ABORTED, "", "", 0, timed_out=True)
        return Outcome(self.child.process.returncode, "", "", 0)

    @functools.cached_property
    def _supervisor(self) -> "CommandSupervisor | None":
        """None if it cannot start, as when a sandbox hides psutil. The command runs unwatched."""
        with watchdog.contained():
            from stallguard.command.supervise import CommandSupervisor

            return CommandSupervisor(self)
        return None

    def _past_shims(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Shims step aside for a plain download, since we stand in the tool's place ourselves."""
        options = self.options
        if shims.FOLDER not in env or options.lender or launch.in_shim():
            return env
        if not options.settings.budget:
            return env
        from stallguard.channels.spec import only_downloads
        from stallguard.command.steps import steps_of  # It loads the shell parser.

        is_ours = any(map(only_downloads, steps_of(self.command, launch.dialect(options.shell))))
        return {**env, shims.GUARDED: str(os.getpid())} if is_ours else env
