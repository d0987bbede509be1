"""The `lingxi` command."""

import io
import signal
import sys
import warnings

import click

from .. import LingxiError, MissingFilesWarning, say
from . import account, ask, batch, chat, demo, doctor, dsh, logs, serve
from .output import EXIT_STATUSES, FAILED, describe, note

KILLED_BY_SIGNAL = 128
"""Shells report this plus the signal's number."""

cli = click.Group(
    "lingxi",
    help="Ask WPS Lingxi's cloud agent, and download the files that it makes.",
    epilog=EXIT_STATUSES,
    commands=[
        *(ask.ask, chat.chat, batch.batch, logs.logs, ask.pull, demo.demo),
        *account.COMMANDS,
        doctor.doctor,
        serve.serve,
        dsh.dsh,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="lingxi-sdk")(cli)


def main() -> None:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            # A pipe on Windows defaults to a code page that lacks most of Unicode.
            output.reconfigure(encoding=None if output.isatty() else "utf-8", errors="replace")
    warnings.simplefilter("ignore", MissingFilesWarning)  # The summary and the status say it.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            # Exit by an exception, so that a download under way deletes its partial file.
            signal.signal(number, lambda number, _: sys.exit(KILLED_BY_SIGNAL + number))
    try:
        # On Windows, click would put the value of %API_KEY% into a prompt that mentions it.
        sys.exit(cli(prog_name="lingxi", standalone_mode=False, windows_expand_args=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except (LingxiError, OSError) as error:
        message, status = describe(error), FAILED
    except click.Abort:
        message, status = say("Stopped.", "已停止。"), KILLED_BY_SIGNAL + signal.SIGINT
    note(f"lingxi: {message}")
    sys.exit(status)
