"""From a command as a user gives it to the arguments that start it."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Literal

Command = str | Sequence[str | os.PathLike[str]]
Dialect = Literal["posix", "powershell"]

_DEFAULT = "powershell" if sys.platform == "win32" else "posix"
_PROGRAMS = {"posix": ("bash", "sh"), "powershell": ("pwsh", "powershell")}
# Windows PowerShell writes to a pipe in the console's code page, while git and node write UTF-8.
_UTF8 = "try { [Console]::OutputEncoding = [Text.UTF8Encoding]::new() } catch {}\n"


def normalized(command: Command) -> str | list[str]:
    if isinstance(command, str):
        return command
    if isinstance(command, bytes | os.PathLike) or not command:
        raise ValueError(f"a command is a line of text or a list of arguments, not {command!r}")
    return [os.fsdecode(word) for word in command]


def dialect(shell: str | None) -> Dialect:
    """The grammar of the lines that `shell` reads."""
    if not isinstance(shell, str | None):
        raise ValueError(f'shell names a program, such as "zsh" or "pwsh", and is not {shell!r}')
    name = re.split(r"[\\/]", shell or _DEFAULT)[-1].lower()
    return "powershell" if name.startswith(("pwsh", "powershell")) else "posix"


def argv(
    command: str | Sequence[str], shell: str | None = None, env: Mapping[str, str] | None = None
) -> list[str] | str:
    """What to hand to Popen. It is one string only for a batch file on Windows."""
    is_posix = dialect(shell) == "posix"
    path = (os.environ if env is None else env).get("PATH", os.defpath)
    if not isinstance(command, str):
        return _windows_argv(command, path) if sys.platform == "win32" else list(command)
    program = _find_shell(shell or _DEFAULT, path)
    if is_posix:
        return [program, "-c", command]
    return [program, "-NoProfile", "-Command", (_UTF8 if sys.platform == "win32" else "") + command]


def batch_line(words: Sequence[str]) -> str:
    """A command line on which cmd.exe hands `words` to a batch file as text, whatever they hold."""
    if any("\n" in word or "\r" in word for word in words):
        raise ValueError(f"{words[0]} is a batch file, which cannot be given a line break")
    return f'cmd.exe /e:on /v:off /d /s /c "{" ".join(map(_batch_word, words))}"'


def _batch_word(word: str) -> str:
    if re.fullmatch(r"[\w#$*+./:?@\\-]+", word):
        return word
    word = re.sub(r'(\\*)("|$)', r"\1\1\2\2", word)
    # Quotes do not stop %NAME%. An empty slice of %cd% after each sign does.
    return '"' + word.replace("%", "%%cd:~,%") + '"'


def _windows_argv(command: Sequence[str], path: str) -> list[str] | str:
    """CreateProcess looks for .exe alone, and on our PATH rather than the command's."""
    import shutil

    words = [shutil.which(command[0], path=path) or command[0], *command[1:]]
    return batch_line(words) if words[0].lower().endswith((".cmd", ".bat")) else words


def _find_shell(shell: str, path: str) -> str:
    if shell not in _PROGRAMS:
        return shell
    folders = [*path.split(os.pathsep), *os.get_exec_path(), *os.defpath.split(os.pathsep)]
    suffix = ".exe" if sys.platform == "win32" else ""
    # Not shutil.which, whose import alone costs more than the rest of a guard's start.
    for name in _PROGRAMS[shell]:
        for folder in filter(os.path.isabs, folders):
            if os.access(program := f"{folder}{os.sep}{name}{suffix}", os.X_OK):
                return program
    raise FileNotFoundError(2, "no shell found on PATH", " or ".join(_PROGRAMS[shell]))
