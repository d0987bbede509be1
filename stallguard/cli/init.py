"""`stallguard init`: the lines with which a shell's profile turns the shims on."""

import os
import shlex
from collections.abc import Iterator
from urllib.parse import quote

import click

from stallguard.cli._shims import installed
from stallguard.shims.folder import Variables, shell_word


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "powershell"], case_sensitive=False))
def command(shell: str) -> None:
    """Print the code that guards downloads in a shell and in all that it starts.

    \b
    Put one of these last in your profile:
      eval "$(stallguard init bash)"
      eval "$(stallguard init zsh)"
      stallguard init powershell | Out-String | Invoke-Expression
    """
    lines = _powershell if shell == "powershell" else _posix
    click.echo(os.fsencode("\n".join(lines(installed()))))


def _posix(variables: Variables) -> Iterator[str]:
    for name, folder in variables.prefixes.items():
        word, sep = (
            (shell_word(folder), ":") if name == "PATH" else (shlex.quote(folder), os.pathsep)
        )
        prepend = f'export {name}={word}"${{{name}:+{sep}${name}}}"'
        yield f'case "${{{name}-}}{sep}" in {word}"{sep}"*) ;; *) {prepend} ;; esac'
    for name, value in variables.values.items():
        yield f"export {name}={shlex.quote(value)}"


def _powershell(variables: Variables) -> Iterator[str]:
    for name, folder in variables.prefixes.items():
        others = f"(\"$env:{name}\".Split('{os.pathsep}') -ne {_string(folder)} -ne '')"
        yield f"$env:{name} = (@({_string(folder)}) + {others}) -join '{os.pathsep}'"
    for name, value in variables.values.items():
        yield f"$env:{name} = {_string(value)}"


def _string(value: str) -> str:
    """In ASCII alone: PowerShell reads this output in the console's code page, whatever it is."""
    escaped = quote(value, safe=":/\\ ")
    return f"'{value}'" if escaped == value else f"[Uri]::UnescapeDataString('{escaped}')"
