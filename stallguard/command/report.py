"""Turn a verdict into a `Stall`, and a stall into its hint and an event in the history."""

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import psutil

from stallguard import hints, locales
from stallguard.channels import identify
from stallguard.config import Config
from stallguard.detect.decision import Verdict
from stallguard.detect.member import Member
from stallguard.events import Action, Event, RetryAttempt
from stallguard.history import Call
from stallguard.mirrors import candidates
from stallguard.mirrors.diagnosis import Diagnosis, diagnose
from stallguard.parsing.nested import script_in
from stallguard.parsing.wrappers import name_of
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.sampling.snapshot import Limits
from stallguard.stall import Invocation, Relative, Stall

# The most seconds that pass between a sample and the verdict on it.
SAMPLE_AGE = 1
# A tool that only sleeps is aborted on the word of a probe, so that is given plenty of seconds.
PATIENT_PROBE = 4.0


def stall_of(verdict: Verdict, limits: Limits, cwd: Folder, env: Mapping[str, str]) -> Stall:
    """Call it while the process lives. `cwd` and `env` stand in if its own cannot be read."""

    def surroundings(member: Member) -> tuple[Folder, Mapping[str, str]]:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(member.pid)
            return process.cwd(), process.environ() or env
        return cwd, env

    download, watched = verdict.download, verdict.scope.roles.watched
    owner, fetcher = download.owner, download.fetcher
    # A wrapper such as sudo, or a launcher, has the same words as the tool that it starts.
    is_inner = download is not owner or _words(fetcher) != _words(owner.head)
    own_cwd, own_env = surroundings(owner.head if is_inner else fetcher)
    invocation = Invocation(
        step=owner.typed or owner.step,
        live=owner.step,
        inner=Relative(fetcher.step, *surroundings(fetcher)) if is_inner else None,
        command=watched.command,
        shell=watched.dialect,
        cwd=own_cwd,
        env=own_env,
        started=time.time() - verdict.time - SAMPLE_AGE,
        in_script=verdict.scope.targets is not None,
        parents=parents_of(owner.head.pid),
    )
    return Stall(
        invocation,
        peers=verdict.peers,
        cause=verdict.cause,
        phase=verdict.phase,
        seconds=limits.cap if limits.cap and verdict.cause == "cap" else limits.budget,
        elapsed=verdict.elapsed,
        quiet=verdict.quiet,
        received=verdict.received,
        rate=verdict.rate,
        aborted=verdict.action != "notice",
    )


def parents_of(pid: int) -> tuple[Relative, ...]:
    """The processes above one, without shims. They end at the guard that supervises it."""
    found = []
    with contextlib.suppress(psutil.Error, OSError):
        for parent in psutil.Process(pid).parents():
            argv = parent.cmdline()
            if ("stallguard", "shell") in itertools.pairwise(map(name_of, argv)):
                # In `shell -- bash -c LINE`, the line outlasts a bash that has used exec.
                given = identify(argv[argv.index("--") + 1 :] if "--" in argv else ())
                if script_in(given, None):
                    found.append(Relative(given, parent.cwd(), parent.environ()))
                return tuple(found)
            if parent.pid == os.getpid() and not launch.in_shim():
                return tuple(found)
            if argv and not launch.shim_call(argv):
                shares_group = sys.platform != "win32" and os.getpgid(parent.pid) == os.getpgid(pid)
                found.append(Relative(identify(argv), parent.cwd(), parent.environ(), shares_group))
    return tuple(replace(each, in_command=False) for each in found)


def is_source_dead(stall: Stall) -> bool:
    """Whether the download's proxy or host fails a probe. One that answers 429 or 503 does not."""
    diagnosis = diagnose(stall, PATIENT_PROBE)
    return diagnosis.is_down and diagnosis.failure != "error"


def record_stall(
    call: Call,
    stall: Stall,
    config: Config,
    survivors: tuple[int, ...] = (),
    diagnosis: Diagnosis | None = None,
    attempts: tuple[RetryAttempt, ...] = (),
    is_retried: bool = False,
) -> Event:
    """The event's text is the hint. `survivors` are the processes that an abort could not end."""
    diagnosis, invocation = diagnosis or diagnose(stall), stall.invocation
    parents = invocation.parents or (parents_of(os.getpid()) if launch.in_shim() else ())
    # A shim that `run` has lent knows only its own step of the line.
    stall = replace(stall, invocation=replace(invocation, command=call.unmasked, parents=parents))

    def hint(lang: str) -> str:
        advice = hints.download(stall, diagnosis, config, lang, is_retried)
        if not survivors:
            return advice
        pids = " ".join(map(str, survivors))
        return f"{advice}\n{locales.text('command.survivors', lang, pids=pids)}"

    action: Action = "failed" if stall.cause == "network" else "notice"
    fields = event_fields(stall, diagnosis)
    return call.record("aborted" if stall.aborted else action, hint, attempts=attempts, **fields)


def record_notice(call: Call, stall: Stall, config: Config) -> Event | None:
    """None for a crawl with no mirror to offer: nothing could be done about it."""
    if stall.cause == "crawl" and not candidates(diagnose(stall).source, config):
        return None
    return record_stall(call, stall, config)


def event_fields(stall: Stall, diagnosis: Diagnosis) -> dict[str, Any]:
    inner = stall.invocation.inner
    fetcher = inner.step if inner and inner.step.channel else stall.invocation.expanded
    return {
        "kind": "download",
        "budget": stall.seconds,
        "program": fetcher.tool,
        "channel": fetcher.channel,
        "host": diagnosis.host or fetcher.host,
        "cause": stall.cause,
        "rate": stall.rate,
    }


def _words(member: Member) -> tuple[object, ...]:
    return member.step.channel, member.step.verb, member.step.arguments.operands
