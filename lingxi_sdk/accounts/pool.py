"""Several cookies as a pool: an account that failed cools down while the next one serves."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ..errors import AccountState, BadRequestError, LingxiError
from ..i18n import say
from ..log import log
from .cookies import Cookie

T = TypeVar("T")

COOLDOWN_SECONDS = {
    AccountState.rate_limit: 2,  # Doubles with each repeat.
    AccountState.quota: 600,
    AccountState.session_dead: 1800,
    AccountState.unavailable: 30,
    AccountState.transport: 30,
    AccountState.unknown: 30,
}
LONGEST_RATE_LIMIT_SECONDS = 300
LONGEST_RETRY_AFTER_SECONDS = 3600
EVERY_MODEL = "*"

_lock = threading.Lock()
if sys.platform != "win32":
    # Without this, a child that is forked while another thread holds the lock could never get it.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass(frozen=True)
class AccountStatus:
    """An account by its place in the list, from 1. `state` is None unless it is cooling down."""

    number: int
    state: AccountState | None = None
    rests_for: float = 0
    """The seconds of cooldown that are left."""
    model: str | None = None
    """The model that the cooldown applies to, or None for all."""


class Cooldown(NamedTuple):
    since: float
    until: float
    kind: type[LingxiError]
    reason: str
    backoff: float
    """The length of the latest rate limit's cooldown, or 0 if there was none."""


class Account:
    def __init__(self, cookie: Cookie) -> None:
        self.cookie = cookie
        self._cooldowns: dict[str, Cooldown] = {}

    def failed(self, model: str, error: LingxiError, began: float) -> Cooldown | None:
        """Start the cooldown that `error` calls for, if any. A running one is never shortened."""
        if error.state not in COOLDOWN_SECONDS:
            return None
        scope = EVERY_MODEL if error.state is AccountState.session_dead else model
        with _lock:
            now, last = time.monotonic(), self._cooldowns.get(scope)
            seconds: float = COOLDOWN_SECONDS[error.state]
            backoff = last.backoff if last else 0
            if error.state is AccountState.rate_limit:
                # A call that began before the last refusal met the same limit, not a new one.
                if last and began >= last.since:
                    backoff = min(2 * backoff, LONGEST_RATE_LIMIT_SECONDS)
                seconds = backoff = max(seconds, backoff)
            until = now + max(seconds, min(error.retry_after or 0, LONGEST_RETRY_AFTER_SECONDS))
            if not last or last.until <= until:
                self._cooldowns[scope] = Cooldown(now, until, type(error), str(error), backoff)
            return self._cooldowns[scope]

    def succeeded(self, model: str, began: float) -> None:
        """End the cooldowns from before this call began. It proves nothing about later ones."""
        with _lock:
            for scope in (model, EVERY_MODEL):
                if scope in self._cooldowns and self._cooldowns[scope].since <= began:
                    del self._cooldowns[scope]

    def cooldown(self, model: str) -> Cooldown | None:
        cooldowns = filter(None, map(self._cooldowns.get, (model, EVERY_MODEL)))
        longest = max(cooldowns, key=lambda cooldown: cooldown.until, default=None)
        return longest if longest and longest.until > time.monotonic() else None

    def status(self, number: int) -> AccountStatus:
        now = time.monotonic()
        running = [pair for pair in self._cooldowns.copy().items() if pair[1].until > now]
        if not running:
            return AccountStatus(number)
        scope, cooldown = max(running, key=lambda pair: pair[1].until)
        model = scope if scope not in ("", EVERY_MODEL) else None
        return AccountStatus(number, cooldown.kind.state, cooldown.until - now, model)


class Pool:
    def __init__(self, cookies: list[Cookie], reload: Callable[[], list[Cookie]] = list) -> None:
        """`reload` gives the cookies as they are now, or none to keep the current ones."""
        self._accounts = [Account(cookie) for cookie in cookies]
        self._reload = reload

    @property
    def accounts(self) -> list[Account]:
        with suppress(BadRequestError):  # A broken login file must not stop a working client.
            if cookies := self._reload():
                known = {account.cookie: account for account in self._accounts}
                self._accounts = [known.get(cookie) or Account(cookie) for cookie in cookies]
        return self._accounts

    def serve(self, model: str, attempt: Callable[[Account], T]) -> T:
        """Try each account that is not cooling down. `attempt` must spend nothing."""
        accounts, cooldowns = self.accounts, {}
        alone = len(accounts) == 1
        for number, account in enumerate(accounts, 1):
            cooldown = None if alone else account.cooldown(model)
            if cooldown is None:
                began = time.monotonic()
                try:
                    return attempt(account)
                except LingxiError as error:
                    log.debug("account #%d failed before sending: %s", number, error.state)
                    cooldown = account.failed(model, error, began)
                    if alone or cooldown is None:
                        raise
            cooldowns[number] = cooldown
        raise _all_cooling_down(cooldowns)


def _all_cooling_down(cooldowns: dict[int, Cooldown]) -> LingxiError:
    now = time.monotonic()
    waits = {n: max(0, math.ceil(cooldown.until - now)) for n, cooldown in cooldowns.items()}
    first = min(waits, key=waits.__getitem__)
    listing = ", ".join(f"#{n} {cooldowns[n].kind.state} {waits[n]} s" for n in cooldowns)
    lead = say(f"Every account is cooling down ({listing}). ", f"所有账号都在冷却（{listing}）。")
    error = cooldowns[first].kind(f"{lead}#{first}: {cooldowns[first].reason}")
    error.retry_after = waits[first]
    return error
