"""Run a stalled step again on a mirror; or, in any doubt, nothing."""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stallguard import locales
from stallguard.channels import Role, Step
from stallguard.command_line import classify
from stallguard.config import Config
from stallguard.mirrors import Source, Switch, context_of, locate, shell_line, switches
from stallguard.parsing.resume import Cut, cuts
from stallguard.redact import mask
from stallguard.results import Outcome
from stallguard.retry import leftovers, safety
from stallguard.stall import Stall

PROBE_SECONDS = 2.5
MAX_ATTEMPTS = 3

# A mirror that asks for a login must not be handed one meant for the source.
_NO_LOGIN = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": ""}

Command = str | Sequence[str]
Rerun = Callable[[Command, Path, Mapping[str, str]], Outcome]


class Recovered(NamedTuple):
    attempts: list[Outcome]
    mirror: str | None  # None if no mirror served.
    notices: tuple[str, ...]
    rest: str = ""  # The line that goes on from the step, if a mirror served.


class Plan(NamedTuple):
    """What a retry has to know from before the command began."""

    cwd: Path
    env: Mapping[str, str]
    downloads: list[Step]
    # The steps that could be retried, each with what it may leave in the way.
    cuts: list[tuple[Cut, Path | None]]

    def retry(
        self, stall: Stall, config: Config, rerun: Rerun, lang: str | None = None
    ) -> Recovered | None:
        """None if it is not safe, and then no mirror has been contacted."""
        found = [entry for entry in self.cuts if self._is_stalled(entry[0].step, stall)]
        if len(found) != 1 or stall.cause not in ("silent", "trickle"):
            return None
        (cut, obstacle), source = found[0], locate(stall)
        step, cwd, (_, ran_in, env, _) = cut.step, self.cwd / cut.folder, context_of(stall)
        forms = dict(switches(stall, config))
        if not forms or not safety.is_safe(cut, source, config, cwd, env):
            return None
        # wget's partial file can be told only if it is where the line says.
        is_elsewhere = step.tool == "wget" and cwd.resolve() != ran_in.resolve()
        if is_elsewhere or not _make_way(cut, obstacle):
            return None

        # It loads requests, which neither a hint nor a healthy run should wait for.
        from stallguard.mirrors.probe import usable

        runs: list[Outcome] = []
        notices: list[str] = []
        mirrors = usable(list(forms), source, env, PROBE_SECONDS, _sample(step, source))
        for mirror in itertools.islice(mirrors, MAX_ATTEMPTS):
            if runs and not _make_way(cut, obstacle):
                break
            name = mask(mirror.name)
            locked = leftovers.naming(mirror.name, step, cwd)
            runs.append(self._run(cut, forms[mirror], source, rerun))
            for file in sorted(leftovers.naming(mirror.name, step, cwd) - locked):
                notices.append(locales.text("recovery.lock", lang, file=file, mirror=name))
            if runs[-1].returncode == 0:
                rest = cut.rest and f"{cut.setup}true{cut.rest}"
                return Recovered(runs, name, tuple(notices), rest)
            key = "recovery.stalled" if runs[-1].stalled else "recovery.failed"
            notices.append(locales.text(key, lang, mirror=name, status=runs[-1].returncode))
            # A failure may be the step's own, and then its side effects must not be repeated.
            if not runs[-1].stalled or runs[-1].survivors:
                break
        if not runs:
            notices.append(locales.text("recovery.noAnswer", lang))
        return Recovered(runs, None, tuple(notices))

    def _is_stalled(self, step: Step, stall: Stall) -> bool:
        """Whether this is the one step of the line that the stalled process can be."""
        if step.argv != stall.step.argv:
            return False
        live = stall.live
        alike = [
            other
            for other in self.downloads
            if other.channel == step.channel and (live is None or _may_be(other, live))
        ]
        return [other.argv for other in alike] == [step.argv]

    def _run(self, cut: Cut, form: Switch, source: Source, rerun: Rerun) -> Outcome:
        if source.key == "git":
            form = form._replace(env={**form.env, **_NO_LOGIN})
        if cut.setup is None:
            own = [word for word in form.argv if word.partition("=")[0] not in form.env]
            return rerun(own, self.cwd / cut.folder, {**self.env, **form.env})
        line = f"{shell_line(form, cut.step, 'posix')} {cut.redirects}"
        if cut.tail:  # Whether the mirror served is the step's status, and not tail's.
            line = f"set -o pipefail; {line}{cut.tail}"
        return rerun(cut.setup + line, self.cwd, self.env)


def prepare(
    command: Command,
    shell: str = "posix",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
) -> Plan:
    """Call it before the command starts."""
    folder = Path(os.path.abspath(cwd or "."))
    try:
        downloads, possible = classify(command, shell), cuts(command, shell)
    except ValueError:  # It is past the limits on parsing, which must not keep it from running.
        downloads, possible = [], []
    found = []
    for cut in possible:
        if cut.step.role is Role.DOWNLOAD:
            obstacle = leftovers.obstacle(cut.step, folder / cut.folder, cut.first)
            there = obstacle and os.path.lexists(obstacle)
            found.append((cut._replace(first=False) if there else cut, obstacle))
    return Plan(folder, dict(os.environ if env is None else env), downloads, found)


def _make_way(cut: Cut, obstacle: Path | None) -> bool:
    if obstacle is None or not os.path.lexists(obstacle):
        return True
    return cut.first and leftovers.clear(obstacle)


def _may_be(step: Step, live: Step) -> bool:
    """Whether a step of the line could have become this process."""
    words = (step.verb, *step.arguments.operands)
    expands = any(re.search(r"[$*?]|^~", word) for word in words)
    return expands or words == (live.verb, *live.arguments.operands)


def _sample(step: Step, source: Source) -> str | None:
    """The package that the step wants, which says more of a mirror than a stock one."""
    wanted = re.fullmatch(r"(\w[\w.-]*)([@=<>~!\[].*)?", "".join(step.arguments.operands[:1]))
    if wanted and source.key == "pip":
        return re.sub(r"[-_.]+", "-", wanted[1]).lower() + "/"
    return wanted[1] if wanted and source.key == "npm" else None
