"""One thread for every timer in the process. Its clock stops while the process is suspended."""

import contextlib
import math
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
# A check takes milliseconds. After this many seconds it is stuck, and nothing waits for it.
STUCK = 1.0

Check = Callable[[float], float | None]


class Timer:
    """`check` is given the seconds since the timer began, and returns the seconds to wait next."""

    def __init__(self, check: Check, began: float, delay: float) -> None:
        self.check = check
        self.began = began
        self.due = began + delay  # Infinite while its check runs.
        self.has_failed = False


class Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Also for a forked child: it has no thread, and the lock may be held for ever."""
        self._lock = threading.RLock()  # Guards every field.
        self._changed = threading.Condition(self._lock)  # The thread waits on this one.
        self._checked = threading.Condition(self._lock)  # A check has ended.
        self._timers: set[Timer] = set()
        self._thread: threading.Thread | None = None
        self._current: Timer | None = None  # The timer whose check that thread is running.
        self._stuck_at = math.inf
        self._wakes_at = math.inf
        self._clock = 0.0
        self._last_read = time.monotonic()

    @contextlib.contextmanager
    def watching(self, check: Check, delay: float) -> Iterator[None]:
        """Call `check` on the watchdog's thread after `delay`, and until it returns None.

        Once the block is left, `check` will not run again, and has ended unless it is stuck.
        """
        with self._lock:
            timer = Timer(check, self.now(), delay)
            self._timers.add(timer)
            if self._thread is None:
                self._start_thread()
            elif timer.due < self._wakes_at:
                self._changed.notify()
        try:
            yield
        finally:
            with self._lock:
                self._timers.discard(timer)
                self._checked.wait_for(lambda: self._current is not timer, STUCK)
            self.relieve()

    def relieve(self) -> None:
        """If a check is stuck, leave it its thread, and start another for all other timers.

        Whoever has a check that could block must call this now and then.
        """
        if time.monotonic() >= self._stuck_at:
            with self._lock:
                if time.monotonic() >= self._stuck_at:  # Another caller may have been first.
                    self._start_thread()

    def now(self) -> float:
        with self._lock:
            previous, self._last_read = self._last_read, time.monotonic()
            gap = self._last_read - previous
            self._clock += gap if gap < SUSPENDED else BEAT
            return self._clock

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="stallguard", daemon=True)
        thread.start()  # It waits for the lock, which we hold.
        self._thread, self._current, self._stuck_at = thread, None, math.inf

    def _serve(self) -> None:
        block_signals()
        while timer := self._next():
            self._run(timer)

    def _next(self) -> Timer | None:
        """Wait for a timer to be due. None if another thread has taken over."""
        with self._lock:
            while self._thread is threading.current_thread():
                now = self.now()
                timer = min(self._timers, key=lambda each: each.due, default=None)
                if timer and timer.due <= now:
                    self._current, timer.due = timer, math.inf
                    self._stuck_at = time.monotonic() + STUCK
                    return timer
                self._wakes_at = min(now + BEAT, timer.due) if timer else math.inf
                self._changed.wait(self._wakes_at - now if timer else None)
        return None

    def _run(self, timer: Timer) -> None:
        now = self.now()
        try:
            delay = timer.check(now - timer.began)
        except BaseException:  # Even SystemExit: every other budget depends on this thread.
            delay = BEAT
            if not timer.has_failed:
                timer.has_failed = True
                log_failure("a check failed, and will be tried again")
        with self._lock:
            if delay is None:
                self._timers.discard(timer)
            else:
                timer.due = now + delay
            if self._current is timer:
                self._current, self._stuck_at = None, math.inf
                self._checked.notify_all()


def block_signals() -> None:
    """Call it on a thread of ours, to leave signals to the threads of the program itself."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """An error of ours never ends a command, and never replaces its result."""
    try:
        yield
    except Exception:
        log_failure("the guard failed, and the command goes on")


def log_failure(what: str) -> None:
    """Log the exception that is being handled. Only a program that sets up logging shows it."""
    import logging

    logger = logging.getLogger("stallguard")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    logger.exception(what)


_shared = Watchdog()
watching, relieve, now = _shared.watching, _shared.relieve, _shared.now

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_shared.reset)
