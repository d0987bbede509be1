"""What users call."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .accounts.cookies import parse_cookies
from .accounts.credentials import stored_login
from .accounts.pool import AccountStatus, Pool
from .conversation import Conversation
from .errors import WHERE_TO_COPY, BadRequestError, SessionDeadError
from .files.download import Pull
from .i18n import say
from .options import DEFAULT_OUTPUT_DIR, FilePath, Options, checked_folder, prepare
from .protocol.decoder import Decoder
from .protocol.models import DEFAULT_MODEL, Model
from .protocol.prompt import Prompt
from .result import Result
from .run.outcome import build_result, warn_of_missing_files
from .run.run import Run
from .run.session import Service
from .stream import Stream
from .transport.connections import Line
from .transport.rest import DEFAULT_BASE_URL, Api, Tap, checked_base_url

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Lingxi:
    """A client for one account or a pool of them, safe to share between threads and across a fork.

    `wps_sid` defaults to `LINGXI_WPS_SID`, then to what `lingxi login` stored.
    """

    def __init__(
        self,
        wps_sid: str | Iterable[str] | None = None,
        *,
        base_url: str | None = None,
        idle_timeout: float = 300,
        tap: Tap | None = None,
    ) -> None:
        if wps_sid is None:
            wps_sid = os.environ.get("LINGXI_WPS_SID", "").strip() or stored_login()
        cookies = parse_cookies(wps_sid)
        if not cookies:
            raise SessionDeadError(
                say("No cookie is set. ", "尚未设置 Cookie。") + say(*WHERE_TO_COPY)
            )
        if not (isinstance(idle_timeout, int | float) and idle_timeout > 0):
            raise BadRequestError(
                say("idle_timeout is a number of seconds above 0.", "idle_timeout 应为正的秒数。")
            )
        url = checked_base_url(base_url or os.environ.get("LINGXI_BASE_URL") or DEFAULT_BASE_URL)
        self._service = Service(url, Pool(cookies), idle_timeout, tap)
        self._runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()

    def __repr__(self) -> str:
        return f"<Lingxi {self.base_url}, accounts: {len(self._service.pool.accounts)}>"

    def __enter__(self) -> Lingxi:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def base_url(self) -> str:
        return self._service.base_url

    @property
    def accounts(self) -> list[AccountStatus]:
        return [account.status() for account in self._service.pool.accounts]

    def per_account(self) -> list[Lingxi]:
        """A client for each account alone, to check or use them one by one."""
        service = self._service
        options: dict[str, Any] = {"idle_timeout": service.idle_timeout, "tap": service.tap}
        cookies = [account.cookie.value for account in service.pool.accounts]
        return [Lingxi(cookie, base_url=service.base_url, **options) for cookie in cookies]

    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result:
        """Send one prompt, wait for the run's end and bring its files home."""
        with self.stream(prompt, **options) as stream:
            return stream.result

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """As `ask`, but event by event."""
        _, request = prepare(prompt, **options)
        return self._track(Run(self._service, request))

    def conversation(self, system: str | None = None, **options: Unpack[Options]) -> Conversation:
        """Turns that remember each other. `options` are the defaults of every turn."""
        return Conversation(self._service, self._track, system, options)

    def models(self) -> list[Model]:
        return self._service.query(Api.models)

    def credits(self) -> float | None:
        """The balance of the first account that is not resting, or None if it is not given."""
        return self._service.query(Api.balance)

    def account_name(self) -> str:
        """Check the cookie, spending nothing."""
        return self._service.query(Api.account_name)

    def handshake(self) -> None:
        """Make a session and open its socket, but send no prompt."""
        with Line(self._service.request_timeout) as line:
            self._service.open_session(line, DEFAULT_MODEL)

    def pull(self, session_id: str, output_dir: FilePath = DEFAULT_OUTPUT_DIR) -> Result:
        """Bring a past run's files home. Only the result's file fields are filled."""
        session_id, folder = str(session_id).strip(), checked_folder(output_dir)
        pull = self._pull(session_id, folder)
        result = build_result(session_id, Decoder(), pull)
        warn_of_missing_files(result)
        return result

    def close(self) -> None:
        """End the runs under way. No connection outlives its call, so there is nothing else."""
        for reference in self._runs.valuerefs():
            if run := reference():
                run.finish()

    def _track(self, run: Run) -> Stream:
        self._runs[id(run)] = run
        return Stream(run)

    def _pull(self, session_id: str, folder: Path) -> Pull:
        attempts = []
        with Line(self._service.request_timeout) as line:
            # The session is one account's; to the others it is missing or empty.
            for account in self._service.pool.accounts:
                pull, api = Pull(session_id, folder), self._service.api(line, account)
                if pull.find(api):
                    pull.download(api, lambda file: None)
                    return pull
                attempts.append(pull)
        return next((pull for pull in attempts if pull.missing), attempts[0])
