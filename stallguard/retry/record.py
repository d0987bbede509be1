"""The runs of one download, which become one outcome and one event in the history."""

import contextlib
import os
from dataclasses import replace

from stallguard import hints, locales
from stallguard.command.report import event_fields, record_stall
from stallguard.command.run import Options
from stallguard.events import RetryAttempt
from stallguard.history import Call
from stallguard.mirrors import Mirror
from stallguard.redact import mask
from stallguard.results import ABORTED, Outcome
from stallguard.retry.failure import Trouble, was_stopped


class Record:
    def __init__(self, call: Call, options: Options, prints_file: bool) -> None:
        self._call, self._options, self._prints_file = call, options, prints_file
        self.runs: list[Outcome] = []
        self.attempts: list[RetryAttempt] = []  # One for each run but the first.
        self.cut_files: list[str] = []  # Of attempts that failed. Aborts name their own.
        self.is_retried = False  # A retry has been tried, so the hint suggests none.
        self._said: list[str] = []

    def attempted(self, outcome: Outcome, mirror: Mirror | None, seconds: float) -> None:
        self.runs.append(outcome)
        attempt = RetryAttempt(mirror and mask(mirror.name), "served", seconds, outcome.returncode)
        if outcome.returncode:
            attempt = attempt._replace(result="stalled" if outcome.stalled else "failed")
        self.attempts.append(attempt)

    def say(self, key: str, **values: object) -> None:
        self._said.append(locales.text(f"retry.{key}", self._options.lang, **values))

    def blame(self, mirror: Mirror) -> None:
        """Say that the last attempt, on this mirror, did not serve."""
        last = self.attempts[-1]
        self.say(last.result, mirror=mask(mirror.name), status=last.returncode)

    def solved(self, trouble: Trouble, mirror: Mirror | None) -> Outcome:
        """The last run stands as the command's own."""
        if was_stopped(self.runs[-1]):
            return self.unsolved(trouble)
        name, stall = mirror and mask(mirror.name), trouble.stall
        cause = stall.cause if stall.cause in ("crawl", "network") else "silent"
        proxy, has_served = trouble.diagnosis.proxy, self.runs[-1].returncode == 0

        def text(lang: str) -> str:
            problem = locales.text(f"retry.problem.{cause}", lang)
            key = "byMirror" if mirror else "byDetour" if trouble.diagnosis.detour else "bySource"
            said = locales.text(f"retry.{key}", lang, problem=problem, mirror=name)
            if not proxy:
                return said
            return f"{said} {locales.text('retry.proxy', lang, **hints.proxy_facts(proxy, lang))}"

        fields = event_fields(stall, trouble.diagnosis) | {"attempts": tuple(self.attempts)}
        event = self._call.record(
            "recovered" if has_served else "failed", text, mirror=name, **fields
        )
        self._said.insert(0, event.text)
        if has_served:
            for file in self.partial_files():
                with contextlib.suppress(OSError):
                    os.remove(file)
        return self._merged(self.runs[-1]._replace(mirror=name))

    def unsolved(self, trouble: Trouble, has_mirrors: bool = False) -> Outcome:
        """The failure or the abort on the source stands, with its hint."""
        stall, last, config = trouble.stall, self.runs[-1], self._options.settings.config
        if last.interrupted:
            return self._merged(last)
        if has_mirrors and not any(attempt.mirror for attempt in self.attempts):
            self.say("noAnswer")
        if files := self.partial_files():
            stall = replace(stall, partial_files=files)
        if stall.aborted and 0 < stall.quiet < stall.seconds:  # It was left early.
            stall = replace(stall, seconds=round(stall.quiet))
        attempts, diagnosis = tuple(self.attempts), trouble.diagnosis
        event = record_stall(
            self._call, stall, config, last.survivors, diagnosis, attempts, self.is_retried
        )
        status = ABORTED if stall.aborted or last.timed_out else trouble.status or ABORTED
        ending = last._replace(returncode=status, hint=event.text, stalled=stall.aborted)
        return self._merged(ending._replace(stall=stall if stall.aborted else None))

    def partial_files(self) -> tuple[str, ...]:
        aborted = (file for run in self.runs if run.stall for file in run.stall.partial_files)
        return tuple(filter(os.path.exists, (*aborted, *self.cut_files)))

    def _merged(self, ending: Outcome) -> Outcome:
        for text in self._said:
            self._options.on_notice(text)
        captured = self.runs if self._options.capture else []
        printed = captured[-1:] if self._prints_file else captured  # Only the last has the file.
        return ending._replace(
            stdout="".join(run.stdout for run in printed),
            stderr="".join(run.stderr for run in captured),
            elapsed=self._call.elapsed,
            notices=(*(text for run in self.runs for text in run.notices), *self._said),
            advice=(*(text for run in self.runs for text in run.advice), *self._said),
        )
