"""What `shell` and `init` share."""

import click

from stallguard.locales import text
from stallguard.shims import folder


def installed(lang: str | None = None) -> folder.Variables:
    try:
        return folder.install()
    except OSError as error:
        raise click.ClickException(text("shims.cannotWrite", lang, problem=error)) from error
