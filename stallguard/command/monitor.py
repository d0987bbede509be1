"""Sample a command on the watchdog's schedule, and pass each snapshot to the decision."""

import math
import time
from collections import deque
from collections.abc import Callable

from stallguard import policy, sampling, watchdog
from stallguard.command.probes import Probes
from stallguard.detect.decision import Detector, Verdict
from stallguard.detect.process_roles import Kind
from stallguard.detect.scope import Scope
from stallguard.events import Progress
from stallguard.process.terminate import Plan
from stallguard.sampling.sampler import Sampler
from stallguard.sampling.snapshot import Limits, OnSnapshot, Snapshot, Watched

# Most downloads begin in a command's first seconds, so samples are closer together then.
STARTING, STARTING_SPEEDUP = 2.0, 3
# They are further apart while no download tool is running.
NO_TOOL_SLOWDOWN = 2
# However short the budget, it holds at least this many samples.
SAMPLES_PER_BUDGET = 4
# While nothing is being downloaded, sampling a large build may take this share of a core,
# as long as samples are no further apart than LONGEST_PAUSE seconds.
CPU_SHARE, LONGEST_PAUSE = 0.003, 2.0
# So that a sample that is timed for the end of a budget comes after it.
JUST_AFTER = 0.01


class Monitor:
    """Give `check` to the watchdog. It only watches: another thread acts on `verdicts`."""

    def __init__(
        self,
        sampler: Sampler,
        watched: Watched,
        settings: policy.LiveConfig,
        on_progress: Callable[[list[Progress]], None] = lambda _: None,
        on_snapshot: OnSnapshot | None = None,
    ) -> None:
        self._sampler, self._settings = sampler, settings
        self._on_progress, self._on_snapshot = on_progress, on_snapshot
        self.detector = Detector(watched, self._limits)
        self.verdicts: deque[Verdict] = deque()  # Notices and aborts that await action.
        self.waiting: list[Verdict] = []  # The other verdicts of the latest sample.
        self._probes = Probes()
        self.working_time = 0.0  # Seconds that the command has spent on other things.
        self._checked_at = 0.0

    def check(self, elapsed: float) -> float:
        """Returns the seconds until the next check."""
        self._settings.refresh()
        self.detector.set_limits(self._limits)
        if not (self._settings.budget and self.detector.is_downloading):
            self.working_time += elapsed - self._checked_at
        self._checked_at = elapsed
        if not self._settings.budget:
            self.waiting = []
            self._on_progress([])
            return watchdog.BEAT

        began, cpu = watchdog.now(), time.thread_time()
        snapshot = self._sampler.sample(elapsed)
        snapshot = snapshot._replace(dead_sources=self._probes.dead_sources())
        self._decide(snapshot, now=elapsed + watchdog.now() - began)
        return self._pause(elapsed, cost=time.thread_time() - cpu)

    def plan(self, verdict: Verdict | None) -> Plan | None:
        """How to end what the verdict names, or all. None if its download has ended meanwhile."""
        roles = self.detector.roles(self._sampler.sample(0, with_readings=False))
        if verdict and all(each.pid != verdict.download.head.pid for each in roles.members):
            return None
        scope = Scope(roles, verdict.scope.targets if verdict else None)
        return Plan(
            shells=scope.shells(),
            readers=scope.readers(),
            filters=scope.filters(),
            interrupted=scope.interrupted(),
            only=scope.targets,
        )

    def _decide(self, snapshot: Snapshot, now: float) -> None:
        verdicts = self.detector.decide(snapshot, now)
        self.verdicts.extend(each for each in verdicts if each.action != "wait")
        self.waiting = [each for each in verdicts if each.action == "wait"]
        self._probes.update(verdicts, self.detector.limits)
        active = [v for v in verdicts if v.is_active and v.download.kind is not Kind.PROGRAM]
        self._on_progress([_progress(each) for each in active])
        if self._on_snapshot:
            self._on_snapshot(self.detector.watched, self.detector.limits, snapshot)

    def _pause(self, elapsed: float, cost: float) -> float:
        pause = sampling.INTERVAL
        if elapsed < STARTING:
            pause /= STARTING_SPEEDUP
        elif not any(each.is_active for each in self.waiting):
            least = pause if self.waiting else NO_TOOL_SLOWDOWN * pause
            pause = max(least, min(cost / CPU_SHARE, LONGEST_PAUSE))
        deadline = self.detector.next_deadline + JUST_AFTER
        return min(pause, self.detector.limits.budget / SAMPLES_PER_BUDGET, deadline)

    @property
    def _limits(self) -> Limits:
        config, budget = self._settings.config, self._settings.budget
        return Limits(budget or math.inf, config.min_bytes_per_second, config.max_seconds)


def _progress(verdict: Verdict) -> Progress:
    download = verdict.download
    step = download.fetcher.step
    return Progress(
        pid=download.head.pid,
        program=step.tool,
        channel=step.channel or download.owner.step.channel,
        host=step.host or (download.typed and download.typed.host),
        received=verdict.received,
        quiet=verdict.quiet,
        limit=verdict.limit,
        abortable=verdict.is_abortable,
    )
