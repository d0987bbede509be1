"""How a batch slows down when the service refuses its prompts."""

import math

from ..errors import AccountState, LingxiError
from ..i18n import say
from ..log import log

FIRST_WAIT_SECONDS = 0.5
FIRST_PAID_WAIT_SECONDS = 5
"""The same after a refusal inside a run. Trying again too early costs another prompt."""
LONGEST_WAIT_SECONDS = 60
PATIENCE_SECONDS = 3600
"""How long refusals may last before the batch gives up."""
FIRST_CONTACT_SECONDS = 16
"""The same, if the service has never answered. Then the settings are more likely to be wrong."""
ANSWERS_FOR_ANOTHER_WORKER = 20
# Waiting does not help with these. The user has to log in or top up.
NEED_THE_USER = (AccountState.session_dead, AccountState.quota)


class Backoff:
    """One wait for all workers.

    A refusal inside a run also fails that prompt. So after one, a single prompt tests the service,
    then half of the workers go on, and the others return one by one.
    """

    def __init__(self, workers: int) -> None:
        self.resume_at = -math.inf
        self._all_workers = workers
        self._workers: float = workers
        self._is_testing = False
        self._wait: float = 0
        self._waited: float = 0
        self._has_answered = False

    @property
    def workers(self) -> int:
        """How many prompts may run at once now."""
        return 1 if self._is_testing else int(self._workers)

    def accepted(self, started_at: float) -> None:
        self._has_answered = True
        self._workers = min(self._workers + 1 / ANSWERS_FOR_ANOTHER_WORKER, self._all_workers)
        if started_at >= self.resume_at:  # An earlier start says nothing about the refusal.
            self._wait = self._waited = 0
            self._is_testing = False

    def refused(self, error: LingxiError, started_at: float, now: float) -> bool:
        """Plan the wait. False if the batch should give up instead."""
        if error.state in NEED_THE_USER:
            return False
        self._has_answered |= error.state is AccountState.rate_limit
        if error.partial and not self._is_testing:
            self._is_testing, self._workers = True, max(1, self._workers / 2)
        # Prompts that started before the last wait ended met the same refusal, not a new one.
        if started_at >= self.resume_at:
            if not self._wait:
                log.warning(
                    say("The batch waits, then goes on: %s", "批处理将等待后继续：%s"), error
                )
            shortest = FIRST_PAID_WAIT_SECONDS if error.partial else FIRST_WAIT_SECONDS
            self._wait = min(max(2 * self._wait, shortest), LONGEST_WAIT_SECONDS)
            self.resume_at = now + self._wait
            self._waited += max(self._wait, error.retry_after or 0)
        self.resume_at = max(self.resume_at, now + (error.retry_after or 0))
        asked_to_wait = self._has_answered or error.retry_after is not None
        return self._waited <= (PATIENCE_SECONDS if asked_to_wait else FIRST_CONTACT_SECONDS)
