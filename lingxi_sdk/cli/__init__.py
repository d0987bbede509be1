"""The `lingxi` command."""

import io
import signal
import sys
import warnings

import click

from .. import LingxiError, MissingFilesWarning, say
from . import account, asking, doctor, serve
from .output import describe, note

cli = click.Group(
    "lingxi",
    help="Ask WPS Lingxi's cloud agent, and bring its files home.",
    commands=[*asking.COMMANDS, *account.COMMANDS, doctor.doctor, serve.serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="lingxi-sdk")(cli)


def main() -> None:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            # A pipe on Windows defaults to a code page that lacks most of Unicode.
            output.reconfigure(encoding=None if output.isatty() else "utf-8", errors="replace")
    warnings.simplefilter("ignore", MissingFilesWarning)  # The summary and status say it.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            # As an exception, so that a download under way removes its draft.
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(cli(prog_name="lingxi", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except (LingxiError, OSError) as error:
        message, status = describe(error), 1
    except click.Abort:
        message, status = say("Stopped.", "已停止。"), 130
    note(f"lingxi: {message}")
    sys.exit(status)
