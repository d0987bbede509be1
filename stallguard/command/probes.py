"""Probe the sources of downloads that may be stalled, or may just be asleep between attempts."""

import os
from concurrent.futures import Future
from typing import NamedTuple

from stallguard.command.report import is_source_dead, stall_of
from stallguard.detect.decision import Verdict
from stallguard.mirrors.request import in_background
from stallguard.sampling.snapshot import Limits

# A source that has answered is probed again after this many seconds.
REPEAT = 10


class _Probe(NamedTuple):
    began: float
    is_dead: Future[bool]


class Probes:
    """Each runs on a thread of its own, since the watchdog's thread must not wait."""

    def __init__(self) -> None:
        self._by_pid: dict[int, _Probe] = {}

    def dead_sources(self) -> tuple[int, ...]:
        done = ((pid, each.is_dead) for pid, each in self._by_pid.items() if each.is_dead.done())
        return tuple(pid for pid, is_dead in done if not is_dead.exception() and is_dead.result())

    def update(self, verdicts: list[Verdict], limits: Limits) -> None:
        """A result is dropped as soon as its download makes progress."""
        earlier, self._by_pid = self._by_pid, {}
        for verdict in (each for each in verdicts if each.needs_probe):
            probe = earlier.get(pid := verdict.download.head.pid)
            if not probe or (probe.is_dead.done() and verdict.time - probe.began >= REPEAT):
                stall = stall_of(verdict, limits, None, os.environ)
                probe = _Probe(verdict.time, in_background(is_source_dead, stall))
            self._by_pid[pid] = probe
