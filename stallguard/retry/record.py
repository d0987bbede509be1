"""The runs of one download, which become one outcome and one event in the history."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from stallguard import locales
from stallguard.command.report import event_fields, record_stall
from stallguard.command.run import Options
from stallguard.command.steps import steps_of, typed_step
from stallguard.events import RetryAttempt
from stallguard.history import Call
from stallguard.mirrors import Mirror
from stallguard.redact import mask
from stallguard.results import ABORTED, Outcome
from stallguard.retry.failure import Trouble, was_stopped


class Record:
    def __init__(self, call: Call, options: Options) -> None:
        self._call, self._options = call, options
        self.runs: list[Outcome] = []
        self.attempts: list[RetryAttempt] = []  # One for each run but the first.
        self.cut_files: list[str] = []  # Of attempts that failed. Aborts name their own.
        self._said: list[str] = []

    def attempted(self, outcome: Outcome, mirror: Mirror | None, seconds: float) -> None:
        self.runs.append(outcome)
        attempt = RetryAttempt(mirror and mask(mirror.name), "served", seconds, outcome.returncode)
        if outcome.returncode:
            attempt = attempt._replace(result="stalled" if outcome.stalled else "failed")
        self.attempts.append(attempt)

    def blame(self, mirror: Mirror) -> None:
        """Say that the last attempt, on this mirror, did not serve."""
        last = self.attempts[-1]
        self._say(last.result, mirror=mask(mirror.name), status=last.returncode)

    def name_locks(self, files: list[Path], mirror: Mirror) -> None:
        for file in files:
            self._say("lock", file=file, mirror=mask(mirror.name))

    def solved(self, trouble: Trouble, mirror: Mirror | None) -> Outcome:
        """The last run stands as the command's own."""
        if was_stopped(self.runs[-1]):
            return self.unsolved(trouble)
        name, stall = mirror and mask(mirror.name), trouble.stall
        cause = stall.cause if stall.cause in ("crawl", "network") else "silent"

        def text(lang: str) -> str:
            problem = locales.text(f"retry.problem.{cause}", lang)
            key = "retry.byMirror" if mirror else "retry.bySource"
            return locales.text(key, lang, problem=problem, mirror=name)

        fields = event_fields(stall, trouble.source)
        event = self._call.record(
            "recovered", text, mirror=name, attempts=tuple(self.attempts), **fields
        )
        self._said.insert(0, event.text)
        if self.runs[-1].returncode == 0:
            for file in self._partial_files():
                with contextlib.suppress(OSError):
                    os.remove(file)
        return self._merged(self.runs[-1]._replace(mirror=name))

    def unsolved(self, trouble: Trouble, has_mirrors: bool = False) -> Outcome:
        """The failure or the abort on the source stands, with its hint."""
        stall, last, config = trouble.stall, self.runs[-1], self._options.settings.config
        if last.interrupted:
            return self._merged(last)
        if has_mirrors and not any(attempt.mirror for attempt in self.attempts):
            self._say("noAnswer")
        if files := self._partial_files():
            stall = replace(stall, partial_files=files)
        if stall.aborted and 0 < stall.quiet < stall.seconds:  # It was left early.
            stall = replace(stall, seconds=round(stall.quiet))
        if isinstance(line := self._call.unmasked, str):  # An inner guard has only the words.
            typed = typed_step(steps_of(line, stall.invocation.shell), stall.invocation.step)
            live = stall.invocation.live or stall.invocation.step
            stall = replace(stall, invocation=replace(stall.invocation, step=typed, live=live))
        event = record_stall(
            self._call, stall, config, last.survivors, trouble.source, tuple(self.attempts)
        )
        status = ABORTED if stall.aborted or last.timed_out else stall.returncode or ABORTED
        ending = last._replace(returncode=status, hint=event.text, stalled=stall.aborted)
        return self._merged(ending._replace(stall=stall if stall.aborted else None))

    def _partial_files(self) -> tuple[str, ...]:
        aborted = (file for run in self.runs if run.stall for file in run.stall.partial_files)
        return (*aborted, *self.cut_files)

    def _say(self, key: str, **values: object) -> None:
        self._said.append(locales.text(f"retry.{key}", self._options.lang, **values))

    def _merged(self, ending: Outcome) -> Outcome:
        for text in self._said:
            self._options.on_notice(text)
        captured = self.runs if self._options.capture else []
        return ending._replace(
            stdout="".join(run.stdout for run in captured),
            stderr="".join(run.stderr for run in captured),
            elapsed=self._call.elapsed,
            notices=(*(text for run in self.runs for text in run.notices), *self._said),
            advice=(*(text for run in self.runs for text in run.advice), *self._said),
        )
