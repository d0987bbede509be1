"""The supervisor: watch a tree of processes from outside, give notices, and abort.

The watchdog's thread samples and decides. Hints and aborts take time, which that thread cannot
spare, so another one calls `act`. `CommandSupervisor` serves `run`, and `agent.AgentSupervisor`
serves `shell` and the DSH plugin.
"""

import abc
import contextlib
import os
import sys
import time
from dataclasses import replace
from typing import Any, Literal

from stallguard import hints, locales, policy, watchdog
from stallguard.command.monitor import Monitor
from stallguard.command.report import record_notice, record_stall, stall_of
from stallguard.command.run import POLL, Run
from stallguard.command.spare import is_spared
from stallguard.config import Config
from stallguard.detect.decision import Verdict
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.terminate import Ended, end_shells, terminate
from stallguard.process.tree import Tree
from stallguard.results import ABORTED, Outcome
from stallguard.sampling.sampler import Sampler
from stallguard.sampling.snapshot import Watched
from stallguard.stall import Stall
from stallguard.watchdog import contained

# A script that loses its download usually fails within this many seconds. If it goes on instead,
# the hint cannot wait for its end.
SCRIPT_FAILS_WITHIN = 1.0
# At a timeout, a download that was without progress for this many seconds is the likely cause.
QUIET_AT_TIMEOUT = 5


class Supervisor(abc.ABC):
    def __init__(self, tree: Tree, monitor: Monitor, settings: policy.LiveConfig) -> None:
        self._tree, self._monitor, self._settings = tree, monitor, settings

    def act(self) -> None:
        """Act on the verdicts so far. An error of ours never ends the command."""
        while self._monitor.verdicts:
            verdict = self._monitor.verdicts.popleft()
            with contained():
                stall = self._stall(verdict)
                if verdict.action == "abort" and not self._is_spared(verdict, stall):
                    self._abort(verdict, stall)
                else:
                    self._notice(verdict, replace(stall, aborted=False))

    def _is_spared(self, verdict: Verdict, stall: Stall) -> bool:
        return is_spared(stall)

    @abc.abstractmethod
    def _stall(self, verdict: Verdict) -> Stall: ...

    @abc.abstractmethod
    def _abort(self, verdict: Verdict, stall: Stall) -> None: ...

    @abc.abstractmethod
    def _notice(self, verdict: Verdict, stall: Stall) -> None: ...


class CommandSupervisor(Supervisor):
    """For a command that we have started. It acts on the caller's thread, between waits."""

    def __init__(self, run: Run) -> None:
        self._run, self._call, self._child = run, run.call, run.child
        self._options = options = run.options
        watched = Watched(
            command=run.command,
            pid=run.child.process.pid,
            argv=tuple(run.child.argv),
            dialect=launch.dialect(options.shell),
            output_saved=options.output_saved,
            person=person(run.child.reads_terminal and not run.child.capture),
        )
        tree = Tree(watched.pid, run.child.marker, run.child)
        sampler = Sampler(tree)
        monitor = Monitor(sampler, watched, options.settings, run.call.observe, options.on_snapshot)
        super().__init__(tree, monitor, options.settings)
        self._outcome = Outcome(returncode=0, stdout="", stderr="", elapsed=0)
        self._is_overdue = False
        self._was_cut_short = False
        self._asked_about: list[Verdict] = []
        self._news: list[str] = []  # For `on_notice`.

    def supervise(self) -> Outcome:
        """Returns when the command has ended. The outcome lacks its output and its time."""
        run, child = self._run, self._child
        start = time.monotonic() - run.began
        with contextlib.ExitStack() as stack:
            with contained():  # A sandbox may allow no thread. The command then runs unwatched.
                stack.enter_context(watchdog.watching(lambda t: self._monitor.check(start + t), 0))
                stack.enter_context(self._call.reported())
            while not self._was_cut_short and not child.wait(POLL):
                if run.is_timed_out:
                    self._time_out()
                else:
                    self._step()
                while self._news:  # Not contained: an exception from the caller ends the command.
                    self._options.on_notice(self._news.pop(0))
        # If a script that has lost a download still exits with 0, return 0.
        failed = self._was_cut_short or (self._outcome.stalled and child.process.returncode)
        return self._outcome._replace(returncode=ABORTED if failed else child.process.returncode)

    def end_command(self) -> None:
        self._end(None)

    def _step(self) -> None:
        self.act()
        with contained():
            watchdog.relieve()  # A sample makes system calls, and one of them may hang.
            self._follow_shims()
            if not self._was_cut_short:
                self._offer_early_end()
                self._check_timer()

    def _notice(self, verdict: Verdict, stall: Stall) -> None:
        if event := record_notice(self._call, stall, self._settings.config):
            self._advise(event.text)

    def _follow_shims(self) -> None:
        """If a lent shim has aborted a step of the line, the line ends too."""
        lender = self._options.lender
        while lender and lender.aborts and not self._was_cut_short:
            hint, shells, handled = lender.aborts.popleft()
            if shells:
                end_shells(self._tree, shells, handled.set)
                self._was_cut_short = self._child.wait(0)
            else:
                handled.set()
                self._tell_if_script_goes_on(hint)

    def _offer_early_end(self) -> None:
        ends_early, waiting = self._options.ends_early, self._monitor.waiting
        if not ends_early or waiting is self._asked_about:  # Each sample is offered once.
            return
        self._asked_about = waiting
        for verdict in waiting:
            # Only a step of the line can be run again.
            if verdict.may_end_early and verdict.download.owner.typed:
                stall = self._stall(verdict)
                if ends_early(stall):
                    self._abort(verdict, stall)
                    return

    def _check_timer(self) -> None:
        call, config = self._call, self._settings.config
        call.rule = policy.rule(call.tool, config)
        is_overdue = config.enabled and self._monitor.working_time >= call.rule.seconds
        if is_overdue and not self._is_overdue:
            self._is_overdue = True
            self._update(notices=(*self._outcome.notices, call.record_overrun().text))

    def _abort(self, verdict: Verdict, stall: Stall) -> None:
        if not (ended := self._end(verdict)):
            return
        stall = replace(stall, partial_files=ended.partial_files)
        self._update(stalled=True, stall=stall)
        if self._options.records_abort or stall.invocation.in_script:
            hint = abort_hint(self._call, stall, self._settings.config, ended.survivors)
            self._update(hint=hint)
            if stall.invocation.in_script:
                self._tell_if_script_goes_on(hint)

    def _tell_if_script_goes_on(self, hint: str | None) -> None:
        if hint and not self._child.wait(SCRIPT_FAILS_WITHIN):
            self._news.append(hint)

    def _time_out(self) -> None:
        call, config = self._call, self._settings.config
        quiet = [v for v in self._monitor.waiting if v.is_active and v.quiet >= QUIET_AT_TIMEOUT]
        stalls = [replace(self._stall(v), seconds=int(v.quiet)) for v in quiet[:1]]
        ended = self._end(None)
        assert ended
        limit = f"{self._options.timeout:g}"
        event = call.record(
            "aborted",
            lambda lang: locales.text("command.timeout", lang, limit=limit),
            cause="timeout",
        )
        if stalls and not self._outcome.advice:
            whole = replace(stalls[0].invocation, in_script=False)
            stall = replace(stalls[0], invocation=whole, partial_files=ended.partial_files)
            self._advise(hints.advise(stall, config, call.lang))
        self._advise(event.text)
        self._update(timed_out=True)

    def _end(self, verdict: Verdict | None) -> Ended | None:
        """End what the verdict names, or all. None if its download has finished meanwhile."""
        if not (plan := self._monitor.plan(verdict)):
            return None
        ended = terminate(self._tree, plan)
        self._child.process.poll()
        if plan.only is None:
            self._was_cut_short = True
            self._monitor.verdicts.clear()
        self._update(survivors=(*self._outcome.survivors, *ended.survivors))
        return ended

    def _stall(self, verdict: Verdict) -> Stall:
        return stall_of(verdict, self._monitor.detector.limits, self._child.cwd, self._child.env)

    def _advise(self, text: str) -> None:
        outcome = self._outcome
        self._update(notices=(*outcome.notices, text), advice=(*outcome.advice, text))
        self._news.append(text)

    def _update(self, **fields: Any) -> None:
        self._outcome = self._outcome._replace(**fields)


def abort_hint(call: Call, stall: Stall, config: Config, survivors: tuple[int, ...]) -> str:
    """Record an abort. If its hint cannot be made, the agent still gets the shortest one."""
    with contained():
        return record_stall(call, stall, config, survivors).text
    return locales.text("command.aborted", call.lang)


def person(is_at_terminal: bool) -> Literal["none", "possible", "likely"]:
    """Whether someone could answer a prompt, on a terminal or in a window."""
    if is_at_terminal:
        return "likely"
    has_desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    return "possible" if has_desktop or os.isatty(0) else "none"
