"""Feed a command its input, and collect its output up to a size limit."""

import contextlib
import os
import select
import selectors
import sys
import threading
import time
from collections import deque
from subprocess import Popen, TimeoutExpired
from typing import IO

# Of each stream, this many bytes are kept from the start, and as many from the end.
KEPT = 8 << 20
CHUNK = 1 << 16
STDIN, STDOUT, STDERR = 0, 1, 2
# Seconds for which output is still read after the command has ended, as from `> >(tee log)`.
LINGER = 0.1
# The same for a reader thread, which a busy machine may not have run yet.
THREAD_LINGER = 0.5


class Output:
    """The start and the end of a stream. The middle of a very long one is dropped."""

    def __init__(self, copy_to: int | None = None) -> None:
        self._copy_to = copy_to
        self._head = bytearray()
        self._tail: deque[bytearray] = deque()
        self._size = 0
        self._taken = False
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        if self._copy_to:
            with contextlib.suppress(OSError):  # Our own reader has gone.
                write_all(self._copy_to, data)
        with self._lock:
            if self._taken:
                return
            self._size += len(data)
            if room := KEPT - len(self._head):
                self._head += data[:room]
                data = data[room:]
            if self._tail and len(self._tail[-1]) < CHUNK:
                self._tail[-1] += data
            elif data:
                self._tail.append(bytearray(data))
            # Every block but the last holds at least CHUNK bytes.
            if len(self._tail) > KEPT // CHUNK + 1:
                self._tail.popleft()

    def take(self) -> str:
        """The text so far. What a background child writes later is dropped."""
        with self._lock:
            self._taken = True
        data, self._head = self._head, bytearray()
        if self._size > 2 * KEPT:
            data += b"\n[... %d bytes omitted ...]\n" % (self._size - 2 * KEPT)
        data += memoryview(b"".join(self._tail))[-KEPT:]
        self._tail.clear()
        return data.decode(errors="replace")


class Pipes:
    """Moves bytes on the caller's thread, while it waits for the command."""

    def __init__(self, process: Popen[bytes], input: bytes | None, copy_stderr: bool) -> None:
        self.stdout, self.stderr = Output(), Output(copy_to=STDERR if copy_stderr else None)
        self._process = process
        self._input = memoryview(input or b"")
        streams = ((process.stdout, self.stdout), (process.stderr, self.stderr))
        self._outputs = {pipe: output for pipe, output in streams if pipe}

    def open(self) -> None:
        self._selector = selectors.DefaultSelector()
        for pipe in self._outputs:
            self._selector.register(pipe, selectors.EVENT_READ)
        if sys.platform != "win32" and (stdin := self._process.stdin):
            os.set_blocking(stdin.fileno(), False)
            self._selector.register(stdin, selectors.EVENT_WRITE)
        self._exit = _exit_descriptor(self._process.pid)
        if self._exit is not None:
            self._selector.register(self._exit, selectors.EVENT_READ)

    def wait(self, seconds: float) -> bool:
        """Relay for up to `seconds`. True once the command has ended."""
        deadline = time.monotonic() + seconds
        while self._process.poll() is None:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            if not self._selector.get_map():
                return _has_ended(self._process, left)
            self._relay(left)
        return True

    def close(self) -> None:
        try:
            self._close_input()
            if self._exit is not None:
                self._selector.unregister(self._exit)
                os.close(self._exit)
            deadline = time.monotonic() + LINGER
            left = LINGER
            while self._outputs and left > 0:
                self._relay(left, size=KEPT)
                left = deadline - time.monotonic()
        finally:
            self._selector.close()
            # Closing a pipe that a background child still holds would kill it at its next write.
            for pipe in self._outputs:
                threading.Thread(target=_drain, args=(pipe, None), daemon=True).start()

    def _relay(self, seconds: float, size: int = CHUNK) -> None:
        ready = {key.fileobj for key, _ in self._selector.select(seconds)}
        if (stdin := self._process.stdin) and stdin in ready:
            self._feed(stdin)
        for pipe in [pipe for pipe in self._outputs if pipe in ready]:
            if data := os.read(pipe.fileno(), size):
                self._outputs[pipe].add(data)
            else:
                self._selector.unregister(pipe)
                del self._outputs[pipe]
                pipe.close()

    def _feed(self, stdin: IO[bytes]) -> None:
        try:
            self._input = self._input[os.write(stdin.fileno(), self._input[:CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input = self._input[:0]
        if not self._input:
            self._close_input()

    def _close_input(self) -> None:
        if (stdin := self._process.stdin) and not stdin.closed:
            self._selector.unregister(stdin)
            stdin.close()


class ThreadedPipes(Pipes):
    """Windows cannot wait on several pipes at once, so there each has a thread."""

    def open(self) -> None:
        self._readers = [
            threading.Thread(target=_drain, args=stream, daemon=True)
            for stream in self._outputs.items()
        ]
        for reader in self._readers:
            reader.start()
        if stdin := self._process.stdin:
            threading.Thread(target=self._feed, args=(stdin,), daemon=True).start()

    def wait(self, seconds: float) -> bool:
        return _has_ended(self._process, seconds)

    def close(self) -> None:
        for reader in self._readers:
            reader.join(THREAD_LINGER)

    def _feed(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdin:
            while self._input:
                self._input = self._input[stdin.write(self._input[:CHUNK]) :]


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    """Write everything, also to a pipe that its reader has made non-blocking."""
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _drain(pipe: IO[bytes], output: Output | None) -> None:
    with pipe:
        while data := os.read(pipe.fileno(), CHUNK):
            if output:
                output.add(data)


def _has_ended(process: Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _exit_descriptor(pid: int) -> int | None:
    """A descriptor that is readable once the process ends. Without it, we find out by polling."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            return os.pidfd_open(pid)
    return None
