"""Find the download of a finished line, or of its script, that failed because of the network."""

import itertools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from stallguard.channels import Role, Step, identify, tool_of
from stallguard.command.report import record_stall
from stallguard.config import Config
from stallguard.history import Call
from stallguard.process.start import Folder
from stallguard.results import Outcome
from stallguard.retry.failure import network_failure
from stallguard.retry.mailbox import Note
from stallguard.retry.scripts import spelled_downloads
from stallguard.retry.steps import typed_step
from stallguard.stall import Invocation

# Each may cost a probe, and a loop can fail many times.
MAX_SUSPECTS = 3

# A redirection, or a pipe into anything but a `tail` of 10 lines or more.
_LOSES_OUTPUT = r">(?!&)|(?<!\|)\|(?!\|| *tail( -n ?| -)\d\d| *tail *($|[;&]))"


def with_hint(
    call: Call,
    config: Config,
    steps: list[Step],
    outcome: Outcome,
    cwd: Folder,
    env: Mapping[str, str],
    notes: Sequence[Note] = (),
) -> Outcome:
    """`notes` are those that the line's steps have left."""
    line, began = call.unmasked, time.time() - call.elapsed

    def suspects() -> Iterator[tuple[Invocation, int]]:
        for note in {tuple(each.argv): each for each in notes}.values():
            step = typed_step(steps, identify(note.argv, note.env)._replace(env={}))
            if step.role is not Role.OTHER:
                start = Invocation(step, line, cwd=note.cwd, env=note.env, started=began)
                yield start, note.status or outcome.returncode
        # A script's steps leave no note, so its status or its output has to point at one.
        folder, status = Path(cwd or ".").absolute(), outcome.returncode
        for step in spelled_downloads(steps, folder) if status else ():
            is_named = step.host and step.host in outcome.stderr
            if is_named or status in tool_of(step).network_statuses:
                start = Invocation(step, line, cwd=folder, env=env, started=began, in_script=True)
                yield start, status

    for start, status in itertools.islice(suspects(), MAX_SUSPECTS):
        is_all_output = not start.in_script and not re.search(_LOSES_OUTPUT, str(line))
        failed = outcome._replace(returncode=status)
        if trouble := network_failure(start, failed, is_all_output=is_all_output):
            event = record_stall(call, trouble.stall, config, source=trouble.source)
            return outcome._replace(hint=event.text)
    return outcome
