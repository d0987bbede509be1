"""Spell a suggestion as one line, which works when it is pasted into a new shell."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stallguard import command_line
from stallguard.channels import Step, identify, tool_of
from stallguard.channels.context import Context
from stallguard.channels.registry import channels
from stallguard.hints.errand import CHANGE_FOLDER, Errand, Pipeline
from stallguard.mirrors import Mirror, Source, Switch, context_of, find_sources, shell_line, switch
from stallguard.parsing.git_bash import as_bash_path
from stallguard.parsing.syntax import spell
from stallguard.redact import mask
from stallguard.stall import Invocation

# Variables that say where any package is installed, or how its native code is built.
_BUILD_VARIABLES = (
    r"(VIRTUAL_ENV|CONDA_PREFIX|CC|CXX|MAX_JOBS|(C|CXX|CPP|LD)FLAGS)$|(FORCE_)?CMAKE|(TORCH_)?CUDA"
)
# Claude Code begins each line by reading a file in this folder, and does so again by itself.
_SNAPSHOT = "shell-snapshots"


class Pasting:
    def __init__(self, invocation: Invocation, errand: Errand) -> None:
        self._invocation, self._errand, self._shell = invocation, errand, invocation.shell
        self._context = context_of(invocation)
        self._and = "; " if self._shell == "powershell" else " && "
        step, typed = invocation.expanded, errand.typed or invocation.step
        self._step = step._replace(env={**self._new_variables(), **typed.env}, tail=typed.tail)

    def direct(self, source: Source, mirror: Mirror | None, found: Switch) -> str | None:
        """The step as `found` has it, and the steps after it. None if the shell cannot run it."""
        if not (line := self._line(found)):
            return None
        typed, later = self._errand.typed, self._errand.rest[1:]
        is_plain = later and not self._errand.rest[0].is_compound and "\n" not in _joined(later)
        if not typed or not is_plain or self._errand.may_run_download:
            return self._and.join([*self._preparations(), line])
        rest = [Pipeline(line), *later]
        for index, (step, next_switch) in enumerate(self._switched(later, source, mirror), 1):
            text = shell_line(next_switch, step, self._shell) or rest[index].text
            rest[index] = rest[index]._replace(text=text)
            # Its own form may begin with the step before it, as one that needs fresh lists does.
            if index == 1 and typed.verb in (identify(argv).verb for argv in next_switch.first):
                rest[0] = Pipeline("")
        return self._and.join([*self._preparations(), *self._errand.definitions, _joined(rest)])

    def outer(self) -> str | None:
        """The agent's command under a guard that retries. None if that cannot be built."""
        errand, run = self._errand, (*_guard_program(), "run", "--retry-mirrors")
        step = errand.typed
        if step and errand.is_one_step and not (errand.rest and (step.piped or step.wrapped)):
            line = self._line(Switch((*run, "--", *self._step.argv)))
            return line and self._and.join([*self._preparations(), line])
        if not errand.rest or self._shell != "posix":
            return None
        if hook := errand.hook:  # Nothing is retried inside a write, so its hook runs alone first.
            argv = self._spelled((*run, "--", *hook.step.argv))
            alone = f"(cd {spell(str(hook.cwd), 'posix')} && {argv})"
            return self._and.join([*self._preparations(), alone, _joined(errand.rest)])
        first, script = self._preparations(), [*errand.definitions, _joined(errand.rest)]
        # The functions that activate an environment exist only in the agent's own shell.
        if not any(tool_of(step).activates(step) for step in errand.earlier):
            first, script = [], first + script
        text = _on_one_line(self._and.join(script))
        return self._and.join([*first, f"{self._spelled(run)} -c {text}"])

    def _line(self, found: Switch) -> str | None:
        step, typed = self._step, self._errand.typed
        is_function = step.wrapped and not self._context.which(step.argv[0])
        if found.argv[: step.program] != step.argv[: step.program]:
            step = step._replace(program=0)
        elif self._invocation.live and is_function and not found.first:
            # The wrapper is a function of the line's own shell, which a new shell would not have.
            found, step = found._replace(argv=found.argv[step.program :]), step._replace(program=0)
        elif typed and not (typed.wrapped or step.wrapped or "$" in typed.argv[0]):
            # A running process names its interpreter and its whole path, which costs tokens.
            argv = (*typed.argv[: typed.start], *found.argv[step.start :])
            if found.argv[: step.start] == step.argv[: step.start]:
                found = found._replace(argv=argv)
        line = shell_line(found, step, self._shell)
        return line and line + step.tail

    def _switched(
        self, later: Sequence[Pipeline], source: Source, mirror: Mirror | None
    ) -> Iterator[tuple[Step, Switch]]:
        """The next steps, while they use the same source. Any other step may change a setting."""
        for pipeline in later if mirror and not source.via else ():
            step = command_line.steps(pipeline.text)[:1]
            if not step or step[0].channel != self._step.channel or "$" in pipeline.text:
                return
            start = replace(self._invocation, step=step[0], live=None, inner=None)
            usable = [
                each for each in find_sources(start) if each.urls == source.urls and each.is_open
            ]
            if not usable or not (found := switch(step[0], usable[0], mirror)):
                return
            yield step[0], found

    def _preparations(self) -> list[str]:
        """What the line did to its own shell before the step: its folder and its environment."""
        errand, context = self._errand, self._context
        folder = str(_starting_folder(context))
        for starter in errand.starters[-1:]:  # It may have moved on, but its variables have not.
            folder = (starter.env or {}).get("PWD") or str(starter.cwd)
        has_moved = any(step.tool in CHANGE_FOLDER for step in errand.earlier)
        if errand.agent:
            has_moved = folder != errand.agent.cwd
        elif not (errand.typed or errand.rest or tool_of(self._step).is_shell_code):
            has_moved = True
        commands = [self._spelled(("cd", folder))] if has_moved and self._invocation.cwd else []
        for step in errand.earlier:
            if step.tool in ("source", ".") and step.argv[1:] and _SNAPSHOT not in step.argv[1]:
                script = _script(step.argv[1], context._replace(cwd=Path(folder)))
                commands.append(self._spelled((step.argv[0], script, *step.argv[2:])))
            elif tool_of(step).activates(step):
                commands.append(self._spelled(step.argv))
        return [*dict.fromkeys(commands), *self._new_path()]

    def _new_path(self) -> list[str]:
        """Where the line is lost: the tool's folder, if the agent's PATH does not have it."""
        agent, name = self._errand.agent, self._step.argv[0]
        if not agent or not agent.env or self._shell != "posix" or os.path.dirname(name):
            return []
        real = self._context.which(name)
        if not real or real == self._context._replace(env=agent.env).which(name):
            return []
        return [f'export PATH={spell(as_bash_path(os.path.dirname(real)), self._shell)}:"$PATH"']

    def _new_variables(self) -> dict[str, str]:
        """Where the line is lost: the tool's variables that the agent does not have."""
        if not (agent := self._errand.agent) or not agent.env:
            return {}
        own = (each.variables for each in channels() if each.name == self._context.step.channel)
        pattern = "|".join([_BUILD_VARIABLES, *filter(None, own)])
        return {
            name: value
            for name, value in self._context.env.items()
            if agent.env.get(name) != value
            and re.match(pattern, name)
            and mask(f"{name}={value}") == f"{name}={value}"
        }

    def _spelled(self, argv: Sequence[str]) -> str:
        return " ".join(spell(word, self._shell) for word in argv)


def _joined(pipelines: Sequence[Pipeline]) -> str:
    first, *later = (each for each in pipelines if each.text)
    text = first.text
    for each in later:  # After a here-document, only a line break will do.
        semicolon = "\n" if "\n" in text else "; "
        text += (semicolon if each.operator == ";" else f" {each.operator} ") + each.text
    return text


def _on_one_line(script: str) -> str:
    """As one quoted word."""
    escaped = re.sub(r"[\\']", r"\\\g<0>", script).replace("\n", "\\n")
    return f"$'{escaped}'" if "\n" in script else spell(script, "posix")


def _guard_program() -> tuple[str, ...]:
    """By its full path, since the agent's PATH may not have it."""
    script = shutil.which("stallguard", path=os.path.dirname(sys.executable))
    return (script,) if script else (sys.executable, "-m", "stallguard")


def _starting_folder(context: Context) -> Path:
    """A running tool may have moved into a folder that one of its options names."""
    for option in context.step.arguments.options:
        folder = Path(option.value or ".")
        has_moved = folder.parts and context.cwd.parts[-len(folder.parts) :] == folder.parts
        if option.name in ("-C", "--directory") and has_moved and not folder.is_absolute():
            return context.cwd.parents[len(folder.parts) - 1]
    return context.cwd


def _script(name: str, context: Context) -> str:
    """The line may have changed folder since it read this file."""
    if name.startswith(("~", "$", "/")) or (context.cwd / name).is_file():
        return name
    return str(context.nearest(f"./{name}") or name)
