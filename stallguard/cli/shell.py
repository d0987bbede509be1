"""`stallguard shell`: start an agent with the shims on its PATH, and supervise all that it runs."""

import contextlib
import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import click

from stallguard import policy, watchdog
from stallguard.channels import identify
from stallguard.cli._shims import installed
from stallguard.command.run import FIRST_CHECK, POLL
from stallguard.command.steps import is_launcher
from stallguard.locales import LANGUAGES
from stallguard.process import launch
from stallguard.process.signals import JobControl
from stallguard.process.start import Child
from stallguard.shims import GUARDED, OPTIONS
from stallguard.shims.folder import real_folders
from stallguard.standalone.imitate import become, exit_like


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--download-seconds",
    type=float,
    metavar="N",
    help="Abort a download after N seconds without progress.",
)
@click.option("--lang", type=click.Choice(LANGUAGES), help="The language of hints.")
@click.option(
    "--retry-mirrors/--no-retry-mirrors", default=None, help="Retry a stalled download on a mirror."
)
@click.argument("program", nargs=-1, type=click.UNPROCESSED)
def command(program: tuple[str, ...], **options: Any) -> None:
    """Start an agent, or your shell, with every download that it runs guarded.

    A download that stalls is aborted, and a hint on its stderr says how to switch source. The
    agent keeps its terminal, its signals and its exit status.

    \b
    stallguard shell -- claude
    stallguard shell --retry-mirrors -- make setup
    """
    try:  # A broken file or budget is reported now, to the user, and not later to the agent.
        settings = policy.LiveConfig(None, "bash", options["download_seconds"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    usual = "powershell" if sys.platform == "win32" else os.environ.get("SHELL") or "sh"
    argv = list(program or [usual])
    if is_launcher(identify(argv)):  # Its shim would take the whole agent for one download.
        argv[0] = shutil.which(argv[0], path=os.pathsep.join(real_folders())) or argv[0]
    try:
        os.environ.update(installed(options["lang"]).applied_to(os.environ))
    except click.ClickException as problem:  # The supervisor works without shims.
        problem.show()
    os.environ.pop(GUARDED, None)
    if chosen := {name: value for name, value in options.items() if value is not None}:
        os.environ[OPTIONS] = json.dumps(chosen)
    exit_like(_supervise(argv, settings, options["lang"]))


def _supervise(argv: Sequence[str], settings: policy.LiveConfig, lang: str | None) -> int:
    """Run the agent to its end, and return its status."""
    signals = JobControl()
    with contextlib.ExitStack() as stack:
        try:
            marker, words = f"{launch.SUPERVISOR}{os.getpid()}", launch.argv(argv)
            child = Child(words, marker, None, os.environ, None, capture=False, signals=signals)
            stack.enter_context(child)
        except (OSError, ValueError):
            become(argv)  # It says why the program cannot be started, as a shell would.
        aborting = threading.Lock()

        def supervise() -> None:
            watchdog.block_signals()
            time.sleep(FIRST_CHECK)  # Loading the supervisor would slow the agent's start.
            with watchdog.contained():
                from stallguard.command.shell import ShellSupervisor

                ShellSupervisor(argv, child, settings, lang).supervise(aborting)

        with watchdog.contained():  # A sandbox may allow no thread.
            threading.Thread(target=supervise, name="stallguard-supervisor", daemon=True).start()
        while not child.wait(POLL):
            if aborting.acquire(blocking=False):  # An abort may freeze a shell, which is no Ctrl-Z.
                with watchdog.contained():
                    signals.follow_stop(child.process)
                aborting.release()
        stack.enter_context(aborting)
    return child.process.returncode
