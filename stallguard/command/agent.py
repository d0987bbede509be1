"""Supervise all the commands of an agent, for `stallguard shell` and the DSH plugin.

Each download is a call of its own. An abort ends only the stalled tool and the readers of its
pipe, and happens only if the agent can be told why.
"""

import abc
import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stallguard import policy, watchdog
from stallguard.command.agent_tree import AgentTree
from stallguard.command.monitor import Monitor
from stallguard.command.report import record_notice, stall_of
from stallguard.command.supervise import Supervisor, abort_hint, person
from stallguard.detect.decision import Verdict
from stallguard.events import Progress
from stallguard.history import Call
from stallguard.process.terminate import Ended, terminate
from stallguard.sampling.sampler import Sampler
from stallguard.sampling.snapshot import Watched
from stallguard.stall import Stall

Tell = Callable[[str], None]


class AgentSupervisor(Supervisor):
    def __init__(self, tree: AgentTree, settings: policy.LiveConfig, lang: str | None) -> None:
        watched = Watched([], tree.root, person=person(is_at_terminal=False), is_agent=True)
        super().__init__(tree, Monitor(Sampler(tree), watched, settings, self._observe), settings)
        self._lang = lang
        self._shown: dict[int, tuple[Call, contextlib.ExitStack]] = {}  # By the tool's process id.
        self._has_verdicts = threading.Event()

    def supervise(self, aborting: threading.Lock) -> None:
        """It never returns, so give it a daemon thread.

        Take `aborting` before you exit. After half an abort, frozen processes would stay frozen.
        """
        self._aborting = aborting
        with watchdog.watching(self._monitor.check, 0):
            while self._has_verdicts.wait():
                self._has_verdicts.clear()
                self.act()

    @abc.abstractmethod
    def _reach_agent(self, verdict: Verdict) -> contextlib.AbstractContextManager[Tell | None]:
        """Gives the function that tells the agent of this download, or None if it can't be told."""

    def _observe(self, downloads: list[Progress]) -> None:
        """Called after each sample. Panels show a download for as long as it is active."""
        if self._monitor.verdicts:
            self._has_verdicts.set()
        for pid in self._shown.keys() - {each.pid for each in downloads}:
            _, showing = self._shown.pop(pid)
            showing.close()
        for download in downloads:
            if download.pid not in self._shown and (tool := self._tree.member(download.pid)):
                call, showing = self._new_call(tool.argv, tool.env), contextlib.ExitStack()
                showing.enter_context(call.reported())
                self._shown[download.pid] = call, showing
        for pid, (call, _) in self._shown.items():
            call.observe([each for each in downloads if each.pid == pid])

    def _stall(self, verdict: Verdict) -> Stall:
        stall = stall_of(verdict, self._monitor.detector.limits, None, os.environ)
        command = list(stall.invocation.step.argv)
        return replace(stall, invocation=replace(stall.invocation, command=command))

    def _abort(self, verdict: Verdict, stall: Stall) -> None:
        with self._reach_agent(verdict) as tell:
            if tell is None:
                self._notice(verdict, replace(stall, aborted=False))
                return

            def announce(ended: Ended) -> None:
                cut = replace(stall, partial_files=ended.partial_files)
                tell(abort_hint(self._call_of(stall), cut, self._settings.config, ended.survivors))

            with self._aborting:
                if plan := self._monitor.plan(verdict):
                    terminate(self._tree, plan, announce)

    def _notice(self, verdict: Verdict, stall: Stall) -> None:
        with self._reach_agent(verdict) as tell:
            call = self._call_of(stall)
            call.reaches_agent = tell is not None
            if (event := record_notice(call, stall, self._settings.config)) and tell:
                tell(event.text)

    def _call_of(self, stall: Stall) -> Call:
        call = self._new_call(stall.invocation.command, stall.invocation.env)
        call.began -= stall.elapsed
        return call

    def _new_call(self, argv: Sequence[str], env: Mapping[str, str] | None) -> Call:
        rule = policy.rule("bash", self._settings.config)
        return Call(deque(), "bash", rule, list(argv), env or os.environ, self._lang)
