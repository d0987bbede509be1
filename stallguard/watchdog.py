"""One thread for every timer in the process. Its clock stops while the process is suspended."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

# While there is a timer, the thread reads the clock at least this often.
BEAT = 0.5
# So a longer gap between two readings is Ctrl-Z or a closed lid, and is charged to no budget.
SUSPENDED = 1.5

Check = Callable[[float], float | None]


class Timer:
    """`check` is given the seconds since the timer began, and returns the seconds to wait next."""

    def __init__(self, check: Check, began: float, delay: float) -> None:
        self.check = check
        self.began = began
        self.due = began + delay
        self.has_failed = False


class Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Also for a forked child: it has no thread, and the locks may be held for ever."""
        self._changed = threading.Condition()  # Guards the fields below.
        self._checking = threading.RLock()  # Held while a check runs.
        self._timers: set[Timer] = set()
        self._current: Timer | None = None
        self._thread: threading.Thread | None = None
        self._clock = 0.0
        self._last_read = time.monotonic()
        self._wakes_at = float("inf")

    @contextlib.contextmanager
    def watching(self, check: Check, delay: float) -> Iterator[None]:
        """Call `check` on the watchdog's thread after `delay`, and until it returns None.

        Once the block is left, `check` is not running and will not run again.
        """
        timer = self._add(check, delay)
        try:
            yield
        finally:
            self._remove(timer)

    def _add(self, check: Check, delay: float) -> Timer:
        with self._changed:
            timer = Timer(check, self._now(), delay)
            self._timers.add(timer)
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="stallguard", daemon=True)
                thread.start()
                self._thread = thread
            elif timer.due < self._wakes_at:
                self._changed.notify()
        return timer

    def _remove(self, timer: Timer) -> None:
        with self._changed:
            self._timers.discard(timer)
            running = self._current is timer
        if running:  # Wait for the check, which may use things that the caller is about to close.
            with self._checking:
                pass

    def _now(self) -> float:
        previous, self._last_read = self._last_read, time.monotonic()
        gap = self._last_read - previous
        self._clock += gap if gap < SUSPENDED else BEAT
        return self._clock

    def _serve(self) -> None:
        if sys.platform != "win32":  # Leave signals to the threads of the program itself.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            for timer in self._wait_for_due():
                with self._checking:
                    self._run(timer)

    def _wait_for_due(self) -> list[Timer]:
        with self._changed:
            while True:
                now = self._now()
                if due := [timer for timer in self._timers if timer.due <= now]:
                    return sorted(due, key=lambda timer: timer.due)
                if self._timers:
                    self._wakes_at = min(now + BEAT, *(timer.due for timer in self._timers))
                    self._changed.wait(self._wakes_at - now)
                else:
                    self._wakes_at = float("inf")
                    self._changed.wait()

    def _run(self, timer: Timer) -> None:
        with self._changed:
            if timer not in self._timers:
                return
            self._current, now = timer, self._now()
        try:
            delay = timer.check(now - timer.began)
        except BaseException:  # Even SystemExit: every other budget depends on this thread.
            delay = BEAT
            if not timer.has_failed:
                timer.has_failed = True
                _log_failure()
        with self._changed:
            self._current = None
            if delay is None:
                self._timers.discard(timer)
            else:
                timer.due = now + delay


def _log_failure() -> None:
    import logging

    logging.getLogger("stallguard").exception("a check failed, and will be tried again")


_shared = Watchdog()
watching = _shared.watching

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_shared.reset)
