"""Find the program behind wrappers (sudo, env, timeout) and interpreters (python -m, node)."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from stallguard.channels.arguments import split

ASSIGNMENT = re.compile(r"[A-Za-z_][^\s=]*=")


class Wrapper(NamedTuple):
    valued: str = ""  # Options that take a value.
    operands: int = 0  # Operands of its own, before the command.
    idle: str = ""  # Options with which it does not run the words that follow.


_PLAIN = """! builtin busybox call chronic corepack cross-env eatmydata fakeroot gsudo noglob nohup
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
_SUFFIX = re.compile(r"\.(exe|cmd|bat|ps1|phar|[cm]?js)$")
_VERSIONED = re.compile(r"(pip|python|pypy|ruby|gem|bundle|php|yarn)-?\d[\d.]*t?")
_ALIASES = {
    "npm-cli": "npm",
    "npx-cli": "npx",
    "__pip-runner__.py": "pip",
    "org.codehaus.plexus.classworlds.launcher.launcher": "mvn",
    "org.apache.maven.wrapper.mavenwrappermain": "mvn",
    "org.gradle.wrapper.gradlewrappermain": "gradle",
    "brew.rb": "brew",
    "brew.sh": "brew",
    "huggingface_hub.commands.huggingface_cli": "huggingface-cli",
    "huggingface_hub.cli.hf": "hf",
}


class Program(NamedTuple):
    name: str
    at: int  # The first word after the wrappers.
    start: int  # The first of its own arguments.
    assigned: dict[str, str]


def name_of(word: str) -> str:
    r"""`C:\Python\Scripts\PIP3.11.exe` is pip."""
    name = _SUFFIX.sub("", word.replace("\\", "/").rpartition("/")[2].lower())
    versioned = _VERSIONED.fullmatch(name)
    return versioned[1] if versioned else _ALIASES.get(name, name)


def find_program(argv: Sequence[str], at: int, tools: Container[str]) -> Program:
    """The program that argv runs from `at` on. An interpreter gives way only to one of `tools`."""
    assigned = {}
    while (name := name_of(argv[at])) in WRAPPERS:
        wrapper = WRAPPERS[name]
        own = split(argv, at + 1, wrapper.valued.split(), limit=wrapper.operands + 1)
        if len(own.operands) <= wrapper.operands or own.has(*wrapper.idle.split(), "--help"):
            break
        at = own.positions[-1]
        # Besides assignments: the lone dash of `env -`, and the count in `retry 3`.
        while at + 1 < len(argv) and (ASSIGNMENT.match(argv[at]) or argv[at] in "-123456789"):
            variable, equals, value = argv[at].partition("=")
            if equals:
                assigned[variable] = value
            at += 1
    if name.startswith("$") and "-m" in argv[at + 1 : at + 2]:  # As in `$PYTHON -m pip`.
        name = "python"
    if name in _INTERPRETERS and (script := _script(argv, at + 1, _INTERPRETERS[name])):
        script_name, start = script
        if script_name in tools:
            return Program(script_name, at, start, assigned)
    return Program(name, at, at + 1, assigned)


def _script(argv: Sequence[str], start: int, valued: str) -> tuple[str, int] | None:
    own = split(argv, start, valued.split(), "long" if "-cp" in valued else "getopt", limit=1)
    for name, value, span in own.options:
        if name == "-m" and value:
            return name_of(value), span.stop
        if name in ("-c", "-e", "-p", "--eval", "--print") and value:
            return None
    return (name_of(own.operands[0]), own.positions[0] + 1) if own.operands else None
