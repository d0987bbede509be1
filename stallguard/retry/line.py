"""Run a command so that each of its downloads can be explained, or retried, when it goes wrong.

A command that is one download goes to `Rescue`. In a longer line the shell would hide a step's
status, or go on without it, so the steps are wrapped where they stand (see `outer`).

Most commands have no download, so the modules for one are imported only when it is there.
"""

import os
import re
from collections.abc import Mapping

from stallguard import command_line
from stallguard.channels import Role, Step
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome

Command = str | list[str]

_FETCHING = (Role.DOWNLOAD, Role.BUILD)
_CHANGES_FOLDER = ("cd", "set-location", "sl")


def run(
    call: Call,
    options: Options,
    command: Command,
    cwd: Folder,
    env: Mapping[str, str],
    input: bytes | None,
) -> Outcome:
    steps = _steps(command, options)
    if not options.retries and not any(step.role in _FETCHING for step in steps):
        return Run(call, options, command).execute(cwd, env, input)
    if not (alone := _only_download(command, steps, cwd)):
        from stallguard.retry.outer import Outer

        return Outer(call, options, command, steps).run(cwd, env, input)
    if not options.retries:
        first = Run(call, options._replace(records_abort=False), command).execute(cwd, env, input)
        return after(call, options, command, cwd, env, first) if first.returncode else first

    from stallguard.retry.rescue import Rescue

    return Rescue(call, options, command, *alone, env).run(cwd)


def after(
    call: Call,
    options: Options,
    command: Command,
    cwd: Folder,
    env: Mapping[str, str],
    first: Outcome,
) -> Outcome:
    """For a command that has failed, or has been aborted with no hint yet."""
    if alone := _only_download(command, _steps(command, options), cwd):
        from stallguard.retry.rescue import Rescue

        return Rescue(call, options, command, *alone, env).after(first)
    if not first.stall or first.hint:
        return first
    from stallguard.command.report import record_stall

    event = record_stall(call, first.stall, options.settings.config, first.survivors)
    return first._replace(hint=event.text)


def _steps(command: Command, options: Options) -> list[Step]:
    try:
        return command_line.steps(command, launch.dialect(options.shell))
    except ValueError:  # It is past the parser's limits, which must not keep it from running.
        return []


def _only_download(command: Command, steps: list[Step], cwd: Folder) -> tuple[Step, str] | None:
    """The step and its folder, if it is all that the command does, apart from changing folder."""
    if not steps or steps[-1].role not in _FETCHING:
        return None
    if isinstance(command, str):
        unquoted = re.sub(r"""'[^'$]*'|"[^"$`\\]*"|&&""", "", command)
        if re.search(r"[$`(){}<>|&!]|^\s*(time|exec)\s", unquoted):
            return None
    folder = os.path.abspath(cwd or ".")
    for step in steps[:-1]:
        if len(step.argv) != 2 or step.argv[0].lower() not in _CHANGES_FOLDER:
            return None
        folder = os.path.normpath(os.path.join(folder, os.path.expanduser(step.argv[1])))
    return (steps[-1], folder) if os.path.isdir(folder) else None
