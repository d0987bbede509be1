"""`stallguard shell`: start a program with the shims in front of its download tools."""

import json
import os
import sys

import click

from stallguard import config
from stallguard.cli._shims import installed
from stallguard.locales import LANGUAGES
from stallguard.shims import GUARDED, OPTIONS
from stallguard.shims.entry import become


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--download-seconds",
    type=click.FloatRange(0, config.schema.MAX_BUDGET, min_open=True),
    metavar="N",
    help="Abort a download after N seconds without progress.",
)
@click.option("--lang", type=click.Choice(LANGUAGES), help="The language of hints.")
@click.option(
    "--retry-mirrors/--no-retry-mirrors", default=None, help="Retry a stalled download on a mirror."
)
@click.argument("program", nargs=-1, type=click.UNPROCESSED)
def command(program: tuple[str, ...], **options: object) -> None:
    """Start an agent, or your shell, with every download that it runs guarded.

    \b
    stallguard shell -- claude
    stallguard shell --retry-mirrors -- make setup
    """
    config.load()  # A broken file is reported now, to the user, and not later to the agent.
    prefixes, values = installed()
    for name, folder in prefixes.items():
        rest = os.environ.get(name)
        os.environ[name] = f"{folder}{os.pathsep}{rest}" if rest else folder
    os.environ.update(values)
    os.environ.pop(GUARDED, None)
    if chosen := {name: value for name, value in options.items() if value is not None}:
        os.environ[OPTIONS] = json.dumps(chosen)
    usual = "powershell" if sys.platform == "win32" else os.environ.get("SHELL") or "sh"
    become(program or [usual])
