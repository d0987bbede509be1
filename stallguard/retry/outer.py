"""The guard of a line with several steps, or of a script: it collects what its steps report."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping

from stallguard import locales, shims
from stallguard.channels import Role, Step
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import ABORTED, Outcome
from stallguard.retry import scripts, splice, wrap
from stallguard.retry.mailbox import Mailbox, Settings
from stallguard.retry.splice import Site
from stallguard.shims.nesting import with_shims

# These hand the variables in front of a function's name on to what the function runs.
_GUARDING_SHELLS = ("posix", "bash", "zsh")
# Such a line would print our additions to it.
_SHOWS_ITSELF = r"\bset (-\w+ )*-\w*v|(o |:)verbose|BASH_(COMMAND|EXECUTION|XTRACEFD)"
_TRACES = r"\bset (-\w+ )*-\w*x|xtrace"
NOTICE_POLL = 0.2


class Outer:
    def __init__(
        self, call: Call, options: Options, command: str | list[str], steps: list[Step]
    ) -> None:
        self._call, self._options, self._command, self._steps = call, options, command, steps
        self._retries = options.retries  # As the command starts.

    def run(self, cwd: Folder, env: Mapping[str, str], input: bytes | None) -> Outcome:
        with contextlib.ExitStack() as stack:
            try:
                box, script, own_env = self._prepare(stack, env)
            except OSError:  # There is no room for temporary files. The line is still guarded.
                box, script, own_env = None, None, env
            outcome = Run(self._call, self._options, self._command, script).execute(
                cwd, own_env, input
            )
            notes = box.take_notes() if box else []
            for inner, events in box.take_outcomes() if box else ():
                self._call.adopt(events)
                outcome = _merged(outcome, inner)

        if outcome.stall and self._options.retries and not self._retries:
            self._options.on_notice(text := locales.text("retry.tooLate", self._options.lang))
            return outcome._replace(
                notices=(*outcome.notices, text), advice=(*outcome.advice, text)
            )
        has_failure = outcome.returncode or any(note.status for note in notes)
        if outcome.hint or outcome.timed_out or outcome.interrupted or not has_failure:
            return outcome
        from stallguard.retry.line_failures import with_hint  # It takes long to load.

        config = self._options.settings.config
        return with_hint(self._call, config, self._steps, outcome, cwd, env, notes)

    def _prepare(
        self, stack: contextlib.ExitStack, env: Mapping[str, str]
    ) -> tuple[Mailbox | None, str | list[str] | None, Mapping[str, str]]:
        """The mailbox, what to start in place of the command, and its variables."""
        shell, line = self._shell_and_line()
        sites, guarded, gives_shims = self._plan(shell, line, env)
        if not sites and not gives_shims:
            return None, None, env
        box = stack.enter_context(Mailbox.opened())
        if guarded or gives_shims:
            box.write_settings(self._settings(line))
            stack.enter_context(self._passing_on_notices(box))
        if gives_shims:
            env = {**with_shims(env), shims.OUTER: str(box.folder)}
        wrapped = wrap.wrapped(line, sites, guarded, box, gives_shims) if sites else line
        return box, self._with_line(wrapped), env

    def _plan(
        self, shell: str, line: str, env: Mapping[str, str]
    ) -> tuple[list[Site], list[Site], bool]:
        """The sites to wrap, those of them that get an inner guard, and whether to give shims."""
        # In a frozen application, sys.executable is the application and no Python.
        if getattr(sys, "frozen", False) or not sys.executable:
            return [], [], False
        options = self._command[1:-1] if isinstance(self._command, list) else []
        text = " ".join(["set", *options, ";", line, env.get("SHELLOPTS", "")])
        is_posix = shell in ("posix", *POSIX_SHELLS)
        found = splice.sites(line) if is_posix and not re.search(_SHOWS_ITSELF, text) else []
        wanted = [site for site in found if self._retries and wrap.can_guard(site)]
        guarded = wanted if shell in _GUARDING_SHELLS and not re.search(_TRACES, text) else []
        sites = [s for s in found if s in guarded or (s not in wanted and s.is_repeatable)]
        # Shims reach what cannot be wrapped: a step in a function, say, or in a script.
        downloads = sum(1 for step in self._steps if step.role is Role.DOWNLOAD)
        reached = sum(1 for site in found if site.can_branch)
        is_missed = is_posix and (wanted != guarded or downloads > reached)
        runs_script = any(map(scripts.runs_script, self._steps))
        return sites, guarded, self._retries and (is_missed or runs_script)

    def _settings(self, line: str) -> Settings:
        config, tool, seconds = self._options.settings.given
        retry, lang = self._options.retry_mirrors, self._options.lang
        return Settings(config, tool, seconds, retry, lang, line, os.getpid())

    def _shell_and_line(self) -> tuple[str, str]:
        if isinstance(self._command, str):
            shell = self._options.shell or launch.dialect(None)
            return name_of(shell), self._command
        *program, line = self._command
        # In `bash script.sh -c TEXT`, the text is only an argument of the script.
        if re.fullmatch(r"(-\w*o \w+ |--?\w+ )*-\w*c", " ".join(program[1:])):
            return name_of(program[0]), line
        return "", ""

    def _with_line(self, line: str) -> str | list[str]:
        if isinstance(self._command, str):
            return line
        return [*self._command[:-1], line] if line else self._command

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
