"""Work out what the agent asked for, from the step that stalled on. Its text is only read."""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from stallguard import command_line
from stallguard.channels import Role, Step, identify, tool_of
from stallguard.parsing.nested import script_in
from stallguard.parsing.posix import tree_of
from stallguard.parsing.syntax import UNKNOWN, encode, spell
from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.stall import Invocation, Relative

CHANGE_FOLDER = ("cd", "pushd", "chdir", "sl", "set-location", "push-location")

_JOINED = ("list", "pipeline", "redirected_statement")
_DEFINITION = "variable_assignment|declaration_command|function_definition"
_COMPOUND = r"(for|while|until|if|case)\b|[({]"
_HOOK = "hook|husky"
_LOOP = r"(for|while|until)\b"
_EXITS_ON_ERROR = r"set\b.* (-\w*e|-o errexit)"
# Running one of these twice does no harm.
_HARMLESS = ("", "[", "[[", "test", "echo", "printf", "true", "command", "which", "ls", "sleep")


class Pipeline(NamedTuple):
    text: str
    operator: str = "&&"  # The one in front of it: &&, || or a semicolon.
    kind: str = "command"  # As the grammar calls it.

    @property
    def is_compound(self) -> bool:
        return re.match(_COMPOUND, self.text) is not None


class Errand(NamedTuple):
    earlier: Sequence[Step] = ()  # The steps of the line before the stalled one.
    definitions: Sequence[str] = ()  # The line's earlier assignments and functions.
    rest: Sequence[Pipeline] = ()  # From the stalled step on. Empty if that cannot be told.
    typed: Step | None = None  # The stalled step, if it stands in the line itself.
    # Otherwise the processes that started it, up to the one that stands in the line.
    starters: Sequence[Relative] = ()
    agent: Relative | None = None  # Set if the line is lost, as when a shell becomes its last step.

    @property
    def hook(self) -> Relative | None:
        """The starter that a write, such as a commit, is running as its hook."""
        pairs = itertools.pairwise(self.starters)
        below = (each for each, parent in pairs if parent.step.role is Role.PROTECTED)
        return next((each for each in below if re.search(_HOOK, " ".join(each.step.argv))), None)

    @property
    def allows_retry(self) -> bool:
        """Nothing is retried under sudo, or inside a write. But a hook can be run by itself."""
        steps = [each.step for each in self.starters]
        if any(name_of(step.argv[0]) in ("sudo", "doas") for step in steps):
            return False
        return bool(self.hook) or all(step.role is not Role.PROTECTED for step in steps)

    @property
    def is_one_step(self) -> bool:
        """Whether the stalled step is all that is left to do."""
        return bool(self.typed) and not self.rest[1:] and not any(p.is_compound for p in self.rest)

    @property
    def may_run_download(self) -> bool:
        """Whether the step prints a file to something other than a file or an archiver."""
        step = self.typed
        return bool(step and step.piped and not step.tail and tool_of(step).output_is_file)


def errand_of(invocation: Invocation, whole_line: bool = False) -> Errand:
    """`whole_line` says that the guard has ended the line, so none of its later steps has run."""
    command, parents, agent = invocation.command, invocation.parents, None
    if tuple(command) == invocation.step.argv:  # A shim knows only its own words.
        count = _count_starters(invocation)
        command = parents[count - 1].step.argv if count else command
        agent, parents = next(iter(parents[count:]), None), parents[:count]
    if not isinstance(command, str):
        if not (script := script_in(identify(command), None)):
            whole = [Pipeline(" ".join(spell(word, invocation.shell) for word in command))]
            if tuple(command) == invocation.step.argv:
                return Errand(rest=whole, typed=invocation.step._replace(env={}), agent=agent)
            return Errand(rest=whole, starters=parents, agent=agent)
        command = script[0]
    with contextlib.suppress(ValueError):  # The line is past the parser's limits.
        return _in_line(command, invocation, parents, whole_line)
    return Errand()


def _count_starters(invocation: Invocation) -> int:
    """How many of a step's parents belong to the agent's command: scripts, programs and its shell.

    An unknown program may be the agent. It counts only if it is `in_command`, and a shell's line
    has started it.
    """
    chain = [Relative(invocation.step, env=invocation.env), *invocation.parents]
    count = 0
    for index, (child, parent) in enumerate(itertools.pairwise(chain)):
        step, above = parent.step, [each.step for each in chain[index + 2 : index + 3]]
        if step.tool in POSIX_SHELLS and script_in(step, None):
            count = index + 1
            # make and npm start shells too, and a subshell has the words of its shell.
            if not any(tool_of(each).names or each.argv == step.argv for each in above):
                break
        elif step.tool in POSIX_SHELLS:
            # Without a script file it is the agent's own, unless a line above it has started it.
            count = index + 1 if os.path.isfile(_script_file(parent)) else count
        elif step.wrapped or tool_of(step).names:
            count = index + 1
        elif not parent.in_command:
            # A shell names each program that it starts in `_`, also one that it becomes.
            was_shell = (child.env or {}).get("_") != (parent.env or {}).get("_")
            return index if was_shell and child.step.tool not in POSIX_SHELLS else count
    return count


def _script_file(shell: Relative) -> str:
    named = (word for word in shell.step.argv[1:] if not word.startswith("-"))
    return os.path.join((shell.env or {}).get("PWD", ""), next(named, ""))


def _in_line(
    line: str, invocation: Invocation, parents: Sequence[Relative], whole_line: bool
) -> Errand:
    steps = command_line.steps(line, invocation.shell)
    for depth, process in enumerate([invocation.step, *(each.step for each in parents)]):
        starters = parents[:depth]
        same = [step for step in steps if step.argv == process.argv]
        if matching := same or [step for step in steps if _has_started(step, process)]:
            break
    else:
        return Errand(steps)
    step = matching[0]
    found = Errand(steps[: steps.index(step)], typed=None if starters else step, starters=starters)
    if invocation.shell != "posix" or matching[1:]:
        return found
    definitions, rest = _split_at(line, process, whole_line)
    if rest and rest[0].is_compound:  # It is run again from its start.
        inner = command_line.steps(rest[0].text)
        done = inner[: next(at for at, each in enumerate(inner) if _has_started(each, process))]
        earlier = found.earlier[: len(found.earlier) - len(done)]
        if not _may_repeat(rest[0], inner if re.match(_LOOP, rest[0].text) else done, earlier):
            return found
        found = found._replace(earlier=earlier)
    return found._replace(definitions=definitions, rest=rest)


def _has_started(step: Step, process: Step) -> bool:
    """Whether a process may be a step, after the shell has expanded its words."""
    names = {process.tool, *map(name_of, process.argv[:2])}
    literal = [word for word in step.argv[step.start :] if not re.search(r"[$*?~{]", word)]
    if script_in(process, None) and not (step.argv[step.start :] and script_in(step, None)):
        return False  # It is the line's own shell.
    return step.tool in names and all(word in process.argv for word in literal)


def _split_at(line: str, process: Step, whole_line: bool) -> tuple[list[str], list[Pipeline]]:
    """The definitions before the step that started a process, and the pipelines from it on."""
    pipelines = _pipelines(line)
    for index, pipeline in enumerate(pipelines):
        steps = command_line.steps(pipeline.text)
        holding = [step for step in steps if _has_started(step, process)]
        if not holding:
            continue
        # An agent may wrap its line in `eval` or in another shell.
        script = script_in(steps[0], None) if steps[0] not in holding else None
        if script and UNKNOWN not in script[0]:
            return _split_at(script[0], process, whole_line)
        earlier = pipelines[:index]
        definitions = [each.text for each in earlier if re.match(_DEFINITION, each.kind)]
        settings = [each.text for each in earlier if re.match(_EXITS_ON_ERROR, each.text)]
        later = pipelines[index + 1 :]
        # With `set -e`, only a failure that is not part of a chain or a pipe ends the line.
        has_exited = settings and later and later[0].operator == ";" and len(steps) == 1
        if not whole_line and not has_exited:  # The steps after a semicolon have run.
            later = list(itertools.takewhile(lambda each: each.operator == "&&", later))
        if pipeline.kind != "function_definition":
            return settings + definitions, [pipeline, *later]
    return [], []


def _may_repeat(compound: Pipeline, done: Sequence[Step], earlier: Sequence[Step]) -> bool:
    """Whether the `done` steps of a loop, a condition or a group have only tested and fetched."""
    # If the line has changed folder before, we no longer know where this part of it began.
    has_moved = any(step.tool in CHANGE_FOLDER for step in earlier)
    harmless = _HARMLESS if has_moved else (*_HARMLESS, *CHANGE_FOLDER)
    return ">>" not in compound.text and all(
        step.tool in harmless or (step.role is Role.DOWNLOAD and tool_of(step).output_is_file)
        for step in done
    )


def _pipelines(line: str) -> list[Pipeline]:
    """Those at the top level of a line, in order. Empty if it starts a job or has an error."""
    source = encode(line)
    root = tree_of(source)
    if root.has_error or any(child.type == "&" for child in root.children):
        return []
    cuts, nodes = [(child.end_byte, child.end_byte, ";") for child in root.named_children], [root]
    for node in nodes:  # The grammar may put a whole chain inside a pipeline or a redirection.
        nodes += (child for child in node.children if child.type in _JOINED)
        cuts += (
            (c.start_byte, c.end_byte, c.type) for c in node.children if c.type in ("&&", "||")
        )
    found, start, operator = [], 0, "&&"
    for end, following, next_operator in sorted(cuts):
        text = source[start:end].decode().replace("\\\n", " ").lstrip(";\n \t").rstrip()
        if text and not text.startswith("#"):
            found.append(Pipeline(text, operator, tree_of(encode(text)).children[0].type))
        start, operator = following, next_operator
    return found
