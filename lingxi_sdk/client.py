"""The client."""

import os
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, cast, overload

from .accounts.cookies import Cookie, parse_cookies
from .accounts.credentials import stored_login
from .accounts.pool import AccountStatus, Pool
from .batch import Batch, Plan, Scheduler
from .batch.inputs import check_prompts
from .conversation import Conversation
from .disk import FilePath
from .errors import WHERE_TO_COPY, LingxiError, SessionDeadError
from .files.download import Download
from .i18n import say
from .options import (
    DEFAULT_OUTPUT_DIR,
    Options,
    OptionsButSchema,
    Unpack,
    build_request,
    check_names,
    checked_folder,
    checked_positive,
)
from .protocol.decoder import Decoder
from .protocol.models import DEFAULT_MODEL, Model
from .protocol.prompt import Prompt
from .result import Result
from .run.request import Request
from .run.results import build_result, warn_of_missing_files
from .run.run import Run
from .run.session import Connector
from .schema import Schema, T
from .stream import Stream
from .table.frames import Frame, map_frame
from .transport.rest import DEFAULT_BASE_URL, RestApi, Tap, checked_base_url

DEFAULT_WORKERS = 4


class Lingxi:
    """A client for one account or a pool of them, safe to share between threads and across a fork.

    `wps_sid` defaults to `LINGXI_WPS_SID`, then to what `lingxi login` stored. A client that
    uses the stored login also picks up a later one.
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
            wps_sid = os.environ.get("LINGXI_WPS_SID", "").strip() or None
        cookies = _stored_cookies() if wps_sid is None else parse_cookies(wps_sid)
        if not cookies:
            raise SessionDeadError(
                say("No cookie is set. ", "尚未设置 Cookie。") + say(*WHERE_TO_COPY)
            )
        pool = Pool(cookies, _stored_cookies) if wps_sid is None else Pool(cookies)
        url = checked_base_url(base_url or os.environ.get("LINGXI_BASE_URL") or DEFAULT_BASE_URL)
        self._connector = Connector(url, pool, checked_positive("idle_timeout", idle_timeout), tap)
        self._runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()

    def __repr__(self) -> str:
        return f"<Lingxi {self.base_url}, accounts: {len(self.accounts)}>"

    def __enter__(self) -> "Lingxi":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def base_url(self) -> str:
        return self._connector.base_url

    @property
    def accounts(self) -> list[AccountStatus]:
        return [account.status(n) for n, account in enumerate(self._connector.pool.accounts, 1)]

    def per_account(self) -> list["Lingxi"]:
        """A client for each account alone, to check or use them one by one."""
        connector = self._connector
        options: dict[str, Any] = {"idle_timeout": connector.idle_timeout, "tap": connector.tap}
        cookies = [account.cookie.value for account in connector.pool.accounts]
        return [Lingxi(cookie, base_url=connector.base_url, **options) for cookie in cookies]

    @overload
    def ask(
        self, prompt: Prompt, *, schema: type[T] | Schema[T], **options: Unpack[OptionsButSchema]
    ) -> Result[T]: ...
    @overload
    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result: ...
    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result:
        """Send one prompt, wait for the run's end and download its files."""
        check_names("ask", options)
        with self.stream(prompt, **options) as stream:
            return stream.result

    @overload
    def stream(
        self, prompt: Prompt, *, schema: type[T] | Schema[T], **options: Unpack[OptionsButSchema]
    ) -> Stream[T]: ...
    @overload
    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream: ...
    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """Like `ask`, but event by event."""
        check_names("stream", options)
        return Stream(self._new_run(build_request(prompt, options)))

    def conversation(self, system: str | None = None, **options: Any) -> Conversation:
        """Turns that remember each other. `options` are those of `ask`, for every turn."""
        check_names("conversation", options)
        defaults = cast(Options, {"system": system, **options})
        return Conversation(self._connector, self._new_run, defaults)

    def batch(
        self,
        prompts: Iterable[Prompt | Mapping[str, Any]],
        journal: FilePath | None = None,
        *,
        workers: int = DEFAULT_WORKERS,
        max_credits: float | None = None,
        resend_failed: bool = False,
        ignore_unmatched: bool = False,
        progress_bar: bool | None = None,
        **options: Unpack[Options],
    ) -> Generator[Result | LingxiError, None, None]:
        """A `Result` or a `LingxiError` for each prompt, in order.

        `prompts` is read as needed. An item may be a dict with options of its own, such as
        {"prompt": "Summarize", "attachments": "a.docx"}. An error whose `partial` is None was never
        sent. With a `journal`, running the same batch again pays only for those, unless
        `resend_failed` is set. `ignore_unmatched` goes on although a journal from release 0.2.0
        has prompts that match none of these.
        """
        from .batch.stream import StreamedBatch  # It loads sqlite3, which `ask` does not need.

        check_names("batch", options)
        scheduler = Scheduler(self._connector, self._new_run, workers, max_credits, progress_bar)
        check_prompts(prompts)
        batch = StreamedBatch(scheduler, journal, resend_failed, ignore_unmatched, options)
        return batch.send(prompts)

    @overload
    def map(
        self, table: object, template: str | None = None, *, dry_run: Literal[True], **options: Any
    ) -> Plan: ...
    @overload
    def map(
        self,
        table: T,
        template: str | None = None,
        *,
        journal: FilePath | None = None,
        rows_per_prompt: int = 1,
        workers: int = DEFAULT_WORKERS,
        max_credits: float | None = None,
        resend_failed: bool = False,
        progress_bar: bool | None = None,
        dry_run: Literal[False] = False,
        **options: Unpack[Options],
    ) -> T: ...
    def map(
        self,
        table: object,
        template: str | None = None,
        *,
        journal: FilePath | None = None,
        rows_per_prompt: int = 1,
        workers: int = DEFAULT_WORKERS,
        max_credits: float | None = None,
        resend_failed: bool = False,
        progress_bar: bool | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Any:
        """A copy of a DataFrame or a list of dicts, with each row's answer in new columns.

        `template` makes a row's prompt: "Translate: {title}". There is a column for each field of
        `schema`, or else `answer`, and one named `error`. Equal prompts share one answer, and blank
        rows are skipped. `rows_per_prompt` rows go in each prompt. With `dry_run`, nothing is sent,
        and the `Plan` is returned. The other arguments are those of `batch`.
        """
        check_names("map", options)
        frame = Frame(table, template)
        scheduler = Scheduler(self._connector, self._new_run, workers, max_credits, progress_bar)
        with Batch(
            frame.prompts,
            journal,
            rows_per_prompt=rows_per_prompt,
            share_answers=True,
            resend_failed=resend_failed,
            dry_run=dry_run,
            **options,
        ) as batch:
            return batch.plan if dry_run else map_frame(frame, batch, scheduler)

    def send_batch(
        self,
        batch: Batch,
        workers: int = DEFAULT_WORKERS,
        max_credits: float | None = None,
        progress_bar: bool | None = None,
        *,
        on_run: Callable[[str, Result | LingxiError], object] | None = None,
        on_tick: Callable[[], object] | None = None,
    ) -> Generator[Result | LingxiError, None, None]:
        """For front ends: an outcome for each row of an open `Batch` that is not blank, in order.

        `on_run` gets each prompt that was sent, with its outcome. `on_tick` is called at least four
        times a second. Both run on the thread that iterates.
        """
        connector, new_run = self._connector, self._new_run
        return batch.send(
            Scheduler(connector, new_run, workers, max_credits, progress_bar, on_run, on_tick)
        )

    def models(self) -> list[Model]:
        return self._connector.query(RestApi.models)

    def credits(self) -> float | None:
        """The balance of the first account that is not cooling down. None if it is not given."""
        return self._connector.query(RestApi.balance)

    def account_name(self) -> str:
        """Check the cookie. This spends nothing."""
        return self._connector.query(RestApi.account_name)

    def handshake(self) -> None:
        """Create a session and open its socket, but send no prompt."""
        with self._connector.new_connections() as connections:
            self._connector.open_session(connections, DEFAULT_MODEL).socket.send_close()

    def pull(self, session_id: str, output_dir: FilePath = DEFAULT_OUTPUT_DIR) -> Result:
        """Download every file in a past run's workspace. Only the result's file fields are set."""
        session_id, folder = str(session_id).strip(), checked_folder(output_dir)
        result = build_result(session_id, Decoder(), self._download(session_id, folder))
        warn_of_missing_files(result)
        return result

    def close(self) -> None:
        """End the runs under way. The client holds no other connections."""
        for reference in self._runs.valuerefs():
            if run := reference():
                run.finish()

    def _new_run(self, request: Request) -> Run:
        run = Run(self._connector, request)
        self._runs[id(run)] = run
        return run

    def _download(self, session_id: str, folder: Path) -> Download:
        attempts = []
        with self._connector.new_connections() as connections:
            # The session belongs to one account. To the others, it is missing or empty.
            for account in self._connector.pool.accounts:
                download = Download(self._connector.api(connections, account), session_id, folder)
                if download.find_everything():
                    download.fetch_all()
                    return download
                attempts.append(download)
        return next((download for download in attempts if download.missing), attempts[0])


def _stored_cookies() -> list[Cookie]:
    return parse_cookies(stored_login())
