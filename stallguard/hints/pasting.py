"""Turn a rewritten step into a line that works when it is pasted into a new shell."""

import contextlib
import os
import posixpath
import re
import sys
from pathlib import Path

from stallguard import command_line
from stallguard.channels import Step, tool_of
from stallguard.channels.context import Context
from stallguard.channels.registry import channels
from stallguard.channels.spec import START_FOLDER, START_NAMES, START_PATH
from stallguard.mirrors import Switch, context_of, shell_line
from stallguard.parsing.git_bash import as_bash_path
from stallguard.parsing.syntax import spell
from stallguard.parsing.wrappers import POSIX_SHELLS, name_of
from stallguard.process.launch import in_shim
from stallguard.redact import mask
from stallguard.stall import Stall

_CHANGE_FOLDER = ("cd", "pushd", "chdir", "sl", "set-location", "push-location")
# Variables that change how any package's native code is built.
_BUILD_VARIABLES = r"(FORCE_)?CMAKE|(C|CXX|CPP|LD)FLAGS$|(CC|CXX|MAX_JOBS)$|(TORCH_)?CUDA"
# A folder that `mktemp -d` made. The script that made it removes it again.
_SCRATCH_FOLDER = r"[/\\]tmp\.\w{8,}"


def pasted(stall: Stall, found: Switch) -> str | None:
    """None if the stall's shell cannot run it."""
    step, context = stall.invocation.expanded, context_of(stall.invocation)
    if (
        stall.invocation.live
        and step.wrapped
        and not context.which(step.argv[0])
        and not found.first
    ):
        # The wrapper is a function of the line's own shell, which a new shell would not have.
        found, step = found._replace(argv=found.argv[step.program :]), step._replace(program=0)
    step = step._replace(env={**_new_variables(stall, context), **step.env})
    if not (line := shell_line(found, step, stall.invocation.shell)):
        return None
    first = _preparations(stall, context) or _under_shims(stall, context)
    return ("; " if stall.invocation.shell == "powershell" else " && ").join(
        [*first, line + stall.invocation.step.tail]
    )


def rerun_with_mirrors(stall: Stall) -> str | None:
    """For a download that a script made in a scratch folder, and that is of no use by itself."""
    places = " ".join([str(stall.invocation.cwd), *stall.invocation.step.argv])
    if not stall.aborted or not re.search(_SCRATCH_FOLDER, places):
        return None
    if stall.invocation.shell != "posix" or tool_of(stall.invocation.step).is_shell_code:
        return None
    command, first = stall.invocation.command, ""
    if not stall.invocation.in_script:
        if not (script := _script_above_shim()):
            return None
        command, first = script[0], f"cd {spell(script[1], stall.invocation.shell)} && "
    words = ["-c", command] if isinstance(command, str) else ["--", *command]
    words = [sys.executable, "-m", "stallguard", "run", "--retry-mirrors", *words]
    return first + " ".join(spell(word, stall.invocation.shell) for word in words)


def _script_above_shim() -> tuple[list[str], str] | None:
    """If a script file has started this shim: its arguments, and the folder that it began in."""
    import psutil  # `stallguard explain` need not load it.

    with contextlib.suppress(psutil.Error, OSError, KeyError):
        if in_shim() and (parent := psutil.Process().parent()):
            argv, folder = parent.cmdline(), parent.environ()["PWD"]
            is_shell = len(argv) > 1 and name_of(argv[0]) in POSIX_SHELLS
            if is_shell and os.path.isfile(os.path.join(folder, argv[1])):
                return argv, folder
    return None


def earlier_steps(stall: Stall) -> list[Step]:
    """The steps of the line up to the stalled one. All of them, if a script started that one."""
    try:
        steps = (
            command_line.steps(stall.invocation.command, stall.invocation.shell)
            if isinstance(stall.invocation.command, str)
            else []
        )
    except ValueError:  # The line is past the parser's limits.
        return []
    argvs = [step.argv for step in steps]
    return (
        steps[: argvs.index(stall.invocation.step.argv)]
        if stall.invocation.step.argv in argvs
        else steps
    )


def _preparations(stall: Stall, context: Context) -> list[str]:
    """What the line did to its own shell before the step: its folder and its environment."""
    is_typed = not stall.invocation.in_script or tool_of(stall.invocation.step).is_shell_code
    steps = earlier_steps(stall) if is_typed else []
    commands: list[tuple[str, ...]] = []
    if stall.invocation.cwd and (
        not is_typed or any(step.tool in _CHANGE_FOLDER for step in steps)
    ):
        commands.append(("cd", str(_starting_folder(context))))
    for step in steps:
        if step.tool in ("source", ".") and len(step.argv) > 1:
            commands.append((step.argv[0], _script(step.argv[1], context), *step.argv[2:]))
        elif tool_of(step).activates(step):
            commands.append(step.argv)
    return [
        " ".join(spell(word, stall.invocation.shell) for word in argv)
        for argv in dict.fromkeys(commands)
    ]


def _under_shims(stall: Stall, context: Context) -> list[str]:
    """A shim does not see its line. It sees how the folder and PATH differ from the session's."""
    start = context.env.get(START_FOLDER)
    if not start or isinstance(stall.invocation.command, str):
        return []
    folder = str(_starting_folder(context))
    commands = [] if folder == start else [f"cd {spell(folder, stall.invocation.shell)}"]
    name = stall.invocation.command[0]
    if (
        stall.invocation.shell == "posix"
        and not os.path.dirname(name)
        and (real := context.which(name))
    ):
        home = as_bash_path(os.path.dirname(real))
        if home not in map(posixpath.normpath, context.env.get(START_PATH, "").split(":")):
            commands.append(f'export PATH={spell(home, stall.invocation.shell)}:"$PATH"')
    return commands


def _new_variables(stall: Stall, context: Context) -> dict[str, str]:
    """Under shims: the tool's variables that are new in this session, as the line may set them."""
    if isinstance(stall.invocation.command, str) or START_NAMES not in context.env:
        return {}
    own = (each.variables for each in channels() if each.name == stall.invocation.step.channel)
    pattern = "|".join([_BUILD_VARIABLES, *filter(None, own)])
    old = context.env[START_NAMES].split()
    return {
        name: value
        for name, value in context.env.items()
        if name not in old
        and re.match(pattern, name)
        and mask(f"{name}={value}") == f"{name}={value}"
    }


def _starting_folder(context: Context) -> Path:
    """A running tool may have moved into a folder that one of its options names."""
    for option in context.step.arguments.options:
        parts = Path(option.value or ".").parts
        has_moved = parts and context.cwd.parts[-len(parts) :] == parts
        if option.name in ("-C", "--directory") and has_moved:
            return context.cwd.parents[len(parts) - 1]
    return context.cwd


def _script(name: str, context: Context) -> str:
    """The line may have changed folder since it read this file."""
    if name.startswith(("~", "$", "/")) or (context.cwd / name).is_file():
        return name
    return next((str(path) for path in context.paths(f"./{name}") if path.is_file()), name)
