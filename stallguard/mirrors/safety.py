"""Which downloads may be run again, and where a retry may take them unattended."""

import re

from stallguard.channels import tool_of, upstreams
from stallguard.channels.context import Context
from stallguard.channels.source import Mirror
from stallguard.channels.spec import only_downloads
from stallguard.config import Config
from stallguard.mirrors.diagnosis import Diagnosis
from stallguard.mirrors.find_source import context_of
from stallguard.parsing.wrappers import name_of
from stallguard.stall import Stall

# These may ask for a password, start a command that we cannot end, or have read its arguments.
_UNREPEATABLE_WRAPPERS = {"sudo", "doas", "xargs", "parallel", "wsl"}
# A pipe that the first run has read from would be empty for the second.
_PIPE = r"(.*=)?(/dev/(stdin|fd/\d+)|/proc/self/fd/\d+)"


def is_repeatable(stall: Stall) -> bool:
    context = context_of(stall.invocation)
    step, typed, tool = context.step, stall.invocation.step, tool_of(context.step)
    if stall.cause in ("cap", "prompt", "question"):
        return False
    if _UNREPEATABLE_WRAPPERS.intersection(map(name_of, typed.argv[: typed.program])):
        return False
    reads_stdin = "-" in step.argv and not tool.output_is_file
    if reads_stdin or any(re.fullmatch(_PIPE, word) for word in step.argv):
        return False
    # An abort comes only before a build's program has started, but a failure may come after.
    if stall.cause == "network" and not has_run_nothing(context):
        return False
    return tool.retry(context)


def has_run_nothing(context: Context) -> bool:
    """Whether a step that has failed only downloads, or had not come to its program yet."""
    return only_downloads(context.step) or tool_of(context.step).was_fetching(context)


def has_route(diagnosis: Diagnosis) -> bool:
    """False if only the user can give the command a route: out of a sandbox, or past a proxy."""
    needs_consent = diagnosis.detour and diagnosis.detour_answers is None
    return not needs_consent and diagnosis.failure != "sandbox"


def is_public_proxy(mirror: Mirror, config: Config) -> bool:
    """Whether nobody answers for what it serves. The user answers for their own mirrors."""
    upstream = upstreams().get(mirror.key)
    is_proxy = upstream and upstream.has_proxies and mirror.listed not in upstream.public
    return bool(is_proxy and config.mirrors_for(mirror.key) is None)
