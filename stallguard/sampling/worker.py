"""Give a time limit to a system call that may block, so that the rest of a sample still arrives."""

import contextlib
import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")

_blocked: dict[Hashable, threading.Thread] = {}


def within(seconds: float, subject: Hashable, call: Callable[[], T]) -> T | None:
    """The result of `call`, or None if it raises OSError or takes too long.

    A blocked call cannot be cancelled, so its thread is left behind. Until that thread ends,
    further calls about the same `subject` return None at once, so that threads do not pile up.
    """
    for key, thread in list(_blocked.items()):
        if not thread.is_alive():
            _blocked.pop(key, None)
    if subject in _blocked:
        return None
    results: list[T] = []

    def work() -> None:
        with contextlib.suppress(OSError):
            results.append(call())

    thread = threading.Thread(target=work, name="stallguard-sampler", daemon=True)
    with contextlib.suppress(RuntimeError):  # A sandbox may allow no more threads.
        thread.start()
        thread.join(seconds)
    if thread.is_alive():
        _blocked[subject] = thread
    return results[0] if results else None
