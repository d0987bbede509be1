"""Probe a source that is in trouble against its mirrors, and pick the next mirror to try."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from stallguard.channels import tool_of
from stallguard.config import Config
from stallguard.mirrors import Mirror, Source, Switch, candidates, probe, safety, shell_line, switch
from stallguard.mirrors.catalogue import operator, original
from stallguard.mirrors.diagnosis import PROBE_SECONDS, Diagnosis
from stallguard.mirrors.request import in_background
from stallguard.parsing.hosts import path_under
from stallguard.retry import memory
from stallguard.stall import Invocation

# A link that works only at times usually answers one of this many probes.
SOURCE_PROBES = 8
# How long mirrors have to answer. One that has to ask its upstream first can take a while.
MIRROR_SECONDS = 5.0
# How long a better mirror is waited for: the one that served last time or is listed first, or one
# that has the sample when the others lack it.
GRACE = 0.3
# A crawl is left only for a mirror that is at least this many times as fast.
FASTER = 5
# A small file arrives in one burst, which says nothing of a rate. So it counts as taking this long.
SHORTEST_MEASUREMENT = 0.1


class Race:
    """Nothing is contacted until a method needs its answer. `start` is the step as it began."""

    def __init__(self, start: Invocation, diagnosis: Diagnosis, config: Config) -> None:
        self.diagnosis, self._step, self._config = diagnosis, start.step, config
        self.source = source = diagnosis.detour or diagnosis.source
        others = original(source) if diagnosis.failure in ("denied", "outdated") else []
        self.mirrors = [
            mirror
            for mirror in ([] if source.stored_login else candidates(source, self._config) + others)
            if (found := switch(start.step, source, mirror))
            and shell_line(found, start.step, start.shell)
        ]
        self._fastest: Mirror | None = None
        self._tried: set[str] = set()

    @property
    def source_works(self) -> bool:
        """Whether the diagnosis has found that the source, or its detour, answers."""
        return bool(self.diagnosis.detour_answers) or not self.diagnosis.failure

    def source_answers(self, seconds: float = PROBE_SECONDS, probes: int = 1) -> bool:
        """Whether it answers one of these probes now."""
        found = probe.probe_all([self.source] * probes, seconds)
        return any(each.urls and not each.failure for each in found)

    def is_about(self, source: Source, mirror: Mirror | None) -> bool:
        """Whether a retry's source is this race's, or the mirror that stands in for it."""
        if source.key == self.source.key or not source.urls:
            return True
        return mirror is not None and path_under(mirror.name, source.urls[0]) is not None

    def switch(self, mirror: Mirror | None) -> Switch:
        """Made anew for each attempt, since it depends on what the last run has left on disk."""
        return switch(self._step, self.source, mirror) or Switch(self._step.argv)

    def remember(self, mirror: Mirror) -> None:
        """That this mirror served. A source that was only slow is not remembered."""
        if self.diagnosis.is_down and not self.diagnosis.proxy:
            memory.remember(self.source.urls[0], mirror.name)

    def has_mirror(self) -> bool:
        first = next(self._usable(), None)
        return bool(first and (not self.needs_witness(first.mirror) or self.witness(first.mirror)))

    def take_mirror(self) -> Mirror | None:
        """The best mirror that has not been taken yet."""
        mirror = self._fastest or next((answer.mirror for answer in self._usable()), None)
        self._fastest = None
        if mirror:
            self._tried.add(mirror.listed)
        return mirror

    def needs_witness(self, mirror: Mirror) -> bool:
        """Whether a file from this mirror is kept only if a second one has the same bytes."""
        return tool_of(self._step).output_is_file and safety.is_public_proxy(mirror, self._config)

    def witness(self, mirror: Mirror) -> Mirror | None:
        """Another mirror that answers, on another domain."""
        others = (answer.mirror for answer in self._usable())
        return next((m for m in others if operator(m.name) != operator(mirror.name)), None)

    def finds_faster(self, rate: float, received: int) -> bool:
        """Whether a mirror would finish sooner than a download that crawls at `rate`."""
        # One at a time, so that mirrors do not share the line and understate each other.
        for answer in self._usable():
            if not (reply := probe.measure(answer, self.source)):
                continue
            speedup = reply.received / max(reply.seconds, SHORTEST_MEASUREMENT) / rate
            # The mirror starts from the first byte, while the source may be near its last.
            size = reply.length or 0
            is_nearly_done = received < size and size / speedup > size - received
            if speedup >= FASTER and not is_nearly_done:
                self._fastest = answer.mirror
                return self.has_mirror()
        return False

    @functools.cached_property
    def _mirror_probes(self) -> tuple[float, dict["Future[probe.Answer]", Mirror]]:
        asking = self.source, probe.network_of(self.source), MIRROR_SECONDS
        return time.monotonic(), {
            in_background(probe.ask_mirror, m, *asking): m for m in self.mirrors
        }

    def _usable(self) -> Iterator[probe.Answer]:
        """The mirrors that are worth a try, each as soon as it is known to be the next best."""
        asked, probes = self._mirror_probes
        if not (waiting := {f for f, mirror in probes.items() if mirror.listed not in self._tried}):
            return
        served = memory.dead_sources().get(memory.host(self.source.urls[0]))
        preferred = [f for f in waiting if memory.host(probes[f].name) == served]
        wait(preferred or [next(iter(probes))], asked + GRACE - time.monotonic())
        lacking: list[probe.Answer] = []
        while waiting:
            left = asked + MIRROR_SECONDS - time.monotonic()
            done, waiting = wait(waiting, min(left, GRACE) if lacking else left, FIRST_COMPLETED)
            answers = [f.result() for f in dict.fromkeys([*preferred, *probes]) if f in done]
            yield from (each for each in answers if each.result == "ok")
            if not self.source.exact:
                lacking += [each for each in answers if each.result == "missing"]
            if not done:
                yield from lacking
                lacking = []
                if left <= 0:
                    break
        yield from lacking
