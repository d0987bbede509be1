"""Read a command before it runs: is it one download, or does it need the shims?"""

import re

from stallguard import command_line
from stallguard.channels import Role, Step
from stallguard.detect.protected import must_finish
from stallguard.parsing.wrappers import POSIX_SHELLS

FETCHING = (Role.DOWNLOAD, Role.BUILD)

_RUNS_SCRIPTS = (*POSIX_SHELLS, "make", "source", ".")
_PLAIN_TEXT = r"""'[^'$]*'|"[^"$`\\]*"|\\\n"""
_SHELL_SYNTAX = r"[$`(){}<>|&!;\n]|^(time|exec|coproc)\s"


def steps_of(command: str | list[str], dialect: str) -> list[Step]:
    try:
        return command_line.steps(command, dialect)
    except ValueError:  # It is past the parser's limits, which must not keep it from running.
        return []


def typed_step(steps: list[Step], live: Step) -> Step:
    """The step of the line with these words, which knows its place there. Else `live` itself."""
    return next((step for step in steps if step.argv == live.argv), live)


def plain_download(command: str | list[str], steps: list[Step]) -> Step | None:
    """The command's step, if the command is one download and nothing else."""
    if len(steps) != 1 or steps[0].role not in FETCHING:
        return None
    line = command.strip() if isinstance(command, str) else ""
    return None if re.search(_SHELL_SYNTAX, re.sub(_PLAIN_TEXT, "", line)) else steps[0]


def needs_shims(steps: list[Step], retries: bool) -> bool:
    """Whether a line has a download or a script. Only a shim can retry what any program starts."""
    if retries and not any(map(must_finish, steps)):
        return True
    return any(step.role in FETCHING or _runs_script(step) for step in steps)


def is_launcher(step: Step) -> bool:
    """Whether its job is to start another program, which may be an agent."""
    verb = step.verb or next(iter(step.arguments.operands), "")
    return step.runs or step.tool in ("npx", "bunx", "cmd") or verb in ("run", "exec", "start")


def _runs_script(step: Step) -> bool:
    if step.role is not Role.OTHER or not step.argv or must_finish(step):
        return False
    if step.argv[-1].endswith("activate"):  # A virtualenv's script downloads nothing.
        return False
    program = step.argv[step.program]
    is_file = program.startswith("./") or program.endswith(".sh")
    return is_file or step.tool in _RUNS_SCRIPTS or is_launcher(step)
