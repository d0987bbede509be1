"""Which downloads may be run again, and which mirrors may serve them unattended."""

import os
import re

from stallguard.channels import Step, tool_of, upstreams
from stallguard.channels.spec import only_downloads
from stallguard.config import Config
from stallguard.mirrors import Mirror, context_of
from stallguard.parsing.wrappers import name_of
from stallguard.retry.failure import was_fetching
from stallguard.stall import Invocation, Stall

# These may ask for a password, start a command that we cannot end, or have read its arguments.
_UNREPEATABLE_WRAPPERS = {"sudo", "doas", "xargs", "parallel", "wsl"}
# A pipe that the first run has read from would be empty for the second.
_PIPE = r"(.*=)?(/dev/(stdin|fd/\d+)|/proc/self/fd/\d+)"
_SCRIPT = r"(?i)\.(sh|bash|zsh|ps1|bat|cmd|py|js)$|^[^.]*install[^.]*$"


def is_repeatable(start: Invocation, stall: Stall) -> bool:
    """`start` is the step as it began, and `stall` what then went wrong."""
    context = context_of(start)
    step, may_retry = context.step, tool_of(context.step).retry
    if not may_retry or stall.invocation.in_script or stall.cause in ("cap", "prompt"):
        return False
    if _UNREPEATABLE_WRAPPERS.intersection(map(name_of, step.argv[: step.program])):
        return False
    reads_stdin = "-" in step.argv and not tool_of(step).output_is_file
    if reads_stdin or any(re.fullmatch(_PIPE, word) for word in step.argv):
        return False
    # An abort comes only before a build's program has started, but a failure may come after.
    if stall.cause == "network" and not only_downloads(step) and not was_fetching(start):
        return False
    return may_retry(context)


def may_serve(mirror: Mirror, step: Step, config: Config) -> bool:
    """A public proxy can change what it serves, so only the user's own mirrors serve scripts."""
    is_own = mirror.key not in upstreams() or config.mirrors_for(mirror.key) is not None
    return is_own or not any(re.search(_SCRIPT, name) for name in _file_names(step))


def _file_names(step: Step) -> list[str]:
    """The names, here and on the server, of the one file that a step such as curl downloads."""
    tool = tool_of(step)
    if not tool.output_is_file:
        return []
    saved = tool.saved_file(step) if tool.saved_file else None
    return [os.path.basename(name) for name in (saved, step.url) if name]
