"""Decide, while a download is silent or crawling, to leave it before its budget is spent."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future

from stallguard.mirrors.request import in_background
from stallguard.retry.race import Race
from stallguard.stall import Stall

# After this much silence the source is probed.
SILENT_SECONDS = 0.5
# After this much silence, by phase, a connection counts as dead although its host answers. An
# attempt to connect has been repeated twice in 4 s. A busy git server sends a sign of life every 5.
DEAD_CONNECTION = {"connecting": 4.0, "transfer": 6.0}
# A retry that is silent for this long gives way to another mirror, even if its host answers probes.
RETRY_SILENT_SECONDS = 5.0
# The pause before the next comparison, by cause. Measuring a mirror costs bandwidth.
PAUSE = {"silent": 5.0, "crawl": 30.0}


class EarlyExit:
    """The `ends_early` of one run. It is asked at each check, so it probes on a thread."""

    def __init__(self, race_for: Callable[[Stall], Race | None], retrying: Race | None) -> None:
        """`retrying` is the race that led to this run, if the run is itself a retry."""
        self._race_for, self._retrying = race_for, retrying
        self._comparison: Future[tuple[Race | None, float]] | None = None
        self._began, self._cause = -math.inf, ""  # Of the latest comparison.
        self.won: Race | None = None  # The race for which the run was ended.

    def __call__(self, stall: Stall) -> bool:
        now = time.monotonic()
        if self._comparison and not self._comparison.done():
            return False
        # If bytes have arrived since the probes began, they are about a silence that has ended.
        is_unbroken = stall.cause == "crawl" or stall.quiet >= now - self._began
        pause = PAUSE[stall.cause]
        if self._comparison and stall.cause == self._cause:
            race, patience = self._comparison.result()
            if race and is_unbroken and stall.quiet >= patience:
                self.won = race
                return True
            if race and patience < math.inf:
                pause = math.inf if is_unbroken else 0
        is_suspect = stall.cause == "crawl" or stall.quiet >= SILENT_SECONDS
        if is_suspect and (stall.cause != self._cause or now - self._began >= pause):
            self._began, self._cause = now, stall.cause
            self._comparison = in_background(self._compare, stall)
        return False

    def _compare(self, stall: Stall) -> tuple[Race | None, float]:
        """The download's race, and the seconds of silence after which that should take over."""
        if not (race := self._race_for(stall)):
            return None, math.inf
        if stall.cause == "crawl":
            is_better = race.finds_faster(max(stall.rate or 0, 1), stall.received or 0)
            return race, 0 if is_better else math.inf
        if race is self._retrying:
            if race.has_mirror():
                return race, RETRY_SILENT_SECONDS
        elif race.diagnosis.is_down and (race.diagnosis.detour_answers or race.has_mirror()):
            return race, 0
        patience = DEAD_CONNECTION.get(stall.phase or "", math.inf)
        return race, patience if patience < math.inf and race.source_answers() else math.inf
