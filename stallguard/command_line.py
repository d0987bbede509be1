"""A command line to the steps in it. Nothing is run."""

from collections.abc import Iterator, Mapping, Sequence

from stallguard.channels import Role, Step, identify
from stallguard.channels.recognize import script_of
from stallguard.parsing import posix, powershell
from stallguard.parsing.nested import commands_in, script_in
from stallguard.parsing.syntax import Command

MAX_CHARACTERS = 4 << 20
MAX_NESTING = 16  # Shells within shells.

_READERS = {"posix": posix.commands, "powershell": powershell.commands}


def classify(command: str | Sequence[str], shell: str = "posix") -> list[Step]:
    """The downloads in a line, in order, each with `.channel`, `.host` and `.target`.

    >>> [(step.channel, step.host) for step in classify("cd /tmp && git clone git@a.test:b.git")]
    [('git', 'a.test')]
    """
    return [step for step in steps(command, shell) if step.role is Role.DOWNLOAD]


def steps(command: str | Sequence[str], shell: str = "posix") -> list[Step]:
    """Every simple command that a line, or a list of words, would run."""
    if shell not in _READERS:
        raise ValueError(f"shell must be 'posix' or 'powershell', not {shell!r}")
    if len(command) > MAX_CHARACTERS:
        raise ValueError(f"the command is longer than the limit of {MAX_CHARACTERS} characters")
    if isinstance(command, str):
        found = list(_script_steps(command, shell, {}, 0))
    else:
        found = list(_steps(Command(tuple(command), {}), 0))
    return found[:-1] + [step._replace(last=True) for step in found[-1:]]


def _script_steps(script: str, shell: str, env: Mapping[str, str], depth: int) -> Iterator[Step]:
    for command in _READERS[shell](script, env):
        yield from _steps(command, depth)


def _steps(command: Command, depth: int) -> Iterator[Step]:
    if depth > MAX_NESTING:
        raise ValueError(f"the command nests more than the limit of {MAX_NESTING} shells")
    step = identify(command.argv, command.env)
    found = [step]
    if step.role is Role.OTHER:
        own = script_of(step)
        if script := (own, "posix") if own else script_in(step, command.stdin):
            found[0] = step._replace(fed=script[0] == command.stdin)
            found += _script_steps(*script, step.env, depth + 1)
        for argv in commands_in(step):
            found += _steps(Command(argv, step.env), depth + 1)
    for step in found:
        if command.place.piped or command.place.background:
            place = command.place.within(step.piped, step.background)
            step = step._replace(piped=place.piped, background=place.background)
        yield step
