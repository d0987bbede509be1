"""Turn a command, as a user gives it, into the arguments that start it."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Literal

Command = str | Sequence[str | os.PathLike[str]]
Dialect = Literal["posix", "powershell"]

_LAUNCHER_NAME = os.path.join("stallguard", "standalone", "launcher.py")
# The file that shims give to Python. Its docstring has its arguments.
LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), _LAUNCHER_NAME)
# Under `shell` and the DSH plugin, the value of STALLGUARD_CALL begins with this.
SUPERVISOR = "supervisor-"

_DEFAULT = "powershell" if sys.platform == "win32" else "posix"
_PROGRAMS = {"posix": ("bash", "sh"), "powershell": ("pwsh", "powershell")}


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
    """The first argument for Popen. It is a string only for a batch file on Windows."""
    is_posix = dialect(shell) == "posix"
    env = os.environ if env is None else env
    path = env.get("PATH", os.defpath)
    if not isinstance(command, str):
        if sys.platform != "win32":
            return list(command)
        return _windows_argv([real_program(command[0]) or command[0], *command[1:]], path)
    program = _find_shell(shell or _DEFAULT, path)
    if is_posix:
        return [program, "-c", command]
    from stallguard.process import powershell

    return powershell.argv(program, command)


def in_shim() -> bool:
    """Whether this process is a shim."""
    return sys.argv[:1] == [LAUNCHER]


def shim_call(argv: Sequence[str]) -> Sequence[str] | None:
    """If these are the arguments of a shim's process: the call that the shim has received."""
    match argv:
        case [_, "-I", "-S", script, _, _, *call] if script.endswith(_LAUNCHER_NAME):
            return call
        # Where no shell runs the shim, Python is given the shim's own file.
        case [_, "-IS", shim, *arguments] | [_, "-I", "-S", shim, *arguments] if "shims-" in shim:
            return [shim, *arguments]
    return None


def real_program(name: str) -> str | None:
    """In the shim of `name`: the file behind it. The command keeps that name, for its messages."""
    if not in_shim():
        return None
    _, _, real, called, *_ = sys.argv
    return real if name.removesuffix(".exe") == called.removesuffix(".exe") else None


def batch_line(words: Sequence[str]) -> str:
    """A command line on which cmd.exe hands `words` to a batch file as text, whatever they hold."""
    if any("\n" in word or "\r" in word for word in words):
        raise ValueError(f"{words[0]} is a batch file, which cannot be given a line break")
    return f'cmd.exe /e:on /v:off /d /s /c "{" ".join(map(_batch_word, words))}"'


def _batch_word(word: str) -> str:
    if re.fullmatch(r"[\w#$*+./:?@\\-]+", word):
        return word
    word = re.sub(r'(\\*)("|$)', r"\1\1\2\2", word)
    # cmd.exe expands %NAME% even in quotes. An empty slice of %cd% after each % prevents that.
    return '"' + word.replace("%", "%%cd:~,%") + '"'


def _windows_argv(command: Sequence[str], path: str) -> list[str] | str:
    """CreateProcess would look only for an .exe, and on our PATH instead of the command's."""
    import shutil

    words = [shutil.which(command[0], path=path) or command[0], *command[1:]]
    if not words[0].lower().endswith((".cmd", ".bat")):
        return words
    from stallguard.process import node_launcher

    return node_launcher.command(words, path) or batch_line(words)


def _find_shell(shell: str, path: str) -> str:
    if shell not in _PROGRAMS:
        return shell
    folders = [*path.split(os.pathsep), *os.get_exec_path(), *os.defpath.split(os.pathsep)]
    suffix = ".exe" if sys.platform == "win32" else ""
    # shutil.which would do, but importing it takes longer than the rest of a guard's start.
    for name in _PROGRAMS[shell]:
        for folder in filter(os.path.isabs, folders):
            if os.access(program := f"{folder}{os.sep}{name}{suffix}", os.X_OK):
                return program
    raise FileNotFoundError(2, "no shell found on PATH", " or ".join(_PROGRAMS[shell]))
