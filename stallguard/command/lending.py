"""Lend the shims to a line or a script, and collect what they report.

With retry on, a shim watches its own download, since only it can run the tool again. With retry
off, it leaves stalls to our supervisor, and reports only a failed exit. A shim may send:

    settings                   It is answered with what the shim needs to act in our name.
    progress DOWNLOADS         For the panel, in which the whole line is one call.
    notice TEXT
    outcome PID ARGV OUTCOME EVENTS
    failed PID ARGV STATUS CWD ENV

After the last two, the shim waits until we close the connection. So the line cannot go on before
we have acted.
"""

import contextlib
import json
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from stallguard import config, shims
from stallguard.channels import Step, identify
from stallguard.command.steps import FETCHING, typed_step
from stallguard.events import Event, Progress, RetryAttempt
from stallguard.history import Call
from stallguard.parsing.nested import script_in
from stallguard.process import launch
from stallguard.results import ABORTED, Outcome
from stallguard.shims import folder, reports

if TYPE_CHECKING:
    from stallguard.command.run import Options
    from stallguard.stall import Invocation


class Failure(NamedTuple):
    start: "Invocation"
    status: int


class Abort(NamedTuple):
    """A shim has aborted its download, and exits once `handled` is set."""

    hint: str | None
    shells: list[int]  # They would go on with the line. Empty for a script, which may go on.
    handled: threading.Event


class Lender:
    def __init__(self, call: Call, options: "Options", steps: list[Step], memory: str) -> None:
        """`memory` is our file of dead sources. The command may have another home folder."""
        self._call, self._options, self._steps, self._memory = call, options, steps, memory
        self._outcomes: list[Outcome] = []
        self._failures: dict[tuple[str, ...], Failure] = {}
        self.aborts: deque[Abort] = deque()  # The supervisor acts on these.

    @property
    def failures(self) -> list[Failure]:
        return list(self._failures.values())

    @contextlib.contextmanager
    def lending(self, env: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
        """Yields the variables for the command."""
        if not folder.is_in_use(env):
            env = folder.install(env).applied_to(env)
        with reports.listening(self._serve) as endpoint:
            options = {"lender": endpoint, "watches": self._options.retries}
            yield {**env, shims.OPTIONS: json.dumps(options)}

    def merged(self, outcome: Outcome) -> Outcome:
        """The line's outcome, with those of its shims."""
        for inner in self._outcomes:
            earlier = (outcome.hint,) if outcome.hint and inner.hint and not outcome.stall else ()
            # If the script still exits with 0, return 0.
            is_aborted = inner.stalled and outcome.returncode != 0
            outcome = outcome._replace(
                returncode=ABORTED if is_aborted else outcome.returncode,
                stalled=outcome.stalled or inner.stalled,
                hint=outcome.hint if outcome.stall else inner.hint or outcome.hint,
                notices=(*outcome.notices, *earlier, *inner.notices),
                advice=(*outcome.advice, *earlier, *inner.advice),
                mirror=inner.mirror or outcome.mirror,
                survivors=(*outcome.survivors, *inner.survivors),
            )
        return outcome

    def _serve(self, link: reports.Link) -> None:
        try:
            while True:
                match link.receive():
                    case ["settings"]:
                        link.send(self._settings())
                    case ["progress", downloads]:
                        self._call.observe([Progress(*each) for each in downloads], source=link)
                    case ["notice", text]:
                        self._options.on_notice(text)
                    case ["outcome", pid, argv, outcome, events]:
                        self._call.adopt([_event(each) for each in events])
                        return self._take_outcome(pid, identify(argv), Outcome(*outcome))
                    case ["failed", pid, argv, status, cwd, env]:
                        return self._take_failure(pid, identify(argv, env), status, cwd, env)
                    case _:
                        return None
        finally:
            self._call.observe([], source=link)

    def _settings(self) -> dict[str, Any]:
        given, tool, seconds = self._options.settings.given
        if isinstance(given, Mapping | config.Config):
            settings: object = self._options.settings.config.document()
        else:  # The command may have another folder and other variables.
            settings = os.path.abspath(given or config.location())
        return {
            "config": settings,
            "tool": tool,
            "download_seconds": seconds,
            "retry_mirrors": self._options.retry_mirrors,
            "lang": self._options.lang,
            "shell": self._options.shell,
            "line": self._call.unmasked,
            "memory": self._memory,
        }

    def _take_outcome(self, pid: int, step: Step, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if outcome.stalled:
            is_job = any(each.background and each.tool == step.tool for each in self._steps)
            shells = None if is_job else _shells_of_the_line(pid)
            self.aborts.append(abort := Abort(outcome.hint, shells or [], threading.Event()))
            abort.handled.wait(reports.PATIENCE)

    def _take_failure(
        self, pid: int, live: Step, status: int, cwd: str, env: Mapping[str, str]
    ) -> None:
        from stallguard.command.report import parents_of
        from stallguard.stall import Invocation

        if live.role in FETCHING or identify(live.argv, env, saved=True).role in FETCHING:
            start = Invocation(
                step=typed_step(self._steps, live._replace(env={})),
                command=self._call.unmasked,
                shell=launch.dialect(self._options.shell),
                cwd=cwd,
                env=env,
                started=time.time() - self._call.elapsed,
                in_script=_shells_of_the_line(pid) is None,
                parents=parents_of(pid),
            )
            self._failures.setdefault(live.argv, Failure(start, status))


def _shells_of_the_line(shim: int) -> list[int] | None:
    """The shells between us and a shim. None if a script or a program stands between us too."""
    import psutil

    shells: list[int] = []
    with contextlib.suppress(psutil.Error, OSError):
        process: psutil.Process | None = psutil.Process(shim)
        while process and (process := process.parent()):
            if process.pid == os.getpid():
                return shells
            step = identify(process.cmdline())
            if step.wrapped or step.role in FETCHING:  # As in `timeout 60 curl`.
                continue
            if not script_in(step, stdin=None):
                break
            shells.append(process.pid)
    return None


def _event(fields: list[Any]) -> Event:
    event = Event(*fields)
    return event._replace(attempts=tuple(RetryAttempt(*each) for each in event.attempts))
