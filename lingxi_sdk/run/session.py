"""What a client's calls share: where the service is, the accounts, and the models seen."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ..accounts.pool import Account, Pool
from ..errors import LingxiError
from ..protocol.models import KNOWN_MODELS, check_model
from ..transport.connections import Line, Stopped
from ..transport.rest import Api, Tap
from ..transport.websocket import Channel

T = TypeVar("T")

REQUEST_SECONDS = 30


class Session(NamedTuple):
    """An open socket on which nothing has been sent."""

    id: str
    account: Account
    channel: Channel
    began: float


@dataclass
class Service:
    base_url: str
    pool: Pool
    idle_timeout: float
    tap: Tap | None
    offered: set[str] = field(default_factory=lambda: set(KNOWN_MODELS))

    @property
    def request_timeout(self) -> float:
        return min(REQUEST_SECONDS, self.idle_timeout)

    def redact(self, text: str) -> str:
        for account in self.pool.accounts:
            text = account.cookie.redact(text)
        return text

    def api(self, line: Line, account: Account) -> Api:
        return Api(line, self.base_url, account.cookie, self.tap)

    def query(self, ask: Callable[[Api], T]) -> T:
        """A call that spends nothing, on the calling thread."""
        with Line(self.request_timeout) as line:
            return self.pool.serve("", lambda account: ask(self.api(line, account)))

    def open_session(self, line: Line, model: str) -> Session:
        def attempt(account: Account) -> Session:
            api, began = self.api(line, account), time.monotonic()
            try:
                if model not in self.offered:
                    keys = [offered.key for offered in api.models()]
                    check_model(model, keys)
                    self.offered.update(keys)
                session_id = api.create_session()
                channel = Channel(api, session_id)
                channel.open()
            except LingxiError:
                if line.aborted:
                    raise Stopped from None  # The caller's doing, not the account's.
                raise
            return Session(session_id, account, channel, began)

        return self.pool.serve(model, attempt)
