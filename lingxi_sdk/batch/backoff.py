"""How long a batch waits after the service refuses a prompt."""

import math

from ..errors import AccountState, LingxiError
from ..i18n import say
from ..log import log

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60
PATIENCE_SECONDS = 3600
"""How long refusals may last before the batch gives up."""
FIRST_CONTACT_SECONDS = 16
"""The same, if the service has never answered. Then the settings are more likely to be wrong."""
# Waiting does not help with these. The user has to log in or top up.
NEED_THE_USER = (AccountState.session_dead, AccountState.quota)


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
