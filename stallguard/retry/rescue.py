"""Run one download, and run it again from its source or from a mirror if the network fails it.

    the source ──ok or its own failure──────────────────────────────▶ done
       │ stalled, failed on the network, or left early (see `early`)
       ▼
    the source once more if it answers: resumed, or by a detour ──ok▶ done
       ▼
    each mirror that answers ──ok or the command's own failure──────▶ done
       ▼
    the source again, for as long as it answers some probes ────────▶ done, or the hint

If no mirror works, the download goes back to its source. So an early switch can't cause a failure.
"""

import contextlib
import io
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import IO

from stallguard.channels import Step, tool_of
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.mirrors import Mirror, Switch, context_of, find_sources, safety, shell_line
from stallguard.mirrors.diagnosis import diagnose
from stallguard.mirrors.probe import network_of
from stallguard.process import launch
from stallguard.process.relay import STDOUT
from stallguard.process.start import Folder
from stallguard.redact import mask
from stallguard.results import Outcome
from stallguard.retry import failure, memory
from stallguard.retry.early import EarlyExit
from stallguard.retry.failure import Trouble
from stallguard.retry.locks import LockFiles
from stallguard.retry.output import watched_stdout
from stallguard.retry.race import SOURCE_PROBES, Race
from stallguard.retry.record import Record
from stallguard.retry.single_file import SingleFile
from stallguard.stall import Invocation, Stall

# Each stall costs seconds. A mirror that lacks the version fails at once, and is not counted.
MAX_STALLED_MIRRORS = 3
# Runs on a source whose link works only at times.
MAX_SOURCE_RUNS = 6
# A source that was dead a moment ago has only this many seconds for each step of its probe.
DEAD_SOURCE_SECONDS = 0.4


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
        self._prints_file = tool_of(step).prints_file(step)
        self._record = Record(call, options, self._prints_file)
        dialect, began = launch.dialect(options.shell), time.time() - call.elapsed
        self._start = Invocation(step, command, dialect, folder, env, began)
        self._folder, self._env = folder, env
        deadline = time.monotonic() + self._seconds_left
        self._file = SingleFile(context_of(self._start), deadline)
        self._kept: Switch | None = None  # For an earlier source of the same command.
        self._is_disputed = False
        # Half a file may have gone to stdout, unless that is watched, held back or captured.
        self._is_output_untouched: Callable[[], bool] = lambda: (
            not self._prints_file
            or options.capture
            or bool(options.held and not options.held.is_data)
        )

    def run(self, cwd: Folder) -> Outcome:
        if self._is_output_untouched() or self._start.step.wrapped or os.isatty(STDOUT):
            return self._run(cwd)
        with watched_stdout() as self._is_output_untouched:
            return self._run(cwd)

    def _run(self, cwd: Folder) -> Outcome:
        if (race := self._remembered()) and race.has_mirror():
            stall = Stall(self._start, cause="network", aborted=False)
            return self._retry(Trouble(stall, race.diagnosis), race, was_left=True)
        early = EarlyExit(self._race_of, None)
        options = self._options._replace(ends_early=early, records_abort=False)
        first = Run(self._call, options, self._command).execute(cwd, self._env)
        return self.after(first, early.won)

    def after(self, first: Outcome, won: Race | None = None) -> Outcome:
        """What becomes of the first run. `won` is the race for which it was ended early."""
        if not (trouble := self._trouble(first, won)):
            return first
        self._record.runs.append(first)
        if not (race := won or self._race(trouble)) or not self._prepare():
            return self._record.unsolved(trouble)
        self._record.cut_files += self._file.set_aside_if_cut(first.returncode)
        if trouble.stall.cause != "crawl" and race.source_works:
            if not (again := self._try_source(trouble, race)):
                return self._record.solved(trouble, None)
            trouble = again
            # A step that is resumed by other commands is still retried as the step itself.
            if trouble.stall.invocation.step.verb == self._start.step.verb:
                race = self._race(trouble) or race
        return self._retry(trouble, race, was_left=bool(won))

    def _retry(self, trouble: Trouble, race: Race, was_left: bool) -> Outcome:
        record = self._record
        record.is_retried = True
        if mirror := self._try_mirrors(race):
            return record.solved(trouble, mirror)
        # A source that was remembered as dead has not been run at all.
        is_untried = len(record.runs) == len(record.attempts)
        for runs_left in reversed(range(MAX_SOURCE_RUNS)):
            # A source that has had its whole budget in vain gets no more of them.
            is_due = (was_left or trouble.stall.cause == "network") and self._prepare()
            if record.runs and not (is_due and (is_untried or self._answers(race))):
                break
            may_leave = runs_left > 0 and trouble.stall.phase == "connecting"
            if not (again := self._try_source(trouble, race, may_leave)):
                return record.solved(trouble, None)
            trouble, is_untried = again, False
            was_left = may_leave and again.stall.aborted and again.stall.quiet < again.stall.seconds
        if self._is_disputed:
            trouble = trouble._replace(diagnosis=trouble.diagnosis._replace(failure="disputed"))
        return record.unsolved(trouble, has_mirrors=bool(race.mirrors))

    def _answers(self, race: Race) -> bool:
        """Whether the source is worth another run. One that is only slow has its whole budget."""
        if race.diagnosis.failure in ("denied", "outdated"):
            return False
        return race.source_answers(failure.PROBE_SECONDS, SOURCE_PROBES)

    def _try_source(self, trouble: Trouble, race: Race, may_leave: bool = True) -> Trouble | None:
        """What went wrong, if the source has not served this time either."""
        source, began = race.source, time.monotonic()
        # Only the first run's file is known to have come from the source.
        cut = () if self._record.attempts else self._record.partial_files()
        needs_login = source.credentials or source.stored_login
        if cut and self._file.path and not needs_login:
            status = 0 if self._file.resume(cut[0], source.urls[0], network_of(source)) else 1
            self._record.attempted(Outcome(status, "", "", 0), None, time.monotonic() - began)
            if status == 0:
                return None
            if race.has_mirror():  # A run from the start would probably stall at the same place.
                return trouble
        outcome, won = self._attempt(race, None, race.switch(None), may_leave)
        return self._trouble(outcome, won if won is not race else None)

    def _try_mirrors(self, race: Race) -> Mirror | None:
        """The mirror that served, even if the command then failed for a reason of its own."""
        stalls = 0
        while stalls < MAX_STALLED_MIRRORS and self._prepare() and (mirror := race.take_mirror()):
            if race.needs_witness(mirror) or self._file.is_appended:
                if self._fetch(race, mirror):
                    race.remember(mirror)
                    return mirror
                if race.needs_witness(mirror):
                    break
                continue
            switch = _combined(self._start.step, self._kept, race.switch(mirror))
            outcome, won = self._attempt(race, mirror, switch)
            if outcome.returncode == 0:
                race.remember(mirror)
                return mirror
            if other := self._next_race(outcome, won, race, mirror):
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

    def _fetch(self, race: Race, mirror: Mirror) -> bool:
        """Fetch the step's file whole, in its place. A public proxy needs a second that agrees."""
        mirrors = [mirror, *([race.witness(mirror)] if race.needs_witness(mirror) else [])]
        urls = [each.of(race.source.urls[0]) for each in mirrors if each]
        began, captured, is_same = time.monotonic(), io.BytesIO(), None
        if all(mirrors):
            with open(STDOUT, "wb", closefd=False) as own, contextlib.suppress(OSError):
                output: IO[bytes] = captured if self._options.capture else own
                is_same = self._file.fetch(urls, network_of(race.source), output)
        outcome = Outcome(0 if is_same else 1, captured.getvalue().decode(errors="replace"), "", 0)
        self._record.attempted(outcome, mirror, time.monotonic() - began)
        self._is_disputed = is_same is False
        if is_same is None and race.needs_witness(mirror):
            self._record.say("noWitness", mirror=mirror.name)
        return bool(is_same)

    def _attempt(
        self, race: Race, mirror: Mirror | None, switch: Switch, may_leave: bool = True
    ) -> tuple[Outcome, Race | None]:
        """Run the step again. Also returns the race for which the run was ended early, if any."""
        step, context, began = self._start.step, context_of(self._start), time.monotonic()

        def race_of(stall: Stall) -> Race | None:
            return race if race.is_about(diagnose(stall).source, mirror) else self._race_of(stall)

        early = EarlyExit(race_of, race)
        options = self._options._replace(
            ends_early=early if may_leave else None, records_abort=False, copy_stderr=True
        )
        # A step that was typed in a line may need its shell, for `~` or `*`.
        is_typed = isinstance(self._command, str) and self._start.shell == "posix"
        command: str | list[str]
        if is_typed or switch.setup or switch.file or switch.first or switch.then:
            command, env = shell_line(switch, step, self._start.shell) or "", self._env
        else:  # In `env A=1 tool`, the old value would override the new one.
            command = [word for word in switch.argv if word.partition("=")[0] not in switch.env]
            env = {**self._env, **switch.env}
        locks = LockFiles(context, switch.edit)
        try:
            locks.add_mirror()
            outcome = Run(self._call, options, command).execute(self._folder, env)
        finally:
            for file in locks.remove_mirror(race.source, mirror) if mirror else ():
                self._record.say("lock", file=file, mirror=mirror and mask(mirror.name))
        self._record.cut_files += self._file.set_aside_if_cut(outcome.returncode)
        self._record.attempted(outcome, mirror, time.monotonic() - began)
        return outcome, early.won

    def _trouble(self, outcome: Outcome, won: Race | None = None) -> Trouble | None:
        """What the network did to a run on the source, if anything."""
        if stall := outcome.stall:
            if not outcome.survivors:
                tool_of(stall.invocation.step).clear_way(context_of(stall.invocation))
            return Trouble(stall, won.diagnosis if won else diagnose(stall))
        return failure.network_failure(self._start, outcome)

    def _prepare(self) -> bool:
        """Clear the way for one more run. False if there must be none."""
        if any(run.survivors or failure.was_stopped(run) for run in self._record.runs):
            return False
        if not self._is_output_untouched() or self._file.is_name_taken or self._seconds_left <= 0:
            return False
        if self._options.held and self._options.held.take() is None:
            return False
        return tool_of(self._start.step).clear_way(context_of(self._start))

    @property
    def _seconds_left(self) -> float:
        return (self._options.timeout or math.inf) - self._call.elapsed

    def _remembered(self) -> Race | None:
        """The race of a source that was dead a moment ago, and still is."""
        if not self._options.retries or not (dead := memory.dead_sources()):
            return None
        for source in find_sources(self._start):
            if source.urls and memory.host(source.urls[0]) in dead:
                stall = Stall(self._start)
                if (diagnosis := diagnose(stall, DEAD_SOURCE_SECONDS, [source])).is_down:
                    return self._race(Trouble(stall, diagnosis))
                memory.forget(source.urls[0])
        return None

    def _next_race(
        self, outcome: Outcome, won: Race | None, race: Race, mirror: Mirror
    ) -> Race | None:
        """If the mirror did its part, and the command then met another source that is down."""
        if self._kept or won is race:
            return None
        if outcome.stall:
            trouble = self._trouble(outcome, won)
        else:  # The sources are looked up anew, since the run may have come to new ones.
            others = [each for each in find_sources(self._start) if not race.is_about(each, mirror)]
            trouble = failure.network_failure(self._start, outcome, others) if others else None
        if not trouble or race.is_about(trouble.diagnosis.source, mirror):
            return None
        return won or self._race(trouble)

    def _race_of(self, stall: Stall) -> Race | None:
        return self._race(Trouble(stall, diagnose(stall))) if self._may_repeat(stall) else None

    def _race(self, trouble: Trouble) -> Race | None:
        """None if the step must not be run again."""
        if not self._may_repeat(trouble.stall) or not safety.has_route(trouble.diagnosis):
            return None
        return Race(self._start, trouble.diagnosis, self._options.settings.config)

    def _may_repeat(self, stall: Stall) -> bool:
        if not self._options.retries or stall.invocation.in_script:
            return False
        is_safe = safety.is_repeatable(replace(stall, invocation=self._start))
        return is_safe and self._is_output_untouched()


def _combined(step: Step, earlier: Switch | None, later: Switch) -> Switch:
    """Two sources of one command, such as its registry and a git host, each on its mirror."""
    if not earlier:
        return later
    with_words = earlier if later.argv == step.argv else later
    return with_words._replace(env={**earlier.env, **later.env}, edit=later.edit or earlier.edit)
