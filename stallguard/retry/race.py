"""Probe a source that is in trouble against its mirrors, and pick the next mirror to try."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from stallguard.mirrors import Mirror, Source, Switch, candidates, probe, shell_line, switch
from stallguard.mirrors.request import in_background
from stallguard.parsing.hosts import path_under
from stallguard.policy import LiveConfig
from stallguard.retry import memory, safety
from stallguard.retry.failure import Trouble
from stallguard.sampling.reading import HANDSHAKE
from stallguard.stall import Invocation

# A source that takes longer than this to answer a probe counts as dead.
SOURCE_SECONDS = 2.0
# If a download went silent in the middle, the source must send this many bytes of a large file too.
DEPTH = 512 << 10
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

    def __init__(
        self, start: Invocation, trouble: Trouble, settings: LiveConfig, seconds_left: float
    ) -> None:
        self.source = source = trouble.source
        self._step = start.step
        # The source's probe has the whole budget, so one that is only slow is found out in the end.
        self._source_seconds = max(min(settings.budget or 0, seconds_left), SOURCE_SECONDS)
        self.mirrors = [
            mirror
            for mirror in candidates(source, settings.config)
            if safety.may_serve(mirror, start.step, settings.config)
            and (found := switch(start.step, source, mirror))
            and shell_line(found, start.step, start.shell)
        ]
        self._fastest: Mirror | None = None
        self._depth = DEPTH if (trouble.stall.received or 0) > HANDSHAKE else 0
        self._is_slow = False
        self._tried: set[str] = set()

    def source_answers(self, seconds: float | None = None) -> bool:
        """Whether the source answers within `seconds` of the start of its probe, or at all."""
        asked, probing = self._source_probe
        wait(
            [probing],
            asked + (self._source_seconds if seconds is None else seconds) - time.monotonic(),
        )
        return probe.can_probe(self.source) and probing.done() and not probing.result()

    def is_about(self, source: Source, mirror: Mirror | None) -> bool:
        """Whether a retry's source is this race's, or the mirror that stands in for it."""
        if source.key == self.source.key or not source.urls:
            return True
        return mirror is not None and path_under(mirror.name, source.urls[0]) is not None

    def switch(self, mirror: Mirror) -> Switch:
        """Made anew for each attempt, since it depends on what the last run has left on disk."""
        return switch(self._step, self.source, mirror) or Switch(self._step.argv)

    def remember(self, mirror: Mirror) -> None:
        """That this mirror served. A source that was only slow is not remembered."""
        if not self._is_slow and not self.source_answers(0):
            memory.remember(self.source.urls[0], mirror.name)

    def has_mirror(self) -> bool:
        return next(self._usable(), None) is not None

    def take_mirror(self) -> Mirror | None:
        """The best mirror that has not been taken yet."""
        mirror = self._fastest or next((answer.mirror for answer in self._usable()), None)
        self._fastest = None
        if mirror:
            self._tried.add(mirror.listed)
        return mirror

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
                self._fastest, self._is_slow = answer.mirror, True
                return True
        return False

    @functools.cached_property
    def _source_probe(self) -> tuple[float, "Future[str | None]"]:
        return time.monotonic(), in_background(self._probe_source)

    def _probe_source(self) -> str | None:
        failure = probe.source_failure(self.source, self._source_seconds, self._depth)
        if not failure and self.mirrors:
            memory.forget(self.source.urls[0])  # Even if it answered too late for this command.
        return failure

    @functools.cached_property
    def _mirror_probes(self) -> tuple[float, dict["Future[probe.Answer]", Mirror]]:
        asking = self.source, probe.route_of(self.source), MIRROR_SECONDS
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
