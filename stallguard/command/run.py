"""The path that every command takes: start it, wait for it, and collect its output.

Most commands end before their first check, so this module imports nothing heavy. The rest are
handed to `supervise`, which loads psutil and the shell parser.
"""

import math
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from stallguard import policy, shims
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Child, Folder
from stallguard.results import Outcome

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
        self._supervisor: CommandSupervisor | None = None

    def execute(self, cwd: Folder, env: Mapping[str, str], input: bytes | None = None) -> Outcome:
        env = self._past_shims(env)
        argv = launch.argv(self.command, self.options.shell, env)
        self.began = time.monotonic()
        self.child = child = Child(
            argv, self.call.id, cwd, env, input, self.options.capture, self.options.copy_stderr
        )
        with child:
            try:
                outcome = None if self._ends_unwatched() else self._supervised().supervise()
            except BaseException:  # After Ctrl-C, say, the command must not outlive the call.
                self._supervised().end_command()
                raise
        self.call.last_outcome = (outcome or Outcome(child.process.returncode, "", "", 0))._replace(
            stdout=child.pipes.stdout.take(),
            stderr=child.pipes.stderr.take(),
            elapsed=self.call.elapsed,
            interrupted=child.signals.interrupted,
        )
        return self.call.last_outcome

    def wait(self) -> bool:
        """Relay the command's streams for a moment. True once it has ended."""
        return self.child.wait(POLL)

    @property
    def is_timed_out(self) -> bool:
        return self.call.elapsed >= (self.options.timeout or math.inf)

    def _ends_unwatched(self) -> bool:
        """Wait until the first check is due. True if the command ends before that."""
        settings = self.options.settings
        while not self.wait():
            if self.is_timed_out:
                return False
            if time.monotonic() - self.began >= FIRST_CHECK:
                settings.refresh()  # A guard that is off may be turned on while the command runs.
                if settings.config.enabled:
                    return False
        return True

    def _supervised(self) -> "CommandSupervisor":
        from stallguard.command.supervise import CommandSupervisor

        self._supervisor = self._supervisor or CommandSupervisor(self)
        return self._supervisor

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
