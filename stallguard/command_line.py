"""Split a command line into its steps. Nothing is run."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from stallguard.channels import Role, Step, identify, tool_of
from stallguard.channels.readers import Use, use_of
from stallguard.channels.recognize import script_of
from stallguard.parsing import posix, powershell
from stallguard.parsing.nested import commands_in, script_in
from stallguard.parsing.syntax import UNKNOWN, Command, spell

MAX_CHARACTERS = 4 << 20
MAX_NESTING = 16  # Shells within shells.
MAX_STAGES = 8  # Of a pipeline that a suggestion repeats.

_READERS = {"posix": posix.commands, "powershell": powershell.commands}


def classify(command: str | Sequence[str], shell: str = "posix") -> list[Step]:
    """The downloads in a line, in order, each with `.channel`, `.host` and `.target`.

    >>> [(step.channel, step.host) for step in classify("cd /tmp && git clone git@a.test:b.git")]
    [('git', 'a.test')]
    """
    return [step for step in steps(command, shell) if step.role is Role.DOWNLOAD]


def steps(command: str | Sequence[str], shell: str = "posix", saved: bool = False) -> list[Step]:
    """Every simple command that a line, or a list of words, would run.

    `saved` says that the output of the whole line is kept, as in a file.
    """
    if shell not in _READERS:
        raise ValueError(f"shell must be 'posix' or 'powershell', not {shell!r}")
    if len(command) > MAX_CHARACTERS:
        raise ValueError(f"the command is longer than the limit of {MAX_CHARACTERS} characters")
    if isinstance(command, str):
        found = list(_script_steps(command, shell, {}, saved, 0))
    else:
        found = list(_steps(Command(tuple(command), {}), saved, 0))
    first = len(found) - 1  # Of the last pipeline.
    while first > 0 and found[first - 1].piped:
        first -= 1
    return found[:first] + [step._replace(in_last_pipeline=True) for step in found[first:]]


def _script_steps(
    script: str, shell: str, env: Mapping[str, str], saved: bool, depth: int
) -> Iterator[Step]:
    commands = list(_READERS[shell](script, env))
    for index, is_saved in enumerate(_saved_outputs(commands, saved)):
        for step in _steps(commands[index], is_saved, depth):
            if step.argv == commands[index].argv and tool_of(step).output_is_file:
                step = step._replace(tail=_tail(commands[index : index + MAX_STAGES], shell))
            yield step


def _tail(commands: list[Command], shell: str) -> str:
    """Where the first command's output goes, spelled for the shell. Never into an interpreter."""
    tail = ""
    for command, reader in itertools.zip_longest(commands, commands[1:]):
        if command.output is not None:
            return f"{tail} {command.output[0]} {spell(command.output[1], shell)}"
        if not command.place.piped:
            return tail
        is_pipe = reader and reader.place.depth == command.place.depth
        if not is_pipe or use_of(identify(reader.argv)) not in (Use.READ, Use.SAVE):
            break
        tail += f" | {' '.join(spell(word, shell) for word in reader.argv)}"
    return ""


def _saved_outputs(commands: list[Command], saved: bool) -> list[bool]:
    """For each command, whether its output is kept. Whatever reads a command comes after it."""
    found: list[bool] = []
    for command, reader in reversed(list(itertools.zip_longest(commands, commands[1:]))):
        if command.output is not None:
            found.append(not re.match(r"(?i)/dev/|\$null$|nul$", command.output[1]))
        elif not command.place.piped or reader is None:
            found.append(saved and not command.place.piped)
        elif reader.place.depth < command.place.depth:  # A substitution, as in `sh -c "$(…)"`.
            is_its_word = any(UNKNOWN in word for word in reader.argv)
            found.append(is_its_word and _runs_its_words(identify(reader.argv)))
        else:
            passes_on = reader.place.piped and found[-1]
            found.append(passes_on or use_of(identify(reader.argv)).saves)
    return found[::-1]


def _runs_its_words(step: Step) -> bool:
    return step.tool in ("eval", "source", ".") or use_of(step) is not Use.READ


def _steps(command: Command, saved: bool, depth: int) -> Iterator[Step]:
    if depth > MAX_NESTING:
        raise ValueError(f"the command nests more than the limit of {MAX_NESTING} shells")
    step = identify(command.argv, command.env, saved)
    found = [step]
    if step.role is Role.OTHER:
        own = script_of(step)
        if script := (own, "posix") if own else script_in(step, command.stdin):
            found[0] = step._replace(fed=script[0] == command.stdin)
            found += _script_steps(*script, step.env, saved, depth + 1)
        for argv in commands_in(step):
            found += _steps(Command(argv, step.env), saved, depth + 1)
    for step in found:
        if command.place.piped or command.place.background:
            place = command.place.within(step.piped, step.background)
            step = step._replace(piped=place.piped, background=place.background)
        yield step
