"""Run a stalled step again on a mirror, then the rest of its line; or, in any doubt, nothing."""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stallguard import locales
from stallguard.channels import Role, Step, mask
from stallguard.config import Config
from stallguard.events import Outcome
from stallguard.hints import Stall
from stallguard.mirrors import Source, Switch, candidates, switch
from stallguard.recovery import git, leftovers
from stallguard.recovery.sources import locate, surroundings
from stallguard.shell import classify
from stallguard.shell.resume import Cut, cuts

PROBE_SECONDS = 2.5
MAX_ATTEMPTS = 3

_TOOLS = """git npm pnpm yarn yarnpkg pip uv cargo go conda mamba micromamba hf huggingface-cli curl
    wget"""
# Any other option might carry a secret, or change where or how the file is written.
_PLAIN_OPTIONS = {
    "curl": """-o -O -L -f -s -S -# -m -4 -6 --output --remote-name --location --fail --silent
        --show-error --progress-bar --no-progress-meter --retry --retry-delay --retry-all-errors
        --connect-timeout --max-time --create-dirs --output-dir --proto --tlsv1.2 --compressed""",
    "wget": """-O -P -q -t -T -4 -6 --output-document --directory-prefix --quiet --no-verbose
        --tries --timeout --show-progress --progress""",
}
_SCRIPT = re.compile(r"\.(sh|bash|zsh|ps1|bat|cmd|py|js)$|^[^.]*install[^.]*$", re.IGNORECASE)
# A mirror that asks for a login must not be handed one meant for the source.
_NO_LOGIN = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": ""}

Command = str | Sequence[str]
Rerun = Callable[[Command, Path, Mapping[str, str]], Outcome]


class Recovered(NamedTuple):
    outcome: Outcome  # Of the last run, with the output of every run.
    mirror: str | None  # None if no mirror served.
    notices: tuple[str, ...]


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
        step, cwd, (ran_in, env) = cut.step, self.cwd / cut.folder, surroundings(stall)
        forms = {m: form for m in candidates(source, config) if (form := switch(step, source, m))}
        if not forms or not _is_safe(cut, source, config, cwd, env):
            return None
        # wget's partial file can be told only if it is where the line says.
        is_elsewhere = step.tool == "wget" and cwd.resolve() != ran_in.resolve()
        if is_elsewhere or not _make_way(cut, obstacle):
            return None

        # It loads requests, which neither a hint nor a healthy run should wait for.
        from stallguard.recovery.probe import usable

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
                if cut.rest:
                    runs.append(rerun(f"{cut.setup}true{cut.rest}", self.cwd, self.env))
                return Recovered(_joined(runs), name, tuple(notices))
            key = "recovery.stalled" if runs[-1].stalled else "recovery.failed"
            notices.append(locales.text(key, lang, mirror=name, status=runs[-1].returncode))
            # A failure may be the step's own, and then its side effects must not be repeated.
            if not runs[-1].stalled or runs[-1].survivors:
                break
        if not runs:
            notices.append(locales.text("recovery.noAnswer", lang))
        return Recovered(_joined(runs), None, tuple(notices))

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
        if source.family == "git":
            form = form._replace(env={**form.env, **_NO_LOGIN})
        if cut.setup is None:
            own = [word for word in form.argv if word.partition("=")[0] not in form.env]
            return rerun(own, self.cwd / cut.folder, {**self.env, **form.env})
        line = f"{cut.setup}{form.line(cut.step, 'posix')} {cut.redirects}"
        return rerun(line, self.cwd, self.env)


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
        if cut.step.role is Role.DOWNLOAD and cut.step.tool in _TOOLS.split():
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


def _is_safe(cut: Cut, source: Source, config: Config, cwd: Path, env: Mapping[str, str]) -> bool:
    step = cut.step
    wrappers = {word.rpartition("/")[2] for word in step.argv[: step.program]}
    if source.signed_in or step.runs or wrappers & {"sudo", "doas", "xargs", "parallel", "wsl"}:
        return False
    if any("$" in word for word in step.argv) or leftovers.is_pinned(step, cwd):
        return False
    if source.family == "git":
        return not git.has_login(source.urls[0], cwd, env)
    return source.family != "http" or _is_plain_file(cut, config)


def _is_plain_file(cut: Cut, config: Config) -> bool:
    """One file, saved under a name. On stdout, half has gone out, perhaps to a shell."""
    step, url = cut.step, cut.step.url or ""
    arguments = step.arguments
    if any(option.name not in _PLAIN_OPTIONS[step.tool].split() for option in arguments.options):
        return False
    folders = arguments.values("-P", "--directory-prefix")
    if len(arguments.operands) != 1 or re.search(r"[?*\[{]", url + "".join(folders)):
        return False
    if any(folder.startswith("~") for folder in folders):
        return False
    if config.mirrors is None and "/releases/" not in url:
        return False
    names = arguments.values(
        *(("-o", "--output") if step.tool == "curl" else ("-O", "--output-document"))
    )
    remote = url.rpartition("/")[2]
    if step.tool == "wget" or arguments.has("-O", "--remote-name"):
        names = names or [remote]
    if len(names) != 1 or names[0] in ("", "-") or names[0].startswith(("/dev/", "/proc/")):
        return False
    # Nor may the line go on to run a script that a proxy has served.
    runs_shell = re.search(r"\b((ba|z|da)?sh|source|pwsh|eval)\b", cut.rest)
    return not (cut.rest and (runs_shell or _SCRIPT.search(names[0]) or _SCRIPT.search(remote)))


def _sample(step: Step, source: Source) -> str | None:
    """The package that the step wants, which says more of a mirror than a stock one."""
    wanted = re.fullmatch(r"(\w[\w.-]*)([@=<>~!\[].*)?", "".join(step.arguments.operands[:1]))
    if wanted and source.family == "pip":
        return re.sub(r"[-_.]+", "-", wanted[1]).lower() + "/"
    return wanted[1] if wanted and source.family == "npm" else None


def _joined(runs: list[Outcome]) -> Outcome:
    if not runs:
        return Outcome(0, "", "", 0.0)
    return runs[-1]._replace(
        stdout="".join(run.stdout for run in runs),
        stderr="".join(run.stderr for run in runs),
        elapsed=sum(run.elapsed for run in runs),
    )
