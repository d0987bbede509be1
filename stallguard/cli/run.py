"""`stallguard run`: take a command's place, and be seen only when one of its downloads stalls."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from stallguard import locales
from stallguard.results import Outcome
from stallguard.standalone.imitate import FAILED, NOT_EXECUTABLE, NOT_FOUND, exit_like
from stallguard.standalone.run import guarded

if TYPE_CHECKING:
    import argparse

SUMMARY = "Run a command, and abort it if a download stalls."


def main(words: list[str]) -> NoReturn:
    options: dict[str, Any]
    match words:  # Even argparse takes a tenth of the start-up time, and most calls have no option.
        case ["--", _, *_]:
            options = {"command": words[1:]}
        case ["-c", line]:
            options = {"command": line}
        case _:
            options = _options(words)
    try:
        outcome = guarded(**options)
    except (OSError, ValueError) as error:
        outcome = _not_started(error, options["command"])
        print(outcome.stderr, end="", file=sys.stderr)
    if options.get("capture"):
        fields = outcome._asdict() | {"tool_result": outcome.tool_result}
        del fields["stall"]
        print(json.dumps(fields), flush=True)
    exit_like(outcome.returncode)


def _not_started(error: Exception, command: str | list[str]) -> Outcome:
    status, problem = FAILED, str(error)
    # Outside Windows, a failure to start a program names it.
    if isinstance(error, OSError) and error.strerror and (error.filename or os.name == "nt"):
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        problem = f"{error.filename or command[0]}: {error.strerror}"
    return Outcome(status, "", f"stallguard: {problem}\n", 0)


def parser() -> "argparse.ArgumentParser":
    import argparse

    parser = argparse.ArgumentParser(
        prog="stallguard run",
        usage="stallguard run [OPTIONS] -- COMMAND...\n       stallguard run [OPTIONS] -c LINE",
        description=f"{SUMMARY} The hint then goes to stderr, and the exit status is 124.",
        allow_abbrev=False,
        # Given a width, argparse does not import shutil to find one.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80, max_help_position=26),
    )
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add("-c", dest="line", help="a line for the shell")
    add("--shell", metavar="PROGRAM", help="the shell for -c (bash, or PowerShell on Windows)")
    add("--download-seconds", type=float, metavar="N", help="how long a download may not progress")
    add("--timeout", type=float, metavar="N", help="end the command after N seconds in any case")
    add("--retry-mirrors", action=argparse.BooleanOptionalAction, help="retry on a mirror")
    add("--lang", choices=locales.LANGUAGES, help="the language of the hint")
    add("--json", dest="capture", action="store_true", help="print the outcome and output as JSON")
    return parser


def _options(words: list[str]) -> dict[str, Any]:
    options = vars(parser().parse_args(words))
    line, argv = options.pop("line"), options["command"]
    argv = argv[1:] if argv[:1] == ["--"] else argv
    if (line is None) != bool(argv):
        parser().error("give either a command after -- or a line with -c")
    return options | {"command": argv or line}
