"""Find the step of a command that a retry or a hint is about."""

import os
import re

from stallguard import command_line
from stallguard.channels import Role, Step
from stallguard.process.start import Folder

FETCHING = (Role.DOWNLOAD, Role.BUILD)

_CHANGES_FOLDER = ("cd", "set-location", "sl")


def typed_step(steps: list[Step], live: Step) -> Step:
    """The step of the line with these words, which knows its place there. Else `live` itself."""
    return next((step for step in steps if step.argv == live.argv), live)


def steps_of(command: str | list[str], dialect: str) -> list[Step]:
    try:
        return command_line.steps(command, dialect)
    except ValueError:  # It is past the parser's limits, which must not keep it from running.
        return []


def only_download(
    command: str | list[str], steps: list[Step], cwd: Folder
) -> tuple[Step, str] | None:
    """The step and its folder, if it is all that the command does, apart from changing folder."""
    if not steps or steps[-1].role not in FETCHING:
        return None
    if isinstance(command, str):
        unquoted = re.sub(r"""'[^'$]*'|"[^"$`\\]*"|&&""", "", command)
        if re.search(r"[$`(){}<>|&!]|^\s*(time|exec)\s", unquoted):
            return None
    folder = os.path.abspath(cwd or ".")
    for step in steps[:-1]:
        if len(step.argv) != 2 or step.argv[0].lower() not in _CHANGES_FOLDER:
            return None
        folder = os.path.normpath(os.path.join(folder, os.path.expanduser(step.argv[1])))
    return (steps[-1], folder) if os.path.isdir(folder) else None
