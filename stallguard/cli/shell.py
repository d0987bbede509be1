"""`stallguard shell`: start a program with the shims in front of its download tools."""

import json
import os
import sys
from typing import Any

import click

from stallguard import config, policy
from stallguard.cli._shims import installed
from stallguard.locales import LANGUAGES
from stallguard.shims import GUARDED, OPTIONS
from stallguard.standalone.imitate import become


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

    \b
    stallguard shell -- claude
    stallguard shell --retry-mirrors -- make setup
    """
    try:  # A broken file or budget is reported now, to the user, and not later to the agent.
        policy.download_seconds(config.load(), seconds=options["download_seconds"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    variables = installed(options["lang"])
    os.environ.update(variables.applied_to(os.environ))
    os.environ.pop(GUARDED, None)
    if chosen := {name: value for name, value in options.items() if value is not None}:
        os.environ[OPTIONS] = json.dumps(chosen)
    usual = "powershell" if sys.platform == "win32" else os.environ.get("SHELL") or "sh"
    become(program or [usual])
