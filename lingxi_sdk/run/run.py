"""One run: the reader thread's work, the consumer's steps, and the finish that acts once."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ..errors import LingxiError, TransportError, failure
from ..events import Done, Event, FileSaved
from ..files.download import Progress, Pull
from ..i18n import say
from ..protocol.decoder import Decoder, user_input
from ..result import Result
from ..transport.connections import Stopped
from .outcome import build_result, warn_of_missing_files
from .reader_thread import Feed
from .session import Service, Session
from .slow_tools import ToolTimers

SENT, PULLED, CLOSED = "sent", "pulled", "closed"


@dataclass(frozen=True)
class Request:
    text: str
    model: str
    reasoning_effort: str
    output_dir: Path | None
    progress: Progress | None


class Run:
    """`finish` is for any thread. All else is the consumer's, except where it says so."""

    def __init__(
        self, service: Service, request: Request, on_success: Callable[[Result], None] | None = None
    ) -> None:
        self.on_finish: Callable[[], object] = lambda: None
        self._on_success = on_success
        self._service = service
        self._request = request
        self._feed = Feed(service.request_timeout)
        self._decoder = Decoder(service.redact)
        self._timers = ToolTimers()
        self._pull: Pull | None = None
        self._session: Session | None = None
        """Set just before the prompt goes out. From then on it may have cost credits."""
        self._started = self._sent = False
        self._idle_at = math.inf
        self._cause: BaseException | str | None = None
        """What ended the run: the first of however many things tried to."""
        self._outcome: Result | BaseException | None = None
        self._finishing = threading.RLock()
        self._consuming = threading.RLock()

    @property
    def closed(self) -> bool:
        return self._cause is CLOSED

    def finish(self, cause: BaseException | str = CLOSED) -> None:
        with self._finishing:
            if self._cause is not None:
                return
            self._cause = cause
        self._feed.close()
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
        """None if `timeout` passes first. StopIteration once there are no more."""
        deadline, events = time.monotonic() + timeout, self._decoder.events
        with self._consuming:
            if self.closed and not self._decoder.ended:
                events.clear()
            while not events:
                if self._outcome is not None:
                    raise StopIteration
                self._step(deadline)
                if not events and self._outcome is None and time.monotonic() >= deadline:
                    return None
            return events.popleft()

    def result(self) -> Result:
        """Run to the end, and return the result or raise what ended the run."""
        with self._consuming:
            while self._outcome is None:
                self._decoder.events.clear()
                self._step(math.inf)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _step(self, deadline: float) -> None:
        try:
            if self._cause is None:
                self._wait(deadline)
        except Exception as error:
            self.finish(error)
        except BaseException:  # Ctrl-C
            self.finish()
            raise
        if self._cause is not None and self._decoder.ended:
            self._succeed()
        elif self._cause is not None:
            self._fail()

    def _wait(self, deadline: float) -> None:
        if not self._started:
            self._started = True
            self._start(self._feed, "lingxi-reader", self._read)
        wake_at = min(deadline, self._idle_at, self._timers.next_deadline)
        values = self._feed.get(wake_at - time.monotonic())
        if self._pull:
            self._take_files(values)
        else:
            self._take_frames(values)

    def _read(self) -> NoReturn:
        """The reader thread."""
        feed, request = self._feed, self._request
        message = user_input(request.text, request.model, request.reasoning_effort)
        session = self._service.open_session(feed.line, request.model)
        with self._finishing:  # So that a run closed with nothing spent stays that way.
            if self._cause is not None:
                raise Stopped
            self._session = session
        session.channel.send(message)
        feed.put(SENT)
        session.channel.read(lambda burst: feed.put(burst, sum(map(len, burst))))

    def _take_frames(self, values: list[object]) -> None:
        decoder, now = self._decoder, time.monotonic()
        just_sent = SENT in values[:1]
        self._sent |= just_sent
        frames = [frame for value in values if isinstance(value, list) for frame in value]
        if decoder.receive(frames) or just_sent:
            self._idle_at = now + self._service.idle_timeout
        if decoder.ended:
            self._end_of_frames()
        elif errors := [value for value in values if isinstance(value, BaseException)]:
            self.finish(errors[0])
        elif now >= self._idle_at:
            seconds = f"{self._service.idle_timeout:g}"
            detail = say(
                f"no frame for {seconds} s; idle_timeout raises that limit",
                f"{seconds} 秒内没有收到任何帧，可调大 idle_timeout",
            )
            self.finish(failure(TransportError, detail))
        else:
            self._timers.observe(decoder.events)
            decoder.events += self._timers.overdue(now)

    def _end_of_frames(self) -> None:
        folder = self._request.output_dir
        if folder is None or not self._decoder.used_tools:
            self.finish(PULLED)
            return
        self._feed.close()
        self._idle_at, self._timers = math.inf, ToolTimers()
        pull = self._pull = Pull(self._spent.id, folder, self._request.progress)
        feed = Feed(self._service.request_timeout)
        api = self._service.api(feed.line, self._spent.account)

        def bring_files() -> str:
            pull.find(api)
            pull.download(api, feed.put)
            return PULLED

        self._start(feed, "lingxi-files", bring_files)

    def _start(self, feed: Feed, name: str, produce: Callable[[], object]) -> None:
        with self._finishing:  # Either `finish` sees this thread, or it never starts.
            if self._cause is None:
                self._feed = feed
                feed.start(name, produce)

    def _take_files(self, values: list[object]) -> None:
        for value in values:
            if isinstance(value, FileSaved):
                self._decoder.events.append(value)
            elif isinstance(value, BaseException | str):
                self.finish(value)

    def _succeed(self) -> None:
        """The answer is whole and paid for, whatever then became of its files."""
        if self._pull and isinstance(self._cause, BaseException):
            self._pull.give_up(self._cause)
        result = self._outcome = build_result(self._spent.id, self._decoder, self._pull)
        self._decoder.events.append(Done(result.credits, result.usage))
        self._spent.account.succeeded(self._request.model, self._spent.began)
        if self._on_success:
            self._on_success(result)
        warn_of_missing_files(result)

    def _fail(self) -> None:
        closed = say("The stream was closed before the run's end.", "运行结束前，数据流已被关闭。")
        error = self._cause if isinstance(self._cause, BaseException) else TransportError(closed)
        if (session := self._session) and isinstance(error, LingxiError):
            error.partial = build_result(session.id, self._decoder, None)
            if not self.closed:
                session.account.failed(self._request.model, error, session.began)
        self._outcome = error

    @property
    def _spent(self) -> Session:
        assert self._session, "frames come only after the prompt"
        return self._session
