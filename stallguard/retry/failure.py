"""Tell a download that failed because of the network from one that failed for its own reasons."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from stallguard.channels import tool_of
from stallguard.channels.context import Context
from stallguard.mirrors import Source, context_of, find_sources
from stallguard.mirrors.diagnosis import Diagnosis, diagnose
from stallguard.mirrors.probe import MEASURE_BYTES, lacks_version
from stallguard.mirrors.safety import has_run_nothing
from stallguard.parsing.hosts import host_of
from stallguard.results import Outcome
from stallguard.stall import Invocation, Stall

PROBE_SECONDS = 3.0
# Tools give their reason last.
LAST_CHARACTERS = 8000

# What tools print, in English. These words only ever support a probe, since some tools print the
# same for a reset and for a 404.
_BROKEN = r"""(?ix) connection\ (was\ )?(reset|broken|closed|aborted) | ECONNRESET
    | socket\ hang\ up | RPC\ failed | early\ EOF | unexpected\ (EOF|disconnect)
    | IncompleteRead | incomplete.download | transfer\ closed
    | ssh:\ (connect\ to|could\ not\ resolve) | kex_exchange_identification"""
_UNREACHABLE = r"""(?ix) connect | resolve | network | time(d.?)?out | \bTLS | SSL | certificate
    | proxy | ENOTFOUND | EAI_AGAIN | no\ such\ host | unable\ to\ access
    | \b50[0234]\b | bad\ gateway
    | (download|fetch|request|transfer)\w*\ (failed|error) | failed\ to\ (download|fetch|get)
    | 无法(访问|解析|连接)"""
_LACKING = r"""(?ix) \bE?40[134]\b | \b4(10|29)\b | no\ (matching|solution|such\ package|version)
    | ETARGET | (?<!command\ )(?<!:\ )not\ found | unknown\ revision | does\ not\ exist
    | (could\ not|couldn't|unable\ to)\ (find|locate) | failed\ to\ select | nothing\ provides
    | not\ our\ ref | (hash|checksum)(es)?\ (mismatch|do\ not\ match) | EINTEGRITY
    | authentication | could\ not\ read\ username | 未(找到|发现)"""
# These may come of a source that is down, or of a mirror that is in trouble.
_VAGUE = r"""(?ix) no\ matching\ (distribution|version) | unable\ to\ locate\ package
    | no\ solution\ found | ETARGET | \bE?(403|404|429)\b | forbidden | too\ many\ requests"""
_OWN_FAILURE = r"""(?ix) command\ failed | ELIFECYCLE | subprocess-exited | failed\ to\ build
    | could\ not\ compile | CONFLICT\ \( | ERESOLVE | ResolutionImpossible | no\ space\ left"""
_OUT_OF_REACH = ("dns", "refused", "reset", "silent")
_INPUT_OPTIONS = ("-r", "-c", "-f", "--requirement", "--requirements", "--constraint", "--file")
_PYTHON_USAGE_ERROR = 2
# What a shell reports for a program that it could not start, or that a signal ended.
_NOT_RUN_OR_SIGNALLED = (126, 127, *range(129, 160))


class Trouble(NamedTuple):
    stall: Stall
    diagnosis: Diagnosis
    status: int = 0  # If it exited by itself.


def network_failure(
    start: Invocation, outcome: Outcome, sources: Sequence[Source] = (), is_all_output: bool = True
) -> Trouble | None:
    """`start` is the step as it began. `sources` are the suspects, by default all of the step's.

    The outcome has no output unless it was captured. A line may have dropped some of it.
    """
    status, output = outcome.returncode, _last_output(outcome)
    if status <= 0 or status in _NOT_RUN_OR_SIGNALLED or was_stopped(outcome):
        return None
    step, is_told = start.expanded, is_all_output and bool(output)
    stall = Stall(start, elapsed=outcome.elapsed, cause="network", aborted=False)
    if status in tool_of(step).network_statuses:
        diagnosis = diagnose(stall, PROBE_SECONDS, sources)
        return Trouble(stall, diagnosis, status) if diagnosis.source.urls else None
    # A blocked source is blocked all day, so a probe alone does not show that this run needed it.
    if is_told and not _mentions(outcome.stdout + outcome.stderr, _BROKEN, _UNREACHABLE, _VAGUE):
        return None
    context = context_of(start)
    if _is_mistyped(context, status) or _lacks_project(context):
        return None
    # Most builds and programs fail for reasons of their own, also while their source is blocked.
    is_download = has_run_nothing(context)
    if not is_download and not _mentions(output, _BROKEN, _UNREACHABLE):
        return None
    sources = [each for each in sources or find_sources(start) if each.urls]
    named = [each for each in sources if any((host_of(u) or "\0") in output for u in each.urls)]
    suspects = named + [each for each in sources if is_download and each not in named]
    if _mentions(output, _OWN_FAILURE):  # A script failed, so only a source of its own can be down.
        suspects = [
            each for each in suspects if each in named or (each.context and each.context.nested)
        ]
    if not suspects:
        return None
    is_file = tool_of(step).output_is_file
    diagnosis = diagnose(stall, PROBE_SECONDS, suspects, 0 if is_told or is_file else MEASURE_BYTES)
    # A tool that has statuses for a source out of reach has just said that it reached this one.
    if tool_of(step).network_statuses and diagnosis.failure in _OUT_OF_REACH:
        return None
    # A tool that gave up sooner than the probe was not waiting for a silent source.
    if diagnosis.failure and (diagnosis.failure != "silent" or outcome.elapsed >= PROBE_SECONDS):
        return Trouble(stall, diagnosis, status)
    if outdated := next((each for each in suspects if lacks_version(each, PROBE_SECONDS)), None):
        return Trouble(stall, Diagnosis(outdated, host_of(outdated.urls[0]), "outdated"), status)
    # A connection that broke only once shows in nothing but the tool's own words.
    is_broken = _mentions(output, _BROKEN) and not _mentions(output, _LACKING, _OWN_FAILURE)
    return Trouble(stall, diagnosis, status) if is_broken and not diagnosis.failure else None


def fault_of(outcome: Outcome, start: Invocation) -> Literal["mirror", "command"] | None:
    """Why a run on a mirror did not succeed. None if that cannot be told."""
    if outcome.stalled or was_stopped(outcome):
        return "mirror" if outcome.stalled else None
    output, step = _last_output(outcome), start.expanded
    if outcome.returncode < 0 or outcome.returncode in _NOT_RUN_OR_SIGNALLED:
        return "command"
    if _mentions(output, _OWN_FAILURE) or not has_run_nothing(context_of(start)):
        return "command"
    if not output:  # It was told to be silent, so one of its install scripts may have failed.
        return "mirror" if tool_of(step).output_is_file else None
    return "mirror" if _mentions(output, _BROKEN, _UNREACHABLE, _LACKING) else None


def was_stopped(outcome: Outcome) -> bool:
    """By the caller or the user. Some tools then exit with an ordinary status."""
    return outcome.timed_out or outcome.interrupted


def _lacks_project(context: Context) -> bool:
    """Whether the step fails for want of its project file, whatever the state of the network."""
    names = tool_of(context.step).needs(context.step).split()
    may_name_another = any(option.value for option in context.step.arguments.options)
    paths = [path for name in names for path in context.paths(name)]
    return bool(names) and not may_name_another and not any(path.exists() for path in paths)


def _is_mistyped(context: Context, status: int) -> bool:
    """Whether the step has an unknown option, or names an input file that is not there."""
    step, tool = context.step, tool_of(context.step)
    if tool.python and status == _PYTHON_USAGE_ERROR:
        return True
    options = step.arguments.options
    inputs = (each.value for each in options if each.value and each.name in _INPUT_OPTIONS)
    files = (name for name in inputs if re.fullmatch(r"[^:~$]+\.(txt|in|ya?ml|toml)", name))
    return any(not (context.cwd / name).exists() for name in files)


def _last_output(outcome: Outcome) -> str:
    return f"{outcome.stdout[-LAST_CHARACTERS:]}\n{outcome.stderr[-LAST_CHARACTERS:]}".strip()


def _mentions(output: str, *patterns: str) -> bool:
    return any(re.search(pattern, output) for pattern in patterns)
