"""Know whether a download has written to our stdout yet. Until it has, it may be run again."""

import contextlib
import os
import select
import stat
import sys
import threading
from collections.abc import Callable, Iterator

from stallguard.process.relay import CHUNK, STDOUT, write_all


@contextlib.contextmanager
def watched_stdout() -> Iterator[Callable[[], bool]]:
    """Yields the test for that. stdout must be a file or a pipe."""
    before = os.fstat(STDOUT)
    if stat.S_ISREG(before.st_mode):
        yield lambda: os.fstat(STDOUT).st_size == before.st_size
        return
    if sys.platform == "win32":  # It cannot wait for a pipe without reading it.
        yield lambda: False
        return
    # A pipe keeps no count, so the bytes go through one of ours.
    output, (reader, writer) = os.dup(STDOUT), os.pipe()
    written = threading.Event()

    def relay() -> None:
        # If the reader has gone, closing our end tells the download so, as its own write would.
        with contextlib.suppress(OSError), open(reader, "rb", 0) as source:
            select.select([source], [], [])
            written.set()  # Before the read, so that the bytes are never out of sight.
            while chunk := source.read(CHUNK):
                write_all(output, chunk)

    def is_untouched() -> bool:
        is_pending = not written.is_set() and select.select([reader], [], [], 0)[0]
        return not is_pending and not written.is_set()

    thread = threading.Thread(target=relay, name="stallguard-output", daemon=True)
    thread.start()  # First, since a sandbox may allow no thread.
    os.dup2(writer, STDOUT)
    os.close(writer)
    try:
        yield is_untouched
    finally:
        os.dup2(output, STDOUT)  # This closes the last writer, which ends the relay.
        thread.join()
        os.close(output)
