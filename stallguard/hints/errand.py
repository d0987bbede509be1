"""Work out what the agent asked for, from the step that stalled on. Its text is only read."""

import contextlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from stallguard import command_line
from stallguard.channels import Step, identify, tool_of
from stallguard.parsing.nested import script_in
from stallguard.parsing.posix import tree_of
from stallguard.parsing.syntax import UNKNOWN, encode, spell
from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.stall import Invocation, Relative

_JOINED = ("list", "pipeline", "redirected_statement")
# Running one of these again repeats no step but those of its own pipeline.
_SIMPLE = ("command", "pipeline", "redirected_statement", "variable_assignment")
_DEFINITION = "variable_assignment|declaration_command|function_definition"
_COMPOUND = r"(for|while|until|if|case)\b|[({]"


class Pipeline(NamedTuple):
    text: str
    operator: str = "&&"  # The one in front of it: &&, || or a semicolon.
    kind: str = "command"  # As the grammar calls it.


class Errand(NamedTuple):
    earlier: Sequence[Step] = ()  # The steps of the line before the stalled one.
    definitions: Sequence[str] = ()  # The line's earlier assignments and functions.
    rest: Sequence[Pipeline] = ()  # From the stalled step on. Empty if that cannot be told.
    typed: Step | None = None  # The stalled step, if it stands in the line itself.
    starter: Relative | None = None  # Otherwise the process of the line that started it.
    agent: Relative | None = None  # Set if the line is lost, as when a shell becomes its last step.

    @property
    def is_one_step(self) -> bool:
        """Whether the stalled step is all that is left to do."""
        return bool(self.typed) and not self.rest[1:]

    @property
    def may_run_download(self) -> bool:
        """Whether the step prints a file to something other than a file or an archiver."""
        step = self.typed
        return bool(step and step.piped and not step.tail and tool_of(step).output_is_file)


def errand_of(invocation: Invocation, whole_line: bool = False) -> Errand:
    """`whole_line` says that the guard has ended the line, so none of its later steps has run."""
    command, parents, agent = invocation.command, invocation.parents, None
    if tuple(command) == invocation.step.argv:  # A shim knows only its own words.
        count = _count_starters(parents)
        command = parents[count - 1].step.argv if count else command
        agent, parents = next(iter(parents[count:]), None), parents[:count]
    if not isinstance(command, str):
        if not (script := script_in(identify(command), None)):
            whole = [Pipeline(" ".join(spell(word, invocation.shell) for word in command))]
            if tuple(command) == invocation.step.argv:
                return Errand(rest=whole, typed=invocation.step._replace(env={}), agent=agent)
            return Errand(rest=whole, starter=parents[-1] if parents else None, agent=agent)
        command = script[0]
    with contextlib.suppress(ValueError):  # The line is past the parser's limits.
        return _in_line(command, invocation, parents, whole_line)
    return Errand()


def _count_starters(parents: Sequence[Relative]) -> int:
    """How many of a shim's parents belong to the agent's command: scripts, tools and its shell."""
    count = 0
    for index, step in enumerate(each.step for each in parents):
        is_shell = step.tool in POSIX_SHELLS
        if is_shell and script_in(step, None):
            count = index + 1
            # make and npm start shells too, and a subshell has the words of its shell.
            above = parents[count].step if parents[count:] else None
            if not (above and (tool_of(above).names or above.argv == step.argv)):
                break
        elif not (is_shell or step.wrapped or tool_of(step).names):
            break
        # A shell without a script file is the agent's own, unless a line above it has started it.
        elif not is_shell or os.path.isfile(_script_file(parents[index])):
            count = index + 1
    return count


def _script_file(shell: Relative) -> str:
    named = (word for word in shell.step.argv[1:] if not word.startswith("-"))
    return os.path.join((shell.env or {}).get("PWD", ""), next(named, ""))


def _in_line(
    line: str, invocation: Invocation, parents: Sequence[Relative], whole_line: bool
) -> Errand:
    steps = command_line.steps(line, invocation.shell)
    for starter in (None, *parents):
        process = starter.step if starter else invocation.step
        same = [step for step in steps if step.argv == process.argv]
        if matching := same or [step for step in steps if _has_started(step, process)]:
            break
    else:
        return Errand(steps)
    step = matching[0]
    found = Errand(steps[: steps.index(step)], typed=None if starter else step, starter=starter)
    if invocation.shell != "posix" or matching[1:]:
        return found
    definitions, rest = _split_at(line, process, whole_line)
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
        rest = [pipeline]
        for later in pipelines[index + 1 :]:
            if later.operator != "&&" and not whole_line:
                break
            rest.append(later)
        definitions = [each.text for each in pipelines[:index] if re.match(_DEFINITION, each.kind)]
        is_simple = pipeline.kind in _SIMPLE and not re.match(_COMPOUND, pipeline.text)
        is_one_line = not any("\n" in text for text in (*definitions, *(p.text for p in rest)))
        return (definitions, rest) if is_simple and is_one_line else ([], [])
    return [], []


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
