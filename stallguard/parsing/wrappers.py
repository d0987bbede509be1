"""Find the program behind wrappers (sudo, env, timeout) and interpreters (python -m, node)."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stallguard.parsing.arguments import split

_ASSIGNMENT = r"[A-Za-z_][^\s=]*="
POSIX_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "fish")
POWERSHELLS = ("pwsh", "powershell")


class Wrapper(NamedTuple):
    valued: str = ""  # Options that take a value.
    operands: int = 0  # Operands of its own, before the command.
    idle: str = ""  # Options with which it does not run the words that follow.


_PLAIN = """! builtin busybox call chronic cross-env eatmydata fakeroot gsudo noglob nohup
    setsid ssh-agent torsocks tsocks unbuffer winpty"""
WRAPPERS = {
    **dict.fromkeys(_PLAIN.split(), Wrapper()),
    **dict.fromkeys(("gosu", "su-exec", "chrt", "taskset"), Wrapper(operands=1)),
    **dict.fromkeys(("proxychains", "proxychains4"), Wrapper("-f")),
    **dict.fromkeys(("timeout", "gtimeout"), Wrapper("-k -s --kill-after --signal", operands=1)),
    "arch": Wrapper("-e"),
    "caffeinate": Wrapper("-t -w"),
    "command": Wrapper(idle="-v -V"),
    "doas": Wrapper("-u -C"),
    "env": Wrapper("-u -C -S --unset --chdir --split-string", idle="-S --split-string"),
    "exec": Wrapper("-a"),
    "flock": Wrapper("-w -E -c --timeout --wait --conflict-exit-code", operands=1, idle="-c"),
    "ionice": Wrapper("-c -n --class --classdata"),
    "nice": Wrapper("-n --adjustment"),
    "parallel": Wrapper("-j -P -a -n -N -I -S --jobs --colsep --arg-file --retries --joblog"),
    "retry": Wrapper("-t -d --times --delay"),
    "runuser": Wrapper("-u -g -c --user --group --command", idle="-c --command -l"),
    "sshpass": Wrapper("-p -f -d -P"),
    "stdbuf": Wrapper("-i -o -e --input --output --error"),
    "strace": Wrapper("-e -o -p -s -u"),
    "sudo": Wrapper(
        "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir",
        idle="-l -e -v -V --list --edit",
    ),
    "time": Wrapper("-f -o --format --output"),
    "wsl": Wrapper("-d -u --distribution --user --cd", idle="-l --list --install"),
    "xargs": Wrapper("-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"),
}
# These add operands of their own to the command.
FEEDERS = ("xargs", "parallel")

# An interpreter's options that take a value. After -c or -e comes code, not a program.
_INTERPRETERS = {
    **dict.fromkeys(("python", "pythonw", "py", "pypy"), "-c -m -W -X"),
    **dict.fromkeys(("node", "nodejs"), "-e -p -r --eval --print --require --import"),
    **dict.fromkeys(("sh", "bash", "dash", "zsh"), "-c -o -O"),
    "ruby": "-e -I -r -W",
    "php": "-d",
    "java": "-cp -classpath --class-path --add-opens",
}
_SUFFIXES = ("exe", "cmd", "bat", "ps1", "phar", "jar", "js", "cjs", "mjs")


class Program(NamedTuple):
    name: str
    at: int  # The first word after the wrappers.
    start: int  # The first of its own arguments.
    assigned: dict[str, str]


def name_of(word: str) -> str:
    r"""A program's name without its folder and suffix: `C:\Python\Python3.11.exe` is python."""
    name = word.replace("\\", "/").rpartition("/")[2].lower()
    stem, dot, suffix = name.rpartition(".")
    # On Windows, some launchers start `python NAME-script.py`.
    name = stem if dot and suffix in _SUFFIXES else name.removesuffix("-script.py")
    unversioned = without_version(name)
    return unversioned if unversioned in _INTERPRETERS else name


def without_version(name: str) -> str:
    """`python3.13t` is python, and `ruby-3.3` is ruby."""
    stem = name.removesuffix("t").rstrip("0123456789.")
    return name if stem == name.removesuffix("t") else stem.removesuffix("-")


def find_program(
    argv: Sequence[str], at: int, is_tool: Callable[[str], object] | None = None
) -> Program:
    """The program that argv runs from `at` on. An interpreter's script counts only if `is_tool`."""
    assigned = {}
    while (name := name_of(argv[at])) in WRAPPERS:
        wrapper = WRAPPERS[name]
        own = split(argv, at + 1, wrapper.valued.split(), limit=wrapper.operands + 1)
        if len(own.operands) <= wrapper.operands or own.has(*wrapper.idle.split(), "--help"):
            break
        at = own.positions[-1]
        while at + 1 < len(argv) and _precedes_command(argv[at]):
            variable, equals, value = argv[at].partition("=")
            if equals:
                assigned[variable] = value
            at += 1
    if name.startswith("$") and "-m" in argv[at + 1 : at + 2]:  # As in `$PYTHON -m pip`.
        name = "python"
    if name in _INTERPRETERS and (script := _script(argv, at + 1, _INTERPRETERS[name])):
        script_name, start = script
        if is_tool and is_tool(script_name):
            return Program(script_name, at, start, assigned)
    return Program(name, at, at + 1, assigned)


def _precedes_command(word: str) -> bool:
    """An assignment, the lone dash of `env -`, or the count in `retry 10`."""
    return word == "-" or word.isdigit() or ("=" in word and bool(re.match(_ASSIGNMENT, word)))


def _script(argv: Sequence[str], start: int, valued: str) -> tuple[str, int] | None:
    own = split(argv, start, valued.split(), "long" if "-cp" in valued else "getopt", limit=1)
    for name, value, span in own.options:
        if name == "-m" and value:
            return name_of(value), span.stop
        if name in ("-c", "-e", "-p", "--eval", "--print") and value:
            return None
    return (_script_name(own.operands[0]), own.positions[0] + 1) if own.operands else None


def _script_name(path: str) -> str:
    """A package's entry point goes by the package's name, as in `node_modules/NAME/lib/cli.js`."""
    package = re.search(r"node_modules/([^/]+)/(?!.*node_modules/)", path.replace("\\", "/"))
    return package[1] if package and name_of(path) == "cli" else name_of(path)
