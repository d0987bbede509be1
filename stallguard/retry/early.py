"""Decide, while a download is silent or crawling, to leave it before its budget is spent."""

import time
from collections.abc import Callable
from concurrent.futures import Future

from stallguard.mirrors.request import in_background
from stallguard.retry import memory
from stallguard.retry.race import SOURCE_SECONDS, Race
from stallguard.stall import Stall

# After this much silence the source is probed.
SILENT_SECONDS = 1.0
# A source that was dead a moment ago has only this long to answer.
DEAD_SOURCE_SECONDS = 0.3
# A source that answers within this time is healthy, and no mirror hears of the download.
HEAD_START = 0.5
# A retry that is silent for this long gives way to another mirror, even if its host answers probes.
RETRY_SILENT_SECONDS = 5.0
# By now, an attempt to connect has been repeated twice in vain.
CONNECT_SECONDS = 4.0
# The pause before the next comparison, by cause. Measuring a mirror costs bandwidth.
PAUSE = {"silent": 5.0, "crawl": 30.0}


def only_mirror_answers(race: Race) -> bool:
    if not race.mirrors:
        return False
    was_dead = memory.host(race.source.urls[0]) in memory.dead_sources()
    if race.source_answers(0 if was_dead else HEAD_START):
        return False
    began = time.monotonic()
    if not race.has_mirror():
        return False
    # On a busy machine every probe is slow, so the source gets twice as long as the mirror took.
    patience = max(DEAD_SOURCE_SECONDS, 2 * (time.monotonic() - began))
    return not race.source_answers(min(patience, SOURCE_SECONDS) if was_dead else SOURCE_SECONDS)


class EarlyExit:
    """The `ends_early` of one run. It is asked at each check, so it probes on a thread."""

    def __init__(self, race_for: Callable[[Stall], Race | None], retrying: Race | None) -> None:
        """`retrying` is the race that led to this run, if the run is itself a retry."""
        self._race_for, self._retrying = race_for, retrying
        self._verdict: Future[Race | None] | None = None
        self._began, self._cause = 0.0, ""  # Of the comparison that is under way.
        self._next: dict[str, float] = {}
        self.won: Race | None = None  # The race for which the run was ended.

    def __call__(self, stall: Stall) -> bool:
        now = time.monotonic()
        if self._verdict and self._verdict.done():
            race, self._verdict = self._verdict.result(), None
            # If bytes arrived during the probes, their result is about a silence that has ended.
            is_unbroken = stall.cause == "crawl" or stall.quiet >= now - self._began
            if race and stall.cause == self._cause and is_unbroken:
                self.won = race
                return True
            self._next[self._cause] = now if race else now + PAUSE[self._cause]
        is_suspect = stall.cause == "crawl" or stall.quiet >= SILENT_SECONDS
        if is_suspect and not self._verdict and now >= self._next.get(stall.cause, 0):
            self._began, self._cause = now, stall.cause
            self._verdict = in_background(self._compare, stall)
        return False

    def _compare(self, stall: Stall) -> Race | None:
        if not (race := self._race_for(stall)):
            return None
        if stall.cause == "crawl":
            is_better = race.finds_faster(max(stall.rate or 0, 1), stall.received or 0)
        elif race is self._retrying:
            is_better = stall.quiet >= RETRY_SILENT_SECONDS and race.has_mirror()
        else:
            # The source may answer while the host that it has sent the download to does not.
            is_unanswered = stall.phase == "connecting" and stall.quiet >= CONNECT_SECONDS
            is_better = race.has_mirror() if is_unanswered else only_mirror_answers(race)
        return race if is_better else None
