"""Turn a verdict into a `Stall`, and a stall into its hint and an event in the history."""

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import psutil

from stallguard import hints, locales
from stallguard.config import Config
from stallguard.detect.decision import Verdict
from stallguard.detect.member import Member
from stallguard.events import Action, Event, RetryAttempt
from stallguard.history import Call
from stallguard.mirrors import Source, locate
from stallguard.parsing.hosts import host_of
from stallguard.sampling.snapshot import Limits
from stallguard.stall import Inner, Invocation, Stall

Folder = str | os.PathLike[str] | None

# The most seconds that pass between a sample and the verdict on it.
SAMPLE_AGE = 1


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
        inner=Inner(fetcher.step, *surroundings(fetcher)) if is_inner else None,
        command=watched.command,
        shell=watched.dialect,
        cwd=own_cwd,
        env=own_env,
        started=time.time() - verdict.time - SAMPLE_AGE,
        in_script=verdict.scope.targets is not None,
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


def record_stall(
    call: Call,
    stall: Stall,
    config: Config,
    survivors: tuple[int, ...] = (),
    source: Source | None = None,
    attempts: tuple[RetryAttempt, ...] = (),
) -> Event:
    """The event's text is the hint. `survivors` are the processes that an abort could not end."""
    source = source or locate(stall)
    # An inner guard's stall knows only its own step of the line.
    stall = replace(stall, invocation=replace(stall.invocation, command=call.unmasked))

    def hint(lang: str) -> str:
        advice = hints.download(stall, source, config, lang)
        if not survivors:
            return advice
        pids = " ".join(map(str, survivors))
        return f"{advice}\n{locales.text('command.survivors', lang, pids=pids)}"

    action: Action = "failed" if stall.cause == "network" else "notice"
    fields = event_fields(stall, source)
    return call.record("aborted" if stall.aborted else action, hint, attempts=attempts, **fields)


def record_notice(call: Call, stall: Stall, config: Config) -> Event | None:
    """None for a crawl with no mirror to offer: nothing could be done about it."""
    if stall.cause == "crawl" and not hints.has_mirror(stall, config):
        return None
    return record_stall(call, stall, config)


def event_fields(stall: Stall, source: Source) -> dict[str, Any]:
    step = stall.invocation.expanded
    fetcher = (
        stall.invocation.inner.step
        if stall.invocation.inner and stall.invocation.inner.step.channel
        else step
    )
    return {
        "kind": "download",
        "budget": stall.seconds,
        "program": fetcher.tool,
        "channel": fetcher.channel,
        "host": next(map(host_of, source.urls), fetcher.host),
        "cause": stall.cause,
        "rate": stall.rate,
    }


def _words(member: Member) -> tuple[object, ...]:
    return member.step.channel, member.step.verb, member.step.arguments.operands
