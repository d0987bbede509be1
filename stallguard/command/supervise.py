"""Watch a command that has outlasted its first check, and act on what is found."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING

from stallguard import policy, watchdog
from stallguard.command.report import record_stall
from stallguard.detect.decision import Finding, Judge, Limits
from stallguard.process import launch
from stallguard.process.terminate import end
from stallguard.results import ABORTED, Outcome
from stallguard.stall import Stall

if TYPE_CHECKING:
    from stallguard.command.run import Run

POLL = 0.1


class Supervisor:
    def __init__(self, run: "Run") -> None:
        self._run, self._call, self._options = run, run.call, run.options
        self._settings = run.options.settings
        self._findings: deque[Finding] = deque()
        self._advice: list[str] = []
        self._overrun: list[str] = []
        self._is_overdue = False
        self._late = time.monotonic() - run.began
        dialect = launch.dialect(run.options.shell)
        self._judge = Judge(run.child, run.command, dialect, self._limits)

    def supervise(self) -> Outcome:
        stall = self._wait()
        is_ended = self._run.child.process.poll() is not None and not stall
        survivors = () if is_ended else self.end_command()
        hint, timed_out = None, not is_ended and not stall and self._run.is_timed_out
        if stall and self._options.records_abort:
            hint = record_stall(self._call, stall, self._settings.config, survivors).text
        if timed_out:
            limit = f"{self._options.timeout:g}"
            event = self._call.record(
                "aborted",
                lambda lang: self._call.says("timeout", lang, limit=limit),
                cause="timeout",
            )
            self._notify(event.text)
        return Outcome(
            self._run.child.process.returncode if is_ended else ABORTED,
            "",
            "",
            0,
            stalled=bool(stall),
            hint=hint,
            notices=(*self._advice, *self._overrun),
            advice=tuple(self._advice),
            survivors=survivors,
            stall=stall,
            timed_out=timed_out,
        )

    def end_command(self) -> tuple[int, ...]:
        survivors = end(self._judge.tree, self._judge.plan())
        self._run.child.process.poll()
        return survivors

    def _wait(self) -> Stall | None:
        run = self._run
        with self._call.reported(), watchdog.watching(self._check, 0):
            while not (run.is_stopped or run.is_timed_out or run.child.wait(POLL)):
                while self._findings:
                    stall, process = self._findings.popleft()
                    if not stall.aborted:
                        self._notify(record_stall(self._call, stall, self._settings.config).text)
                    elif process.is_running():  # Else the line has gone on in the last moment.
                        return stall
                if self._is_overdue and not self._overrun:
                    self._overrun.append(self._call.record_overrun().text)
        return None

    def _check(self, elapsed: float) -> float:
        elapsed += self._late
        self._settings.refresh()
        config = self._settings.config
        pause, is_downloading = watchdog.BEAT, False
        self._judge.keep_to(self._limits, elapsed)
        if self._settings.budget:
            self._findings.extend(self._judge.look(elapsed))
            pause = self._judge.pause(elapsed)
            is_downloading = self._judge.details().get("received") is not None
        self._call.rule = rule = policy.rule(self._call.tool, config)
        self._is_overdue = config.enabled and elapsed >= rule.seconds and not is_downloading
        return pause

    @property
    def _limits(self) -> Limits:
        config, budget = self._settings.config, self._settings.budget
        return Limits(budget or math.inf, config.min_bytes_per_second, config.max_seconds)

    def _notify(self, text: str) -> None:
        self._advice.append(text)
        self._options.on_notice(text)
