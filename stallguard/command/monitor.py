"""Sample a command on the watchdog's schedule, and pass each snapshot to the decision."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from stallguard import policy, sampling, watchdog
from stallguard.detect.decision import Detector, Verdict
from stallguard.detect.process_roles import Kind
from stallguard.events import Progress
from stallguard.sampling.sampler import Sampler
from stallguard.sampling.snapshot import Limits, OnSnapshot, Snapshot, Watched

# Most downloads begin in a command's first seconds, so samples are closer together then.
STARTING, STARTING_SPEEDUP = 2.0, 3
# They are further apart while no download tool is running.
NO_TOOL_SLOWDOWN = 2
# However short the budget, it holds at least this many samples.
SAMPLES_PER_BUDGET = 4
# The watchdog waits this many seconds for a sample. Then it goes on, and collects it later.
SLOW_SAMPLE = 0.1
# While nothing is being downloaded, sampling a large build may take this share of a core,
# as long as samples are no further apart than LONGEST_PAUSE seconds.
CPU_SHARE, LONGEST_PAUSE = 0.005, 3.0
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
        self.working_time = 0.0  # Seconds that the command has spent on other things.
        self._checked_at = 0.0
        self._sample: _Sample | None = None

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

        began = time.monotonic()
        sample = self._sample or _Sample(lambda: self._sampler.sample(elapsed))
        is_new, self._sample = self._sample is None, None
        if not (snapshot := sample.result(SLOW_SAMPLE if is_new else 0)):
            self._sample = sample
            return SLOW_SAMPLE
        self._decide(snapshot, now=elapsed + time.monotonic() - began)
        return self._pause(elapsed, sample.cpu_seconds)

    def _decide(self, snapshot: Snapshot, now: float) -> None:
        verdicts = self.detector.decide(snapshot, now)
        self.verdicts.extend(each for each in verdicts if each.action != "wait")
        self.waiting = [each for each in verdicts if each.action == "wait"]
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
        deadline = self.detector.next_deadline or math.inf
        return min(pause, self.detector.limits.budget / SAMPLES_PER_BUDGET, deadline + JUST_AFTER)

    @property
    def _limits(self) -> Limits:
        config, budget = self._settings.config, self._settings.budget
        return Limits(budget or math.inf, config.min_bytes_per_second, config.max_seconds)


class _Sample:
    """One sample, on a thread of its own: a system call that hangs must not stop every timer."""

    def __init__(self, take: Callable[[], Snapshot]) -> None:
        self.cpu_seconds = 0.0
        self._take = take
        self._results: queue.SimpleQueue[Snapshot | BaseException] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def result(self, seconds: float) -> Snapshot | None:
        """Start it if need be, and wait for it. None if it needs more time."""
        if not self._thread:
            self._thread = threading.Thread(target=self._run, name="stallguard-sample", daemon=True)
            self._thread.start()
        try:
            result = self._results.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(result, BaseException):
            raise result
        return result

    def _run(self) -> None:
        try:
            snapshot = self._take()
            self.cpu_seconds = time.thread_time()
            self._results.put(snapshot)
        except BaseException as error:
            self._results.put(error)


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
