"""What `shell` and `init` share."""

import click

from stallguard.locales import text
from stallguard.shims import folder


def installed() -> folder.Variables:
    try:
        return folder.install()
    except OSError as error:
        raise click.ClickException(text("shims.cannot_write", problem=error)) from error
