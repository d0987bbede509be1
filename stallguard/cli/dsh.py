"""`stallguard dsh`: the plugin for DeepSeek Harness."""

from pathlib import Path

import click

from stallguard.dsh import profiles
from stallguard.locales import text

PLUGIN = profiles.Plugin("stallguard", Path(profiles.__file__).with_name("stallguard.mjs"))


@click.group()
def command() -> None:
    """Add the guard to DeepSeek Harness (DSH), or remove it."""


@command.command()
@profiles.profile_option
def install(profile: str | None) -> None:
    """Guard DSH's downloads, and give its other tools their timers.

    It adds a row to DSH's cordis.patch.yml, and leaves your own rows and comments as they are.
    The row names this Python, so install again after you move to another environment.
    """
    with profiles.editing(profile) as patches:
        patches.install(PLUGIN)
    for manifest in profiles.dsh_home().glob(f"profiles/{profile or '*'}/package.json"):
        if b"dsh-stall-guard" in manifest.read_bytes():
            click.echo(text("dsh.oldPlugin", path=manifest.parent), err=True)


@command.command()
@profiles.profile_option
def remove(profile: str | None) -> None:
    """Undo `install`."""
    with profiles.editing(profile) as patches:
        patches.uninstall(PLUGIN)
