"""Run one download, and run it again from its source or from a mirror if the network fails it.

    the source ──ok or its own failure──────────────────────────────▶ done
       │ stalled, failed on the network, or left early (see `early`)
       ▼
    the source once more, if it answers a probe ──ok────────────────▶ done
       ▼
    each mirror that answers ──ok or the command's own failure──────▶ done
       ▼
    the source again, if it was left early and has answered since ──▶ done, or the hint

The last stage means that leaving early never ends worse than waiting would have.
"""

import math
import time
from collections.abc import Callable, Mapping

from stallguard.channels import Step, tool_of
from stallguard.channels.readers import Use
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.mirrors import Mirror, Switch, context_of, find_sources, locate, shell_line
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome
from stallguard.retry import failure, memory, safety
from stallguard.retry.cut_file import SavedFile
from stallguard.retry.early import EarlyExit, only_mirror_answers
from stallguard.retry.failure import Trouble
from stallguard.retry.locks import LockFiles
from stallguard.retry.output import watched_stdout
from stallguard.retry.race import SOURCE_SECONDS, Race
from stallguard.retry.record import Record
from stallguard.stall import Invocation, Stall

# Each stall costs seconds. A mirror that lacks the version fails at once, and is not counted.
MAX_STALLED_MIRRORS = 3


class Rescue:
    """`step` is the one download in `command`, and runs in `folder`."""

    def __init__(
        self,
        call: Call,
        options: Options,
        command: str | list[str],
        step: Step,
        folder: Folder,
        env: Mapping[str, str],
    ) -> None:
        self._call, self._options, self._command = call, options, command
        self._record = Record(call, options)
        dialect = launch.dialect(options.shell)
        # What is known of the download before anything has gone wrong.
        began = time.time() - call.elapsed
        self._start = Invocation(step, command, dialect, folder, env, began)
        self._folder, self._env = folder, env
        self._latest: Race | None = None
        self._kept: Switch | None = None  # For an earlier source of the same command.
        # Half a file may have gone to stdout, unless that is watched.
        self._is_output_untouched: Callable[[], bool] = lambda: not tool_of(step).prints_file(step)

    def run(self, cwd: Folder) -> Outcome:
        step = self._start.step
        if self._options.capture or not _prints_saved_file(step):
            return self._run(cwd)
        with watched_stdout() as self._is_output_untouched:
            return self._run(cwd)

    def _run(self, cwd: Folder) -> Outcome:
        if (race := self._remembered()) and only_mirror_answers(race):
            return self._retry(Trouble(Stall(self._start, cause="network"), race.source), race)
        early = EarlyExit(self._race_of, None)
        options = self._options._replace(ends_early=early, records_abort=False)
        first = Run(self._call, options, self._command).execute(cwd, self._env)
        return self.after(first, early.won)

    def after(self, first: Outcome, won: Race | None = None) -> Outcome:
        """What becomes of the first run. `won` is the race for which it was ended early."""
        if not (trouble := self._trouble(first)):
            return first
        self._record.runs.append(first)
        if not (race := won or self._race(trouble, self._latest)) or not self._prepare():
            return self._record.unsolved(trouble)
        if not won and not trouble.stall.failure and race.source_answers(SOURCE_SECONDS):
            if not (again := self._trouble(self._attempt(race))):
                return self._record.solved(trouble, None)
            trouble = again
        return self._retry(trouble, race, was_left=bool(won))

    def _retry(self, trouble: Trouble, race: Race, was_left: bool = True) -> Outcome:
        if mirror := self._try_mirrors(race):
            return self._record.solved(trouble, mirror)
        # A source that was remembered as dead has not been run at all.
        has_run = len(self._record.runs) > len(self._record.attempts)
        is_due = was_left and self._prepare() and (not has_run or race.source_answers())
        if is_due or not self._record.runs:
            if not (again := self._trouble(self._attempt(None))):
                return self._record.solved(trouble, None)
            trouble = again
        return self._record.unsolved(trouble, has_mirrors=bool(race.mirrors))

    def _try_mirrors(self, race: Race) -> Mirror | None:
        """The mirror that served, even if the command then failed for a reason of its own."""
        stalls = 0
        while stalls < MAX_STALLED_MIRRORS and self._prepare() and (mirror := race.take_mirror()):
            switch = _combined(self._start.step, self._kept, race.switch(mirror))
            outcome = self._attempt(race, mirror, switch)
            if outcome.returncode == 0:
                race.remember(mirror)
                return mirror
            if other := self._next_race(outcome, race, mirror):
                race.remember(mirror)
                self._kept, race = switch, other
                continue
            fault = failure.fault_of(outcome, self._start)
            if fault == "command":
                return mirror
            self._record.blame(mirror)
            if fault != "mirror":
                break  # Its side effects must not be repeated on a guess.
            stalls += 1 if outcome.stalled else 0
        return None

    def _attempt(
        self, race: Race | None, mirror: Mirror | None = None, switch: Switch | None = None
    ) -> Outcome:
        """Run the step again. Without a race it is never left early."""
        step, context, began = self._start.step, context_of(self._start), time.monotonic()
        switch = switch or tool_of(step).resume(context) or Switch(step.argv)

        def race_of(stall: Stall) -> Race | None:
            return race if race and race.is_about(locate(stall), mirror) else self._race_of(stall)

        early = EarlyExit(race_of, race) if race else None
        options = self._options._replace(ends_early=early, records_abort=False, copy_stderr=True)
        # A step that was typed in a line may need its shell, for `~` or `*`.
        is_typed = isinstance(self._command, str) and self._start.shell == "posix"
        command: str | list[str]
        if is_typed or switch.setup or switch.file or switch.first or switch.then:
            command, env = shell_line(switch, step, self._start.shell) or "", self._env
        else:  # In `env A=1 tool`, the old value would override the new one.
            command = [word for word in switch.argv if word.partition("=")[0] not in switch.env]
            env = {**self._env, **switch.env}
        locks, saved = LockFiles(context), SavedFile(context)
        try:
            outcome = Run(self._call, options, command).execute(self._folder, env)
        finally:
            if race and mirror:
                self._record.name_locks(locks.remove_mirror(race.source, mirror), mirror)
        self._record.cut_files += saved.set_aside_if_cut(outcome.returncode)
        self._record.attempted(outcome, mirror, time.monotonic() - began)
        return outcome

    def _trouble(self, outcome: Outcome) -> Trouble | None:
        """What the network did to a run on the source, if anything."""
        if stall := outcome.stall:
            if not outcome.survivors:
                tool_of(stall.invocation.step).clear_way(context_of(stall.invocation))
            return Trouble(stall, locate(stall))
        return failure.network_failure(self._start, outcome)

    def _prepare(self) -> bool:
        """Clear the way for one more run. False if there must be none."""
        if any(run.survivors or failure.was_stopped(run) for run in self._record.runs):
            return False
        if not self._is_output_untouched():
            return False
        clear_way = tool_of(self._start.step).clear_way
        return self._seconds_left > 0 and clear_way(context_of(self._start))

    @property
    def _seconds_left(self) -> float:
        return (self._options.timeout or math.inf) - self._call.elapsed

    def _remembered(self) -> Race | None:
        if not self._options.retries or not (dead := memory.dead_sources()):
            return None
        for source in find_sources(Stall(self._start)):
            if source.urls and memory.host(source.urls[0]) in dead:
                return self._race(Trouble(Stall(self._start), source))
        return None

    def _next_race(self, outcome: Outcome, race: Race, mirror: Mirror) -> Race | None:
        """If the mirror did its part, and the command then met another source that is down."""
        # A copy of the start is looked up anew, since the run may have come to new sources.
        sources = [locate(outcome.stall)] if outcome.stall else find_sources(Stall(self._start))
        others = [source for source in sources if not race.is_about(source, mirror)]
        if not others or self._kept:
            return None
        if outcome.stall:
            return self._race(Trouble(outcome.stall, others[0]), self._latest)
        trouble = failure.network_failure(self._start, outcome, others)
        return trouble and self._race(trouble)

    def _race_of(self, stall: Stall) -> Race | None:
        if self._options.retries:
            self._latest = self._race(Trouble(stall, locate(stall)))
        return self._latest

    def _race(self, trouble: Trouble, begun: Race | None = None) -> Race | None:
        """None if the step must not be run again. `begun` is used if it is about this source."""
        if not self._options.retries or not safety.is_repeatable(self._start, trouble.stall):
            return None
        if not self._is_output_untouched():
            return None
        if begun and begun.source.urls == trouble.source.urls:
            return begun
        return Race(self._start, trouble, self._options.settings, self._seconds_left)


def _prints_saved_file(step: Step) -> bool:
    """Whether it writes a download to our stdout, and that goes to a file or an archiver."""
    if not tool_of(step).prints_file(step) or step.wrapped:
        return False
    from stallguard.process.readers import output_use  # Most downloads need not load it.

    return output_use() is Use.SAVE


def _combined(step: Step, earlier: Switch | None, later: Switch) -> Switch:
    """Two sources of one command, such as its registry and a git host, each on its mirror."""
    if not earlier:
        return later
    with_words = earlier if later.argv == step.argv else later
    return with_words._replace(env={**earlier.env, **later.env})
