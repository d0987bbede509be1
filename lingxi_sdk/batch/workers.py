"""The threads that follow a batch's runs."""

import queue
import threading
import time
from collections.abc import Callable


class Workers:
    """Not a ThreadPoolExecutor: that cannot be joined with a limit, and delays Ctrl-C's exit."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, task: Callable[[], None], unfinished: int) -> None:
        """Start `task` now. `unfinished` is how many tasks need a thread, this one included."""
        self._tasks.put(task)
        if len(self._threads) < unfinished:
            thread = threading.Thread(target=self._work, name="lingxi-batch", daemon=True)
            self._threads.append(thread)
            thread.start()

    def shut_down(self, seconds: float) -> None:
        """Let each thread end after its task, and wait up to `seconds` for that."""
        deadline = time.monotonic() + seconds
        for _ in self._threads:
            self._tasks.put(None)
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        for task in iter(self._tasks.get, None):
            task()
