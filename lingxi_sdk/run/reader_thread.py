"""One producer thread, the bounded queue that it fills, and the one way that both end."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..transport.connections import Line, Stopped

MAX_QUEUED_BYTES = 16 * 2**20
JOIN_SECONDS = 0.5
# Ctrl-C cannot interrupt a lock on Windows, so the main thread there waits in slices.
LONGEST_MAIN_WAIT = 0.2 if sys.platform == "win32" else threading.TIMEOUT_MAX


class _Backlog(queue.Queue[Any]):
    """Bounded in bytes, so that a consumer who pauses does not stop the reader's pongs.

    An item is a (value, size) pair. One `get` takes every value that is waiting.
    """

    def __init__(self, maxsize: int) -> None:
        super().__init__(maxsize)
        # Reentrant, as a signal handler or the collector may close the feed in the middle of a put.
        lock = threading.RLock()
        self.not_empty, self.not_full = threading.Condition(lock), threading.Condition(lock)

    def _init(self, maxsize: int) -> None:
        self._values: list[object] = []
        self._bytes = 0

    def _qsize(self) -> int:
        return self._bytes

    def _put(self, item: tuple[object, int]) -> None:
        self._values.append(item[0])
        self._bytes += item[1] + 64  # Nothing is free to keep, and size 0 would read as empty.

    def _get(self) -> list[object]:
        values = self._values
        self._init(self.maxsize)
        return values


class Feed:
    def __init__(self, timeout: float) -> None:
        self.line = Line(timeout)
        self._queue = _Backlog(MAX_QUEUED_BYTES)
        self._thread: threading.Thread | None = None
        self._pid = os.getpid()

    def start(self, name: str, produce: Callable[[], object]) -> None:
        """Run `produce`. What it returns or raises is the last value in the queue."""

        def run() -> None:
            try:
                last = produce()
            except BaseException as error:  # Every exit must reach the consumer.
                last = error
            self.line.close()
            with suppress(Stopped):
                self.put(last)

        self._pid = os.getpid()
        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._thread = thread

    def put(self, value: object, size: int = 0) -> None:
        if self.line.aborted:
            raise Stopped
        self._queue.put((value, size))

    def get(self, timeout: float) -> list[object]:
        """Every waiting value, or none if `timeout` passes first."""
        on_main = threading.current_thread() is threading.main_thread()
        longest = LONGEST_MAIN_WAIT if on_main else threading.TIMEOUT_MAX
        try:
            values: list[object] = self._queue.get(timeout=max(0, min(timeout, longest)))
        except queue.Empty:
            return []
        return values

    def close(self) -> None:
        """Wake the producer and the consumer. Safe to repeat, from any thread."""
        if self._pid != os.getpid():
            return  # A forked child shares these sockets with the parent, whose run goes on.
        self.line.abort()
        self.get(0)  # Frees a producer that waits on a full queue.
        with suppress(queue.Full):  # A full queue wakes the consumer just as well.
            self._queue.put_nowait((Stopped(), 0))
        if self._thread and self._thread is not threading.current_thread():
            # Only a producer still dialling outlasts this. It ends when the dial does.
            self._thread.join(JOIN_SECONDS)
