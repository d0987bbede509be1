"""Several cookies as a pool: an account that failed rests while the next one serves."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ..errors import AccountState, LingxiError
from ..i18n import say
from .cookies import Cookie

T = TypeVar("T")

REST_SECONDS = {
    AccountState.rate_limit: 2,
    AccountState.quota: 600,
    AccountState.session_dead: 1800,
    AccountState.unavailable: 30,
    AccountState.transport: 30,
    AccountState.unknown: 30,
}
LONGEST_DOUBLING = 300
LONGEST_RETRY_AFTER = 3600
EVERY_MODEL = "*"

_lock = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass(frozen=True)
class AccountStatus:
    """An account by its place in the list, from 1. `state` is None unless it is resting."""

    number: int
    state: AccountState | None = None
    rests_for: float = 0
    model: str | None = None
    """The model that it rests for, or None for all."""


class _Rest(NamedTuple):
    until: float
    since: float
    kind: type[LingxiError]
    reason: str
    limited: int
    """Rate limits in a row."""


class Account:
    def __init__(self, number: int, cookie: Cookie) -> None:
        self.number = number
        self.cookie = cookie
        self._rests: dict[str, _Rest] = {}

    def failed(self, model: str, error: LingxiError, began: float) -> _Rest | None:
        """Start the rest that `error` calls for, if any. A running one is never shortened."""
        if error.state not in REST_SECONDS:
            return None
        scope = EVERY_MODEL if error.state is AccountState.session_dead else model
        with _lock:
            now, seconds = time.monotonic(), REST_SECONDS[error.state]
            last = self._rests.get(scope)
            limited = last.limited if last else 0
            if error.state is AccountState.rate_limit:
                # Calls that were under way together met the same limit, not a repeat of it.
                limited += not last or not limited or began >= last.since
                seconds = min(seconds * 2 ** min(limited - 1, 10), LONGEST_DOUBLING)
            until = now + max(seconds, min(error.retry_after or 0, LONGEST_RETRY_AFTER))
            rest = _Rest(until, now, type(error), str(error), limited)
            self._rests[scope] = last if last and last.until > until else rest
            return self._rests[scope]

    def succeeded(self, model: str, began: float) -> None:
        with _lock:
            for scope in (model, EVERY_MODEL):
                if scope in self._rests and self._rests[scope].since <= began:
                    del self._rests[scope]

    def rest(self, model: str) -> _Rest | None:
        rests = filter(None, map(self._rests.get, (model, EVERY_MODEL)))
        longest = max(rests, key=lambda rest: rest.until, default=None)
        return longest if longest and longest.until > time.monotonic() else None

    def status(self) -> AccountStatus:
        now = time.monotonic()
        running = [pair for pair in self._rests.copy().items() if pair[1].until > now]
        if not running:
            return AccountStatus(self.number)
        scope, rest = max(running, key=lambda pair: pair[1].until)
        model = scope if scope not in ("", EVERY_MODEL) else None
        return AccountStatus(self.number, rest.kind.state, rest.until - now, model)


class Pool:
    def __init__(self, cookies: list[Cookie]) -> None:
        self.accounts = [Account(number, cookie) for number, cookie in enumerate(cookies, 1)]

    def serve(self, model: str, attempt: Callable[[Account], T]) -> T:
        """Try each account that is not resting. `attempt` must spend nothing."""
        alone = len(self.accounts) == 1
        rests = {}
        for account in self.accounts:
            rest = None if alone else account.rest(model)
            if rest is None:
                began = time.monotonic()
                try:
                    return attempt(account)
                except LingxiError as error:
                    rest = account.failed(model, error, began)
                    if alone or rest is None:
                        raise
            rests[account.number] = rest
        raise _all_resting(rests)


def _all_resting(rests: dict[int, _Rest]) -> LingxiError:
    now = time.monotonic()
    waits = {number: max(0, math.ceil(rest.until - now)) for number, rest in rests.items()}
    first = min(waits, key=waits.__getitem__)
    listing = ", ".join(f"#{n} {rests[n].kind.state} {waits[n]} s" for n in rests)
    lead = say(f"Every account is resting ({listing}). ", f"所有账号都在冷却（{listing}）。")
    error = rests[first].kind(f"{lead}#{first}: {rests[first].reason}")
    error.retry_after = waits[first]
    return error
