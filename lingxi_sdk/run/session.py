"""Opening sessions, and what all calls of one client share: the address, accounts and models."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..accounts.pool import Account, Pool
from ..errors import LingxiError, PromptTooLongError, UnavailableError, UnknownError
from ..i18n import say
from ..log import log
from ..protocol.models import KNOWN_MODELS, check_model
from ..transport.failures import Aborted
from ..transport.rest import RestApi, Tap

if TYPE_CHECKING:
    from ..transport.connections import Connections
    from ..transport.websocket import SessionSocket

T = TypeVar("T")

REQUEST_SECONDS = 30
TOKENS_THAT_ALWAYS_FIT = 4000
"""A prompt up to this size is sent without a request for the model's limit."""


class Session(NamedTuple):
    """An open socket on which nothing has been sent."""

    id: str
    account: Account
    socket: SessionSocket
    began: float


class Connector:
    def __init__(self, base_url: str, pool: Pool, idle_timeout: float, tap: Tap | None) -> None:
        self.base_url = base_url
        self.pool = pool
        self.idle_timeout = idle_timeout
        self.tap = tap
        self._token_limits: dict[str, int | None] = {}
        """For each model in the live list. Empty until a prompt needs the list."""

    def new_connections(self) -> Connections:
        from ..transport.connections import Connections  # Slow to import.

        return Connections(min(REQUEST_SECONDS, self.idle_timeout))

    def api(self, connections: Connections, account: Account) -> RestApi:
        return RestApi(connections, self.base_url, account.cookie, self.tap)

    def query(self, call: Callable[[RestApi], T]) -> T:
        """Make a call that spends nothing, on the calling thread."""
        with self.new_connections() as connections:
            return self.pool.serve("", lambda account: call(self.api(connections, account)))

    def token_limit(self, model: str) -> int | None:
        """None if it is not known. Whatever is wrong with the service, the run will report it."""
        if not self._token_limits:
            with suppress(LingxiError):
                self.query(self._load_models)
        return self._token_limits.get(model)

    def open_session(
        self, connections: Connections, model: str, tokens: int = 0, size_advice: str = ""
    ) -> Session:
        """Check that `model` exists and takes `tokens`, then open a session with any account."""
        from ..transport.websocket import SessionSocket  # Slow to import.

        def attempt(account: Account) -> Session:
            api, began = self.api(connections, account), time.monotonic()
            try:
                self._check_model(api, model)
                self._check_size(api, model, tokens, size_advice)
                session_id = api.create_session()
                socket = SessionSocket(api, session_id)
                socket.open()
            except LingxiError:
                if connections.aborted:
                    raise Aborted from None  # The caller closed the run. The account is fine.
                raise
            log.debug("session %s: open after %.3f s", session_id, time.monotonic() - began)
            return Session(session_id, account, socket, began)

        return self.pool.serve(model, attempt)

    def _check_model(self, api: RestApi, model: str) -> None:
        if model not in KNOWN_MODELS and model not in self._token_limits:
            self._load_models(api)
            check_model(model, self._token_limits)

    def _check_size(self, api: RestApi, model: str, tokens: int, advice: str) -> None:
        """Refuse a prompt that the service would charge for, and might cut without saying so."""
        if tokens <= TOKENS_THAT_ALWAYS_FIT:
            return
        if not self._token_limits:
            with suppress(UnavailableError, UnknownError):  # A broken list must not stop runs.
                self._load_models(api)
        if (limit := self._token_limits.get(model)) and tokens > limit:
            message = say(
                f"The prompt has about {tokens:,} tokens, past the {limit:,} that {model} takes. "
                f"Nothing was sent. {advice}",
                f"提示词约有 {tokens:,} 个 token，超过了 {model} 的上限 {limit:,}，"
                f"未发送。{advice}",
            )
            raise PromptTooLongError(message)

    def _load_models(self, api: RestApi) -> None:
        self._token_limits = {model.key: model.max_input_tokens for model in api.models()}
