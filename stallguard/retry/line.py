"""Run a command so that each of its downloads can be explained, or retried, when it goes wrong.

A command that is one download goes to `Rescue`. In a longer line the shell would hide a step's
status, or go on without it, so the steps are wrapped where they stand (see `outer`).

Most commands have no download, so the modules for one are imported only when it is there.
"""

from collections.abc import Mapping

from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome
from stallguard.retry.scripts import runs_script
from stallguard.retry.steps import FETCHING, only_download, steps_of

Command = str | list[str]


def run(
    call: Call,
    options: Options,
    command: Command,
    cwd: Folder,
    env: Mapping[str, str],
    input: bytes | None,
) -> Outcome:
    steps = steps_of(command, launch.dialect(options.shell))
    alone = only_download(command, steps, cwd)
    if not alone and (options.retries or any(step.role in FETCHING for step in steps)):
        from stallguard.retry.outer import Outer

        return Outer(call, options, command, steps).run(cwd, env, input)
    if not alone or not options.retries:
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
    steps = steps_of(command, launch.dialect(options.shell))
    if alone := only_download(command, steps, cwd):
        from stallguard.retry.rescue import Rescue

        return Rescue(call, options, command, *alone, env).after(first)
    config = options.settings.config
    if first.stall and not first.hint:
        from stallguard.command.report import record_stall

        return first._replace(hint=record_stall(call, first.stall, config, first.survivors).text)
    if first.hint or first.timed_out or not any(map(runs_script, steps)):
        return first
    from stallguard.retry.line_failures import with_hint

    return with_hint(call, config, steps, first, cwd, env)
