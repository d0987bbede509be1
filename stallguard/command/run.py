"""One guarded run of a command: wait for it, and act on what the watchdog finds."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from stallguard import policy, watchdog
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Child, Folder
from stallguard.results import ABORTED, Outcome

if TYPE_CHECKING:
    from stallguard.detect.decision import Finding, Judge, Limits
    from stallguard.hints import Stall

# A command that ends sooner costs no more than a timer.
FIRST_LOOK = 0.2
# The caller's thread is at most this late in acting on a finding or passing on a signal.
POLL = 0.1


class Options(NamedTuple):
    settings: policy.Settings
    shell: str | None
    lang: str
    capture: bool
    on_notice: Callable[[str], None]


class Run:
    """The watchdog's thread only looks. Hints and aborts take time, and are the caller's work."""

    def __init__(self, call: Call, options: Options, command: str | list[str]) -> None:
        self._call, self._options, self._command = call, options, command
        self._settings = options.settings
        self._findings: deque[Finding] = deque()
        self._advice: list[str] = []
        self._overrun: list[str] = []
        self._appointed: Judge | None = None
        self._is_overdue = False

    def execute(self, cwd: Folder, env: Mapping[str, str], input: bytes | None = None) -> Outcome:
        env = self._past_shims(env)
        argv = launch.argv(self._command, self._options.shell, env)
        self._child = child = Child(argv, self._call.id, cwd, env, input, self._options.capture)
        survivors: tuple[int, ...] = ()
        with child:
            try:
                if stall := self._wait():
                    survivors = self._end()
            except BaseException:  # Ctrl-C, say: the command does not outlive the call.
                self._end()
                raise
        return Outcome(
            returncode=ABORTED if stall else child.process.returncode,
            stdout=child.pipes.stdout.take(),
            stderr=child.pipes.stderr.take(),
            elapsed=self._call.elapsed,
            stalled=bool(stall),
            hint=self._explain(stall, survivors) if stall else None,
            notices=(*self._advice, *self._overrun),
            advice=tuple(self._advice),
            survivors=survivors,
            stall=stall,
        )

    def _wait(self) -> "Stall | None":
        if not self._settings.config.enabled:
            while not self._child.wait(POLL):
                pass
            return None
        with self._call.reported(), watchdog.watching(self._check, FIRST_LOOK):
            while not self._child.wait(POLL):
                while self._findings:
                    stall, process = self._findings.popleft()
                    if not stall.aborted:
                        self._notify(self._explain(stall, ()))
                    elif process.is_running():  # Else the line has gone on in the last moment.
                        return stall
                if self._is_overdue and not self._overrun:
                    self._overrun.append(self._call.record_overrun().texts[self._options.lang])
        return None

    def _check(self, elapsed: float) -> float:
        self._settings.refresh()
        config = self._settings.config
        pause, is_downloading = watchdog.BEAT, False
        if self._appointed:
            self._appointed.keep_to(self._limits, elapsed)
        if not self._settings.budget:
            self._call.details = {}
        else:
            judge = self._judge
            self._findings.extend(judge.look(elapsed))
            pause = judge.pause(elapsed)
            self._call.details = details = judge.details()
            is_downloading = details.get("received") is not None
        # A download whose bytes are counted has a budget of its own, and may take any time.
        self._call.rule = rule = policy.rule(self._call.tool, config)
        self._is_overdue = config.enabled and elapsed >= rule.seconds and not is_downloading
        return pause

    @property
    def _judge(self) -> "Judge":
        # Imported only now, with psutil and the shell parser: most commands end before this.
        from stallguard.detect.decision import Judge

        if not self._appointed:
            dialect = launch.dialect(self._options.shell)
            self._appointed = Judge(self._child, self._command, dialect, self._limits)
        return self._appointed

    @property
    def _limits(self) -> "Limits":
        from stallguard.detect.decision import Limits

        config, budget = self._settings.config, self._settings.budget
        return Limits(budget or math.inf, config.min_bytes_per_second, config.max_seconds)

    def _end(self) -> tuple[int, ...]:
        from stallguard.process.terminate import end

        survivors = end(self._judge.tree, self._judge.plan())
        self._child.process.poll()
        return survivors

    def _notify(self, text: str) -> None:
        self._advice.append(text)
        self._options.on_notice(text)

    def _explain(self, stall: "Stall", survivors: tuple[int, ...]) -> str:
        from dataclasses import replace

        from stallguard.retry import advise

        stall = replace(stall, command=self._call.unmasked)  # After a retry, ours is only its rest.

        def hint(lang: str) -> str:
            advice = advise(stall, self._settings.config, lang)
            if not survivors:
                return advice
            pids = " ".join(map(str, survivors))
            return f"{advice}\n{self._call.says('survivors', lang, pids=pids)}"

        event = self._call.record(
            "aborted" if stall.aborted else "notice", hint, **_download_fields(stall)
        )
        return event.texts[self._options.lang]

    def _past_shims(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Shims step aside for a guard that will abort this command's downloads itself."""
        if "STALLGUARD_SHIMS" not in env or not self._settings.budget:
            return env
        from stallguard.channels import Role
        from stallguard.detect.process_roles import steps_in

        steps = steps_in(self._command, launch.dialect(self._options.shell))
        if any(step.role is Role.DOWNLOAD and not step.runs for step in steps):
            return {**env, "STALLGUARD_PID": str(os.getpid())}
        return env


def run_with_mirrors(
    call: Call, options: Options, command: str | list[str], cwd: Folder, env: Mapping[str, str]
) -> Outcome:
    """Run it, retry a stalled step on a mirror, and do the same with the rest of its line."""
    from stallguard import retry

    def run(command: launch.Command, cwd: Folder, env: Mapping[str, str]) -> Outcome:
        return Run(call, options, launch.normalized(command)).execute(cwd, env)

    plan = retry.prepare(command, launch.dialect(options.shell), cwd, env)
    outcome = run(command, cwd, env)
    if not (stall := outcome.stall) or outcome.survivors:
        return outcome
    if not (recovered := plan.retry(stall, options.settings.config, run, options.lang)):
        return outcome

    attempts, mirror, said, rest = recovered
    if mirror:
        event = call.record(
            "recovered",
            lambda lang: call.says("recovered", lang, mirror=mirror),
            mirror=mirror,
            **_download_fields(stall),
        )
        said = (event.texts[options.lang], *said)
    for text in said:
        options.on_notice(text)
    runs = [outcome, *attempts]
    # Unless a mirror served, the first abort stands, with its hint.
    ending = runs[-1] if mirror else outcome._replace(survivors=runs[-1].survivors)
    if rest:
        runs.append(ending := run_with_mirrors(call, options, rest, cwd, env))
    return ending._replace(
        stdout="".join(each.stdout for each in runs),
        stderr="".join(each.stderr for each in runs),
        elapsed=call.elapsed,
        notices=(*outcome.notices, *said, *(ending.notices if rest else ())),
        advice=(*outcome.advice, *said, *(ending.advice if rest else ())),
        mirror=ending.mirror or mirror,
    )


def _download_fields(stall: "Stall") -> dict[str, object]:
    """What an event says of a stall."""
    step = stall.expanded
    return {"kind": "download", "budget": stall.seconds, "channel": step.channel, "host": step.host}
