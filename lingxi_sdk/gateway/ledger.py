"""The record of recent prompts and their cost. It decides whether a request may send a new one.

Two requests are equal if they ask the model the same thing. A request is a retry if it equals one
whose client got no answer, or if it equals any and its headers say that it is a retry. Other equal
requests are meant: people do ask for several answers to one prompt.
"""

import math
import threading
from collections.abc import Hashable
from http import HTTPStatus

from cachetools import TLRUCache

from .. import Budget
from .errors import (
    ApiError,
    failed_after_sending,
    over_budget,
    repeated_request,
    too_many_streams,
)
from .paid_run import Caller, PaidRun
from .run_reader import STEP_SECONDS

WINDOW_SECONDS = 120
"""How long a prompt is remembered after its run. Clients' automatic retries come sooner."""


class Ledger:
    def __init__(self, max_streams: int, max_credits: float | None) -> None:
        self._max_streams = max_streams
        self._max_credits = math.inf if max_credits is None else max_credits
        self._budget = Budget(max_credits)
        self._running: dict[PaidRun, Hashable] = {}
        self._ended: TLRUCache[Hashable, list[PaidRun]] = TLRUCache(
            math.inf, lambda key, runs, now: now + WINDOW_SECONDS
        )
        self._waiting = 0
        self._changed = threading.Condition()

    def admit(self, key: Hashable, caller: Caller, new: PaidRun) -> PaidRun:
        """The earlier run that `caller` retries, or else `new`. Raises ApiError if neither may be.

        While the runs in flight might use up the budget, it waits for them.
        """
        with self._changed:
            while not (run := self._retried_run(key, caller)):
                self._check_limits(caller)
                if not self._running or self._budget.allows_another(len(self._running)):
                    run, self._running[new] = new, key
                    break
                self._waiting += 1
                self._changed.wait(STEP_SECONDS)
                self._waiting -= 1
            run.callers.append(caller)
            return run

    def finish(self, run: PaidRun, was_sent: bool, credits: float | None) -> None:
        """A prompt that was never sent is free to repeat."""
        with self._changed:
            key = self._running.pop(run)
            if was_sent:
                self._budget.charge(credits)
                undelivered = [one for one in self._ended.get(key, []) if not one.is_delivered]
                self._ended[key] = [*undelivered, run]
            self._changed.notify_all()

    def _retried_run(self, key: Hashable, caller: Caller) -> PaidRun | None:
        ended = self._ended.get(key, [])
        runs = [*ended, *(run for run, its_key in self._running.items() if its_key == key)]
        for run in runs:
            if run in ended and isinstance(failure := run.outcome, ApiError):
                if not _is_deliberate(failure, caller):
                    raise repeated_request(failure)
                ended.remove(run)
            elif run.is_abandoned and not run.is_delivered:
                return run
        return runs[-1] if runs and caller.says_retry else None

    def _check_limits(self, caller: Caller) -> None:
        if caller.has_left:
            raise failed_after_sending()
        budget = self._budget
        cannot_count = budget.price is None and not budget.allows_another(running=0)
        if budget.spent >= self._max_credits or cannot_count:
            raise over_budget(budget.error())
        if len(self._running) + self._waiting >= self._max_streams:
            attended = sum(not run.is_abandoned for run in self._running)
            if attended + self._waiting >= self._max_streams:
                raise too_many_streams(self._max_streams)


def _is_deliberate(failure: ApiError, caller: Caller) -> bool:
    """No client retries the status 422 by itself. But in a stream, an error has no status."""
    got_422 = failure.status == HTTPStatus.UNPROCESSABLE_ENTITY and not caller.wants_stream
    return got_422 and not caller.says_retry
