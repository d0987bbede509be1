"""`lingxi dsh`: the plugin for DeepSeek Harness."""

import importlib

import click

from .. import Lingxi, SessionDeadError
from .output import note
from .serve import client_tools_option, max_credits_option, needing_web_extra

profile_option = click.option("--profile", help="Only this DSH profile. Default: all of them.")


@click.group()
def dsh() -> None:
    """Add Lingxi's models to DeepSeek Harness (DSH), or remove them."""


@dsh.command()
@profile_option
@click.option("--default", is_flag=True, help="Also make Lingxi the default model.")
@client_tools_option
@max_credits_option
def install(
    profile: str | None, default: bool, client_tools: bool, max_credits: float | None
) -> None:
    """Make DSH start the gateway by itself, and offer Lingxi's models.

    It adds a row to cordis.patch.yml in DSH's home (DSH_HOME, or ~/.dsh), and leaves your own rows
    as they are. The provider is named lingxi, or wps-lingxi if that name is taken. Each DSH process
    has a gateway of its own, and so its own --max-credits.
    """
    from . import dsh_rows  # The YAML parser would slow down every other command.

    with needing_web_extra():  # Better to fail now than inside DSH.
        importlib.import_module("lingxi_sdk.gateway")
    dsh_rows.install(profile, default, client_tools, max_credits)
    try:
        Lingxi()
    except SessionDeadError as no_cookie:
        note(str(no_cookie))


@dsh.command()
@profile_option
def remove(profile: str | None) -> None:
    """Undo `install`, and remove a default model that is one of Lingxi's."""
    from . import dsh_rows

    dsh_rows.remove(profile)
