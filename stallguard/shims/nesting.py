"""A guard and the shims in one command: each download must have exactly one guard."""

import json
import os
from collections.abc import Mapping

from stallguard import shims
from stallguard.channels.spec import only_downloads
from stallguard.command_line import steps


def past_shims(command: str | list[str], dialect: str, env: Mapping[str, str]) -> Mapping[str, str]:
    """Make the shims step aside, if the command has a download that its own guard will watch."""
    try:
        has_download = any(map(only_downloads, steps(command, dialect)))
    except ValueError:  # The line is past the parser's limits, so the shims are its best guard.
        return env
    return {**env, shims.GUARDED: str(os.getpid())} if has_download else env


def with_shims(env: Mapping[str, str], **options: object) -> Mapping[str, str]:
    """Give a script the shims. `options` are for their Guard.run, and must be JSON values."""
    from stallguard.shims.folder import install  # It takes longer to load than all of the above.

    try:
        shimmed = env if shims.FOLDER in env else install(env).applied_to(env)
    except OSError:  # The cache folder is read-only. The command's own guard still watches it.
        return env
    return {**shimmed, shims.OPTIONS: json.dumps(options)}
