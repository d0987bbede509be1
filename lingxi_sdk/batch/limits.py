"""When a batch may start another prompt: its credit budget, and its waits after refusals."""

import math

from ..errors import AccountState, BadRequestError, LingxiError
from ..i18n import say
from ..log import log

ASSUMED_CREDITS = 1
"""What a run is taken to cost until the service has reported a cost."""
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60
PATIENCE_SECONDS = 3600
"""How long refusals may last before the batch gives up."""
FIRST_CONTACT_SECONDS = 16
"""The same, if the service has never answered. Then the settings are more likely to be wrong."""
# Waiting does not help with these. The user has to log in or top up.
NEED_THE_USER = (AccountState.session_dead, AccountState.quota)


class Budget:
    """Starts a prompt only if it and those in flight are expected to fit in `max_credits`."""

    def __init__(self, max_credits: float | None) -> None:
        self._limit = math.inf if max_credits is None else max_credits
        self._reported: float = 0
        self._priced_runs = self._unpriced_runs = 0

    @property
    def spent(self) -> float:
        """A run with no reported cost, such as a cut one, counts as an average run."""
        return self._reported + self._unpriced_runs * self._average

    def charge(self, credits: float | None) -> None:
        if credits is None:
            self._unpriced_runs += 1
        else:
            self._priced_runs += 1
            self._reported += credits

    def allows_another(self, running: int) -> bool:
        if self._limit == math.inf:
            return True
        if not self._priced_runs and not self._unpriced_runs:
            return not running and self._limit > 0  # The first run goes alone, to show the price.
        expected = self.spent + (running + 1) * self._average
        return expected <= self._limit or math.isclose(expected, self._limit)

    def error(self) -> LingxiError:
        spent, limit = f"{self.spent:g}", f"{self._limit:g}"
        return BadRequestError(
            say(
                f"It has spent {spent} credits, and max_credits is {limit}.",
                f"已消耗 {spent} 智点，max_credits 为 {limit}。",
            )
        )

    @property
    def _average(self) -> float:
        return self._reported / self._priced_runs if self._priced_runs else ASSUMED_CREDITS


class Backoff:
    """One wait for all workers, after the service refuses a prompt before it is sent."""

    def __init__(self) -> None:
        self.resume_at = -math.inf
        self._wait: float = 0
        self._waited: float = 0
        self._has_answered = False

    def accepted(self) -> None:
        self._wait = self._waited = 0
        self._has_answered = True

    def refused(self, error: LingxiError, started_at: float, now: float) -> bool:
        """Plan the wait. False if the batch should give up instead."""
        if error.state in NEED_THE_USER:
            return False
        self._has_answered |= error.state is AccountState.rate_limit
        # Prompts that started before the last wait ended met the same refusal, not a new one.
        if started_at >= self.resume_at:
            if not self._wait:
                log.warning(
                    say("The batch waits and tries again: %s", "批处理将等待后重试：%s"), error
                )
            self._wait = min(max(2 * self._wait, FIRST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
            self.resume_at = now + self._wait
            self._waited += max(self._wait, error.retry_after or 0)
        self.resume_at = max(self.resume_at, now + (error.retry_after or 0))
        asked_to_wait = self._has_answered or error.retry_after is not None
        return self._waited <= (PATIENCE_SECONDS if asked_to_wait else FIRST_CONTACT_SECONDS)
