"""Decide what to do about the guard process's stdout, when that is a pipe or a file."""

import os
import re

from stallguard.channels import Role, Step, identify, tool_of
from stallguard.channels.readers import Use
from stallguard.parsing.wrappers import POSIX_SHELLS
from stallguard.process.readers import output_use, readers_of
from stallguard.process.script_buffer import ScriptBuffer
from stallguard.results import ABORTED

_SCRIPT, _ARCHIVE = r"\.(sh|bash|ps1|py)|/install", r"\.(tgz|tar(\.\w+)?|zip)"


def plan(command: str | list[str], dialect: str) -> tuple[bool, ScriptBuffer | None]:
    """Whether the output is saved, and the buffer that holds it back if it may be run."""
    use = output_use()
    saved = is_saved(command, use)
    if use in (Use.READ, Use.SAVE):
        return saved, None
    steps = _steps(command, dialect, saved)
    # If the reader is unknown, the messages of a line's other steps must not be held back.
    if not any(map(_prints_download, steps)) or (use is Use.UNKNOWN and len(steps) > 1):
        return saved, None
    # A shell that is fed nothing would succeed. So it is told to fail as the download did.
    shells = (each for each in readers_of(os.getpid()) if each.step.tool in POSIX_SHELLS)
    ending = f"exit {ABORTED}\n" if any(each.use is Use.RUN for each in shells) else ""
    may_be_data = use is Use.UNKNOWN and not _asks_for(_SCRIPT, command)
    return saved, ScriptBuffer(may_be_data, on_discard=ending.encode())


def is_saved(command: str | list[str], use: Use) -> bool:
    """Where the reader is unknown, we go by whether the command asks for a script or an archive."""
    return _asks_for(f"{_SCRIPT}|{_ARCHIVE}", command) if use is Use.UNKNOWN else use.saves


def _asks_for(ending: str, command: str | list[str]) -> bool:
    line = command if isinstance(command, str) else " ".join(command)
    return re.search(rf"://\S+({ending})(?![\w./-])", line) is not None


def _prints_download(step: Step) -> bool:
    return step.role is Role.DOWNLOAD and not step.piped and tool_of(step).prints_file(step)


def _steps(command: str | list[str], dialect: str, saved: bool) -> list[Step]:
    if not isinstance(command, str) and (step := identify(command, saved=saved)).channel:
        return [step]  # A shim's command needs no shell parser, which is slow to load.
    from stallguard.command_line import steps

    try:
        return steps(command, dialect, saved)
    except ValueError:  # The line is past the parser's limits. It runs, and is never aborted.
        return []
