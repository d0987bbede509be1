"""A thread that reads from the network, and the queue through which it reaches the consumer."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..errors import LingxiError
from ..events import FileSaved
from ..transport.failures import Aborted

if TYPE_CHECKING:
    from ..transport.connections import Connections

MAX_QUEUED_BYTES = 16 * 2**20
FULL_QUEUE_POLL_SECONDS = 0.01
JOIN_SECONDS = 0.5
# On Windows, Ctrl-C cannot interrupt a wait on a lock. The main thread there waits in slices.
LONGEST_MAIN_WAIT = 0.2 if sys.platform == "win32" else threading.TIMEOUT_MAX


class PromptSent:
    pass


@dataclass(slots=True)
class Frames:
    messages: list[bytes]
    size: int


class ThreadEnded(NamedTuple):
    """The last item. `error` is None if the thread finished its work."""

    error: BaseException | None


Item = PromptSent | Frames | FileSaved | ThreadEnded


class ReaderThread:
    def __init__(self, connections: "Connections") -> None:
        self.connections = connections
        self._queue: queue.Queue[Item] = queue.Queue()
        # Each counter has a single writer, so they need no lock.
        self._bytes_put = self._bytes_taken = 0
        self._waiting_consumer: int | None = None
        self._thread: threading.Thread | None = None
        self._pid = os.getpid()

    def start(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            error = None
            try:
                work()
            except BaseException as raised:  # Every exit must reach the consumer.
                error = raised
                if isinstance(error, LingxiError | Aborted):
                    # Every run ends this way. The traceback refers to the run, and the run to
                    # this queue, so a long answer would stay in memory until a full collection.
                    error.__traceback__ = error.__context__ = None
            self.connections.close()
            self._queue.put(ThreadEnded(error))

        self._pid = os.getpid()
        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._thread = thread

    def put(self, item: PromptSent | FileSaved) -> None:
        self._queue.put(item)

    def put_frames(self, messages: list[bytes]) -> None:
        """The limit is in bytes, not items, so that pings are answered while a consumer pauses."""
        while not self.connections.aborted:
            if self._bytes_put - self._bytes_taken < MAX_QUEUED_BYTES:
                size = sum(map(sys.getsizeof, messages))
                self._bytes_put += size
                self._queue.put(Frames(messages, size))
                return
            time.sleep(FULL_QUEUE_POLL_SECONDS)
        raise Aborted

    def take(self, timeout: float) -> list[Item]:
        """Every waiting item, or none if `timeout` passes or the thread is stopped first."""
        self._waiting_consumer = threading.get_ident()
        if timeout > LONGEST_MAIN_WAIT:
            on_main = threading.current_thread() is threading.main_thread()
            timeout = LONGEST_MAIN_WAIT if on_main else min(timeout, threading.TIMEOUT_MAX)
        try:
            # `stop` aborts and then looks for a consumer, and we do the reverse. So whichever
            # comes second sees the other, and no consumer waits on a stopped thread.
            seconds = 0 if self.connections.aborted or timeout < 0 else timeout
            items = [self._queue.get(timeout=seconds)]
            if waiting := self._queue.qsize():
                items += [self._queue.get_nowait() for _ in range(waiting)]
        except queue.Empty:
            return []
        finally:
            self._waiting_consumer = None
        for item in items:
            if isinstance(item, Frames):
                self._bytes_taken += item.size
        return items

    def stop(self) -> None:
        """Wake the thread and the consumer. Safe to repeat, and from any thread."""
        if self._pid != os.getpid():
            return  # A forked child shares these sockets with its parent, whose run continues.
        self.connections.abort()
        # A thread that is still connecting cannot be woken, so tell the consumer directly. Not
        # from a signal handler on the consumer's own thread, which may hold the queue's lock.
        if self._waiting_consumer not in (None, threading.get_ident()):
            self._queue.put(ThreadEnded(Aborted()))
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join(JOIN_SECONDS)
