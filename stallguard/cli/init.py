"""`stallguard init`: the lines with which a shell's profile turns the shims on."""

import os
import shlex
from collections.abc import Iterator
from urllib.parse import quote

import click

from stallguard.cli._shims import installed
from stallguard.parsing.git_bash import as_bash_path
from stallguard.shims import SHELL
from stallguard.shims.folder import Variables


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "powershell"], case_sensitive=False))
def command(shell: str) -> None:
    """Print the code that guards downloads in a shell and in all that it starts.

    \b
    Put one of these last in your profile:
      eval "$(stallguard init bash)"
      eval "$(stallguard init zsh)"
      stallguard init powershell | Out-String | Invoke-Expression

    On macOS, put the zsh line in ~/.zprofile too. A login shell, such as Codex starts, moves the
    system's own git and curl to the front of PATH.
    """
    lines = _powershell if shell == "powershell" else _posix
    click.echo(os.fsencode("\n".join(lines(installed()))))


def _posix(variables: Variables) -> Iterator[str]:
    for name, folder in variables.prefixes.items():
        # Git Bash has a PATH of its own form, and passes other variables on as they are.
        word = shlex.quote(as_bash_path(folder) if name == "PATH" else folder)
        sep = ":" if name == "PATH" else os.pathsep
        prepend = f'export {name}={word}"${{{name}:+{sep}${name}}}"'
        yield f'case "${{{name}-}}{sep}" in {word}"{sep}"*) ;; *) {prepend} ;; esac'
    for name, value in {**variables.values, SHELL: "bash"}.items():
        yield f"export {name}={shlex.quote(value)}"


def _powershell(variables: Variables) -> Iterator[str]:
    for name, folder in variables.prefixes.items():
        others = f"(\"$env:{name}\".Split('{os.pathsep}') -ne {_string(folder)} -ne '')"
        yield f"$env:{name} = (@({_string(folder)}) + {others}) -join '{os.pathsep}'"
    for name, value in {**variables.values, SHELL: "powershell"}.items():
        yield f"$env:{name} = {_string(value)}"


def _string(value: str) -> str:
    """Only ASCII is safe, because PowerShell reads our output in the console's code page."""
    escaped = quote(value, safe=":/\\ ")
    return f"'{value}'" if escaped == value else f"[Uri]::UnescapeDataString('{escaped}')"
