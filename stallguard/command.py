"""One guarded run of a command: wait for it, and act on what the watchdog finds."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from stallguard import launch, watchdog
from stallguard.config import Config
from stallguard.events import ABORTED, Outcome
from stallguard.journal import Call
from stallguard.process.child import Child, Folder

if TYPE_CHECKING:
    from stallguard.hints import Stall
    from stallguard.watch.judge import Finding, Judge

# A command that ends sooner costs no more than a timer.
FIRST_LOOK = 0.2
# The caller's thread is at most this late in acting on a finding or passing on a signal.
POLL = 0.1


class Options(NamedTuple):
    config: Config
    shell: str | None
    budget: float | None  # None: downloads are not watched
    lang: str
    capture: bool
    on_notice: Callable[[str], None]


class Run:
    """The watchdog's thread only looks. Hints and aborts take time, and are the caller's work."""

    def __init__(self, call: Call, options: Options, command: str | list[str]) -> None:
        self._call, self._options, self._command = call, options, command
        self._findings: deque[Finding] = deque()
        self._advice: list[str] = []
        self._overrun: list[str] = []
        self._appointed: Judge | None = None
        self._is_overdue = False

    def execute(self, cwd: Folder, env: Mapping[str, str] | None, input: bytes | None) -> Outcome:
        env = self._past_shims(os.environ if env is None else env)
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
        if not self._options.config.enabled:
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
        pause, is_downloading = watchdog.BEAT, False
        if self._options.budget:
            judge = self._judge
            self._findings.extend(judge.look(elapsed))
            pause = judge.pause(elapsed)
            self._call.details = details = judge.details()
            is_downloading = details.get("received") is not None
        # A download whose bytes are counted has a budget of its own, and may take any time.
        self._is_overdue = elapsed >= self._call.rule.seconds and not is_downloading
        return pause

    @property
    def _judge(self) -> "Judge":
        # Imported only now, with psutil and the shell parser: most commands end before this.
        from stallguard.watch.judge import Judge, Limits

        if not self._appointed:
            config, shell, budget, *_ = self._options
            limits = Limits(budget or math.inf, config.min_bytes_per_second, config.max_seconds)
            self._appointed = Judge(self._child, self._command, launch.dialect(shell), limits)
        return self._appointed

    def _end(self) -> tuple[int, ...]:
        from stallguard.process.ending import end

        survivors = end(self._judge.tree, self._judge.plan())
        self._child.process.poll()
        return survivors

    def _notify(self, text: str) -> None:
        self._advice.append(text)
        self._options.on_notice(text)

    def _explain(self, stall: "Stall", survivors: tuple[int, ...]) -> str:
        from stallguard.recovery import advise

        def hint(lang: str) -> str:
            advice = advise(stall, self._options.config, lang)
            if not survivors:
                return advice
            pids = " ".join(map(str, survivors))
            return f"{advice}\n{self._call.says('survivors', lang, pids=pids)}"

        event = self._call.record(
            "aborted" if stall.aborted else "notice", hint, **download_fields(stall)
        )
        return event.texts[self._options.lang]

    def _past_shims(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Shims step aside for a guard that will abort this command's downloads itself."""
        if "STALLGUARD_SHIMS" not in env or not self._options.budget:
            return env
        from stallguard.channels import Role
        from stallguard.watch.scene import steps_in

        steps = steps_in(self._command, launch.dialect(self._options.shell))
        if any(step.role is Role.DOWNLOAD and not step.runs for step in steps):
            return {**env, "STALLGUARD_PID": str(os.getpid())}
        return env


def download_fields(stall: "Stall") -> dict[str, object]:
    """What an event says of a stall."""
    step = stall.expanded
    return {"kind": "download", "budget": stall.seconds, "channel": step.channel, "host": step.host}
