"""Rewrite a step to use a mirror, and spell the result for a shell."""

from collections.abc import Mapping, Sequence

from stallguard.channels import tool_of, upstreams
from stallguard.channels.source import TEMPORARY_FILE, Mirror, Source, Switch, variables
from stallguard.parsing.step import Step
from stallguard.parsing.syntax import spell
from stallguard.parsing.wrappers import name_of

# These drop or override the variables that are set in front of them.
_RESET_VARIABLES = {"sudo", "doas", "env"}


def switch(step: Step, source: Source, mirror: Mirror | None) -> Switch | None:
    """`step` is the command as it was typed. None if no single command can use the mirror.

    Without a mirror, the step goes to the source itself, by its detour if it is one.
    """
    via = source.via or Switch(step.argv)
    if mirror:
        found = _to_mirror(step, source, mirror)
        return found and found._replace(env={**via.env, **found.env})
    if source.context and source.context.nested:
        via = via._replace(argv=step.argv)
    resumed = source.context and tool_of(step).resume(source.context.outer or source.context)
    return resumed._replace(env=via.env) if resumed else via


def _to_mirror(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    context = source.context
    found = source.form(context, source, mirror) if context and source.form else None
    if not context or not context.nested:
        return found
    if found and found.argv == context.step.argv and not (found.first or found.then or found.setup):
        again = (context.outer and tool_of(step).resume(context.outer)) or Switch(step.argv)
        return found._replace(argv=again.argv, first=again.first)
    # The words of a command that another one starts are out of reach, but its variables are not.
    upstream = upstreams().get(mirror.key)
    if not upstream or not upstream.variables:
        return None
    found = variables(*upstream.variables)(
        context, source._replace(urls=(upstream.public[0],)), mirror
    )
    return found and Switch(step.argv, found.env)


def shell_line(found: Switch, step: Step, shell: str) -> str | None:
    """Ready to paste, with the variables that the step had. None if this shell cannot run it.

    It does not include `found.edit`, which only a retry carries out.
    """
    wrappers = step.argv[: step.program]
    env = {name: value for name, value in step.env.items() if f"{name}={value}" not in wrappers}
    env.update(found.env)
    if shell == "powershell":
        return None if found.setup else _powershell_line(found, env)
    commands = (*found.first, found.argv, *found.then)
    line = " && ".join(_posix_command(argv, wrappers, env) for argv in commands)
    setup = found.setup
    if found.file:
        setup += f"f=$(mktemp); printf %s {spell(found.file, shell)} >{TEMPORARY_FILE}; "
    return f"({setup}{line})" if setup else line


def _posix_command(argv: Sequence[str], wrappers: Sequence[str], env: Mapping[str, str]) -> str:
    words = [spell(word, "posix") for word in argv]
    if all(map(str.isidentifier, env)) and _RESET_VARIABLES.isdisjoint(map(name_of, wrappers)):
        assigned = [f"{name}={spell(value, 'posix')}" for name, value in env.items()]
        return " ".join([*assigned, *words])
    if env:
        assigned = [f"{spell(name, 'posix')}={spell(env[name], 'posix')}" for name in env]
        words[len(wrappers) : len(wrappers)] = ["env", *assigned]
    return " ".join(words)


def _powershell_line(found: Switch, env: Mapping[str, str]) -> str:
    statements = []
    if found.file:
        text = spell(found.file, "powershell", quoted=True)
        statements.append(
            f"{TEMPORARY_FILE}=New-TemporaryFile; Set-Content {TEMPORARY_FILE} {text}"
        )
    for name, value in env.items():
        variable = f"$env:{name}" if name.isidentifier() else f"${{env:{name}}}"
        statements.append(f"{variable}={spell(value, 'powershell', quoted=True)}")
    # Windows PowerShell 5.1 has no &&.
    *earlier, line = map(_powershell_command, (*found.first, found.argv, *found.then))
    for command in reversed(earlier):
        line = f"{command}; if ($?) {{ {line} }}"
    return "; ".join([*statements, line])


def _powershell_command(argv: Sequence[str]) -> str:
    command = " ".join(spell(word, "powershell") for word in argv)
    return f"& {command}" if command[0] in "'\"" else command
