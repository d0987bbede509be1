"""The guard of a line with several steps, or of a script: it collects what its steps report."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

from stallguard import locales, shims
from stallguard.channels import Role, Step, identify
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import ABORTED, Outcome
from stallguard.retry import splice, wrap
from stallguard.retry.mailbox import Failure, Mailbox, Settings
from stallguard.shims.nesting import with_shims

# These hand the variables in front of a function's name on to what the function runs.
_GUARDING_SHELLS = ("posix", "bash", "zsh")
# Each may cost a probe, and a loop can fail many times.
MAX_EXPLAINED_FAILURES = 3
NOTICE_POLL = 0.2


class Outer:
    def __init__(
        self, call: Call, options: Options, command: str | list[str], steps: list[Step]
    ) -> None:
        self._call, self._options, self._command, self._steps = call, options, command, steps
        self._retries = options.retries  # As the command starts.

    def run(self, cwd: Folder, env: Mapping[str, str], input: bytes | None) -> Outcome:
        shell, line = self._shell_and_line()
        sites = splice.sites(line) if shell in ("posix", *POSIX_SHELLS) else []
        may_guard = self._retries and shell in _GUARDING_SHELLS
        guarded = [site for site in sites if may_guard and wrap.can_guard(site)]
        sites = [site for site in sites if site in guarded or wrap.can_note(site)]
        gives_shims = self._retries and self._runs_script()
        if not sites and not gives_shims:
            return self._completed(
                Run(self._call, self._options, self._command).execute(cwd, env, input)
            )

        with Mailbox.opened() as box, contextlib.ExitStack() as stack:
            if guarded or gives_shims:
                chosen = self._options.retry_mirrors, self._options.lang, line
                box.write_settings(Settings(*self._options.settings.given, *chosen))
                stack.enter_context(self._passing_on_notices(box))
            if gives_shims:
                env = {**with_shims(env), shims.OUTER: str(box.folder)}
            script = (
                self._with_line(wrap.wrapped(line, sites, guarded, box, gives_shims))
                if sites
                else None
            )
            outcome = Run(self._call, self._options, self._command, script).execute(cwd, env, input)
            stack.close()
            for inner, events in box.take_outcomes():
                self._call.adopt(events)
                outcome = _merged(outcome, inner)
            return self._completed(outcome, box.take_failures())

    def _shell_and_line(self) -> tuple[str, str]:
        if isinstance(self._command, str):
            shell = self._options.shell or launch.dialect(None)
            return name_of(shell), self._command
        *program, line = self._command
        if len(program) > 1 and re.fullmatch(r"-\w*c", program[-1]):
            return name_of(program[0]), line
        return "", ""

    def _with_line(self, line: str) -> str | list[str]:
        return line if isinstance(self._command, str) else [*self._command[:-1], line]

    def _runs_script(self) -> bool:
        """Whether there may be downloads that only shims can reach."""
        others = (step for step in self._steps if step.role is Role.OTHER and step.argv)
        return any(
            step.tool in (*POSIX_SHELLS, "make", "source", ".") or "/" in step.argv[step.program]
            for step in others
        )

    @contextlib.contextmanager
    def _passing_on_notices(self, box: Mailbox) -> Iterator[None]:
        ended = threading.Event()

        def pass_on() -> None:
            for text in box.take_notices():
                self._options.on_notice(text)

        def poll() -> None:
            while not ended.wait(NOTICE_POLL):
                pass_on()

        thread = threading.Thread(target=poll, name="stallguard-notices", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        pass_on()

    def _completed(self, outcome: Outcome, failures: Sequence[Failure] = ()) -> Outcome:
        if outcome.stall and self._options.retries and not self._retries:
            text = locales.text("recovery.tooLate", self._options.lang)
            self._options.on_notice(text)
            return outcome._replace(
                notices=(*outcome.notices, text), advice=(*outcome.advice, text)
            )
        if outcome.hint or outcome.timed_out:
            return outcome
        distinct = {tuple(each.argv): each for each in failures}.values()
        for each in list(distinct)[:MAX_EXPLAINED_FAILURES]:
            if hint := self._explained(each, outcome):
                return outcome._replace(hint=hint)
        return outcome

    def _explained(self, noted: Failure, outcome: Outcome) -> str | None:
        # Only a line with a failed step needs these.
        from stallguard.command.report import record_stall
        from stallguard.retry.failure import network_failure
        from stallguard.stall import Stall

        live = identify(noted.argv, saved=True)
        step = typed_step(self._steps, live)
        if step.role is Role.OTHER:
            return None
        start = Stall(
            step,
            self._command,
            0,
            outcome.elapsed,
            cwd=noted.cwd,
            env=noted.env,
            started=time.time() - self._call.elapsed,
        )
        failed = outcome._replace(returncode=noted.status)
        if not (trouble := network_failure(start, failed, is_own_output=False)):
            return None
        config = self._options.settings.config
        return record_stall(self._call, trouble.stall, config, source=trouble.source).text


def typed_step(steps: list[Step], live: Step) -> Step:
    """The step of the line with these words, which knows its place there. Else `live` itself."""
    return next((step for step in steps if step.argv == live.argv), live)


def _merged(outer: Outcome, inner: Outcome) -> Outcome:
    earlier_hint = (outer.hint,) if outer.hint and inner.hint and not outer.stall else ()
    # A script may make up for the download that it lost, and then its success stands.
    is_aborted = inner.stalled and outer.returncode != 0
    return outer._replace(
        returncode=ABORTED if is_aborted else outer.returncode,
        stalled=outer.stalled or inner.stalled,
        hint=outer.hint if outer.stall else inner.hint or outer.hint,
        notices=(*outer.notices, *earlier_hint, *inner.notices),
        advice=(*outer.advice, *earlier_hint, *inner.advice),
        mirror=inner.mirror or outer.mirror,
        survivors=(*outer.survivors, *inner.survivors),
    )
