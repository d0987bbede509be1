"""The core of both APIs: it sends a request's prompt once, and keeps account of it."""

import threading
from collections.abc import Generator, Hashable
from functools import partial
from pathlib import Path

from .. import History, Lingxi, LingxiError
from .client_request import ClientRequest
from .ledger import Ledger
from .paid_run import Caller, PaidRun, Piece
from .run_reader import RunEnd, RunReader, log


class Relay:
    def __init__(self, lingxi: Lingxi, ledger: Ledger, history: History | None) -> None:
        self._lingxi = lingxi
        self._ledger = ledger
        self._history = history
        self._recording = threading.Lock()
        """Writers wait here in turn. In SQLite they would sleep and try again."""

    def pieces(
        self, name: str, request: ClientRequest, caller: Caller, origin: Hashable, output_dir: Path
    ) -> Generator[Piece, None, None]:
        """See `PaidRun.follow`. Only a request from the same `origin` can be a retry."""
        stream = self._lingxi.stream(
            request.messages,
            model=request.model,
            reasoning_effort=request.reasoning_effort,
            output_dir=output_dir,
        )
        on_end = partial(self._account_for, request.last_user_message)
        new = PaidRun(RunReader(name, request, stream), on_end)
        run = self._ledger.admit((origin, request.meaning), caller, new)
        if run is not new:
            log.info("%s repeats %s, and gets its answer", name, run.name)
        yield from run.follow(caller)

    def _account_for(self, prompt: str, run: PaidRun, end: RunEnd) -> None:
        paid_for = end.paid_for
        result = paid_for.partial if isinstance(paid_for, LingxiError) else paid_for
        self._ledger.finish(run, paid_for is not None, result.credits if result else None)
        if paid_for is not None and self._history and self._history.is_on():
            try:
                with self._recording:
                    self._history.record(prompt, paid_for)
            except OSError as error:  # The answer is paid for, so the client still gets it.
                log.warning("%s", error)
