"""The click group, which finds each subcommand as a module of this package."""

import importlib
import os
import pkgutil

import click

from stallguard.cli import run
from stallguard.config import ConfigError


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules([os.path.dirname(__file__)])
        return [module.name for module in modules if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "run":  # Only for the list in --help: `run` reads its own arguments.
            return click.Command("run", help=run.SUMMARY)
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            raise click.UsageError(str(error)) from error


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lingxi-sdk")
def group() -> None:
    """Abort downloads that make no progress, and say how to switch source."""
