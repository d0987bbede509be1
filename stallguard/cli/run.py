"""`stallguard run`: stand in for a command, and be seen only when one of its downloads stalls."""

import contextlib
import errno
import gc
import json
import os
import signal
import sys
from typing import Any, NoReturn

from stallguard import Guard, Outcome, locales
from stallguard.process.line_buffer import whole_lines

SUMMARY = "Run a command, and abort it if a download stalls."
# As with timeout(1) and the shells.
FAILED, NOT_EXECUTABLE, NOT_FOUND = 125, 126, 127


def main(words: list[str]) -> NoReturn:
    # Even argparse is a tenth of the start, and the usual call has no option for it to read.
    options: dict[str, Any]
    options = {"command": words[1:]} if words[1:] and words[0] == "--" else _options(words)
    outcome = guarded(**options)
    if options.get("capture"):
        fields = outcome._asdict() | {"tool_result": outcome.tool_result}
        del fields["stall"]
        print(json.dumps(fields), flush=True)
    leave(outcome)


def guarded(command: str | list[str], capture: bool = False, **options: Any) -> Outcome:
    """Run it on our own streams, with what the guard has to say on stderr."""

    def say(text: str) -> None:
        if not capture:
            _say(f"\n{text}")  # A progress bar may have left its line open.

    try:
        with whole_lines("" if capture else command) as cut:
            outcome = Guard().run(command, capture=capture, on_notice=say, **options)
            if outcome.stalled:
                cut.set()
    except KeyboardInterrupt:  # Between two runs, while mirrors are probed.
        return Outcome(-signal.SIGINT, "", "", 0)
    except (OSError, ValueError) as error:
        status, text = FAILED, str(error)
        if isinstance(error, OSError) and error.strerror:
            status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
            text = f"{error.filename or command[0]}: {error.strerror}"
        _say(f"stallguard: {text}")
        return Outcome(status, "", f"stallguard: {text}\n", 0)
    if outcome.hint:
        say(outcome.hint)
    return outcome


def leave(outcome: Outcome) -> NoReturn:
    """End as the command did, so that a shell stops its script after Ctrl-C."""
    gc.freeze()  # Spares the interpreter a last sweep of all that it has loaded.
    status = outcome.returncode
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the command's.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        status = 128 - status
    # Windows reports a status without its sign, and takes it back only with one.
    sys.exit(status - (1 << 32) if status >= 1 << 31 else status)


def _say(text: str) -> None:
    if sys.stderr is None:
        return
    with contextlib.suppress(OSError):
        if not sys.stderr.isatty():  # An agent reads UTF-8, whatever the system's code page.
            sys.stderr.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
        print(text, file=sys.stderr, flush=True)


def _options(words: list[str]) -> dict[str, Any]:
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
    add("--retry-mirrors", action="store_const", const=True, help="retry a stall on a mirror")
    add("--lang", choices=locales.LANGUAGES, help="the language of the hint")
    add("--json", dest="capture", action="store_true", help="print the outcome and output as JSON")
    options = vars(parser.parse_args(words))
    line, argv = options.pop("line"), options["command"]
    argv = argv[1:] if argv[:1] == ["--"] else argv
    if (line is None) != bool(argv):
        parser.error("give either a command after -- or a line with -c")
    return options | {"command": argv or line}
