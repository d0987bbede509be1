"""One run, from opening its session to its last event.

    NEW -> OPENING -> STREAMING -> DOWNLOADING (only after a tool)

A reader thread does the network I/O and queues what it gets. The consumer, which is whichever
thread asks for events, decodes the queue, watches the time limits and moves the phase on.

In any phase, any thread may call `finish` with an `Ending`. The first call wins and stops the
reader. The consumer then turns the ending into the outcome: a `Result` if the agent had finished
its turn by then, and otherwise an error.
"""

import math
import threading
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from ..errors import (
    ClosedError,
    LingxiError,
    QuestionError,
    TransportError,
    failure,
)
from ..events import Done, Event, FileSaved, Notice
from ..files.download import Download
from ..i18n import say
from ..log import log
from ..protocol.decoder import Decoder, plain_delta_decoder
from ..protocol.frames import user_input
from ..protocol.prompt import estimate_tokens
from ..result import Result
from ..transport.failures import Aborted, describe
from .reader_thread import Frames, Item, PromptSent, ReaderThread, ThreadEnded
from .request import Request
from .results import build_result, note_session, warn_of_missing_files
from .session import Connector, Session
from .slow_tools import ToolTimers
from .time_limits import TimeLimits


class Phase(Enum):
    NEW = auto()
    OPENING = auto()
    STREAMING = auto()
    DOWNLOADING = auto()


class Ending(NamedTuple):
    error: BaseException | None = None
    by_caller: bool = False
    """The caller closed the run or set its timeout, so the account is not at fault."""


COMPLETED, CLOSED = Ending(), Ending(by_caller=True)


class Run:
    def __init__(self, connector: Connector, request: Request) -> None:
        self.before_send: Callable[[str], object] = lambda session_id: None
        """Called on the reader thread. If it raises, the prompt is not sent."""
        self.on_answer: Callable[[Result], object] = lambda result: None
        """Called if the agent finished its turn, even with a question or the wrong JSON."""
        self.on_finish: Callable[[], object] = lambda: None
        self._connector = connector
        self.request = request

        # Shared between threads, and changed only under `_finishing`. Both locks are reentrant,
        # because a signal handler or the garbage collector may close the run at any point.
        self._finishing = threading.RLock()
        self._ending: Ending | None = None
        self._reader = ReaderThread(connector.new_connections())
        self._session: Session | None = None
        """Set just before the prompt is sent. From then on, the run may have cost credits."""

        # The consumer's own, used only under `_consuming`.
        self._consuming = threading.RLock()
        self._phase = Phase.NEW
        self._decoder = Decoder()
        self._timers = ToolTimers()
        self._download: Download | None = None
        self._limits = TimeLimits(request.timeout, connector.idle_timeout)
        self._outcome: Result | BaseException | None = None

    @property
    def session_id(self) -> str | None:
        return self._session.id if self._session else None

    def finish(self, ending: Ending = CLOSED, *, unless_sent: bool = False) -> None:
        """End the run. Safe to repeat, and from any thread."""
        with self._finishing:
            if self._ending is not None or (unless_sent and self._session):
                return
            self._ending = ending
        self._reader.stop()
        self.on_finish()

    def wait_until_sent(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with self._consuming:
            while not self._sent and self._outcome is None:
                self._step(deadline)
                if time.monotonic() >= deadline:
                    break
            if not self._sent and self._outcome is not None:
                self.result()
            return self._sent

    def next_event(self, timeout: float = math.inf) -> Event | None:
        """None if `timeout` passes first. Raises StopIteration when there are no more."""
        deadline, events = time.monotonic() + timeout, self._decoder.events
        with self._consuming:
            if self._ending is CLOSED and not self._decoder.ended:
                events.clear()
            while not events:
                if self._outcome is not None:
                    raise StopIteration
                self._step(deadline)
                if not events and self._outcome is None and time.monotonic() >= deadline:
                    return None
            return events.popleft()

    def result(self) -> Result:
        """Run to the end, then return the result or raise the error."""
        with self._consuming:
            while self._outcome is None:
                self._decoder.events.clear()
                self._step(math.inf)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def outcome(self) -> Result | LingxiError:
        try:
            return self.result()
        except LingxiError as error:
            return error

    @property
    def _sent(self) -> bool:
        return self._phase in (Phase.STREAMING, Phase.DOWNLOADING)

    @property
    def _paid_session(self) -> Session:
        assert self._session, "frames come only after the prompt"
        return self._session

    def _step(self, deadline: float) -> None:
        try:
            if self._ending is None:
                self._wait_and_handle(deadline)
        except Exception as error:
            self.finish(Ending(error))
        except BaseException as interrupt:  # Ctrl-C, or sys.exit() in a callback.
            self.finish()
            if self._session:
                note_session(interrupt, self._session.id)
            raise
        if self._ending is not None:
            settle = self._settle_answer if self._decoder.ended else self._settle_error
            settle(self._ending)

    def _wait_and_handle(self, deadline: float) -> None:
        if self._phase is Phase.NEW:
            self._phase = Phase.OPENING
            self._limits.start()
            self._start(self._reader, "lingxi-reader", self._send_and_read)
        wake_at = min(deadline, self._limits.next_deadline, self._timers.next_deadline)
        items = self._reader.take(wake_at - time.monotonic())
        ended = items[-1] if items and isinstance(items[-1], ThreadEnded) else None
        if self._phase is Phase.DOWNLOADING:
            self._decoder.events += (item for item in items if isinstance(item, FileSaved))
        else:
            self._decode(items)
            if self._decoder.awaits_answer and (ended or self._limits.idle):
                self._decoder.end_with_question()
            if self._decoder.ended:
                self._start_download()
                return
        if not ended:
            if time.monotonic() >= wake_at:
                self._check_time_limits()
        elif ended.error:
            raise ended.error
        else:
            self.finish(COMPLETED)

    def _start(self, reader: ReaderThread, name: str, work: Callable[[], None]) -> None:
        with self._finishing:  # Either `finish` sees this thread, or the thread never starts.
            if self._ending is None:
                self._reader = reader
                reader.start(name, work)

    def _send_and_read(self) -> None:
        """The reader thread's work."""
        plain_delta_decoder()  # Load it here. On the main thread, an import can swallow a Ctrl-C.
        reader, request = self._reader, self.request
        message = user_input(request.text, request.model, request.reasoning_effort)
        session = self._connector.open_session(
            reader.connections, request.model, estimate_tokens(request.text), request.size_advice
        )
        try:
            # Under the lock, so a run that was closed with `partial` None never sends afterwards.
            with self._finishing:
                if self._ending is not None:
                    raise Aborted
                self.before_send(session.id)
                self._session = session
            log.debug("session %s: sending %d bytes to %s", session.id, len(message), request.model)
            session.socket.send(message)
            reader.put(PromptSent())
            session.socket.read(reader.put_frames)
        finally:
            session.socket.send_close()

    def _decode(self, items: list[Item]) -> None:
        decoder = self._decoder
        just_sent = bool(items) and isinstance(items[0], PromptSent)
        if just_sent:
            self._phase = Phase.STREAMING
            decoder.redact = self._paid_session.account.cookie.redact
            decoder.events += (Notice(text, "attachment") for text in self.request.notices)
        frames: list[bytes] = []
        for item in items:
            if isinstance(item, Frames):
                frames += item.messages
        if decoder.receive(frames) or just_sent:
            self._limits.expect_frame(after_question=decoder.awaits_answer)
        self._timers.observe(decoder.events)

    def _check_time_limits(self) -> None:
        if self._limits.timed_out:
            self.finish(Ending(self._limits.timeout_error(), by_caller=True))
        elif self._limits.idle:
            self.finish(Ending(self._limits.idle_error()))
        else:
            self._decoder.events += self._timers.overdue(time.monotonic())

    def _start_download(self) -> None:
        request, session, decoder = self.request, self._paid_session, self._decoder
        folder = request.output_dir
        if folder is None or not decoder.used_tools:
            self.finish(COMPLETED)
            return
        self._reader.stop()
        self._phase, self._timers = Phase.DOWNLOADING, ToolTimers()
        self._limits.expect_no_more_frames()
        reader = ReaderThread(self._connector.new_connections())
        api = self._connector.api(reader.connections, session.account)
        download = Download(api, session.id, folder, request.progress, request.carried.originals)
        delivered, answer = decoder.delivered_paths, Result(session.id, decoder.parts()).text

        def work() -> None:
            download.find_results(delivered, answer)
            download.fetch_all(reader.put)

        self._download = download
        self._start(reader, "lingxi-files", work)

    def _settle_answer(self, ending: Ending) -> None:
        """The answer is complete and paid for, whatever happened to its files."""
        request, session = self.request, self._paid_session
        if self._download and ending.error:
            self._download.give_up(describe(ending.error))
        result = build_result(session.id, self._decoder, self._download, request.carried.left_out)
        try:
            if question := self._decoder.question:
                asked = failure(QuestionError, question)
                asked.question = question
                raise asked
            self._outcome = result.parsed_as(request.schema)
            self._decoder.events.append(Done(result.credits, result.usage))
        except LingxiError as error:
            error.partial, self._outcome = result, error
        log.debug("session %s: complete, %s credits", session.id, result.credits)
        session.account.succeeded(request.model, session.began)
        self.on_answer(result)
        warn_of_missing_files(result)

    def _settle_error(self, ending: Ending) -> None:
        closed = say("The stream was closed before the run's end.", "运行结束前，数据流已被关闭。")
        error = self._outcome = ending.error or ClosedError(closed)
        log.debug("session %s: ended by %s", self.session_id, type(error).__name__)
        if (session := self._session) and isinstance(error, LingxiError):
            error.partial = build_result(session.id, self._decoder, None)
            if not ending.by_caller:
                session.account.failed(self.request.model, error, session.began)
            if isinstance(error, TransportError):
                note_session(error, session.id)
