"""Keep half a script away from a reader that this process cannot stop.

In `curl URL | sh` under shims, only curl is guarded. To sh, an abort looks like the end of the
script, so it would run `rm -rf /tmp` when `rm -rf /tmp/build` was on its way. Whole lines are not
safe either: half a here-document overwrites a file. So nothing is passed on until the end.
"""

import contextlib
import os
import threading

from stallguard.process.relay import CHUNK, STDERR, STDOUT, write_all

# Anything longer is taken for data and passed on, so that it does not fill the memory.
MAX_SCRIPT = 64 << 20
# Seconds to wait for the pipe to close after an abort. A curl under sudo may not have ended.
LINGER = 1.0


class ScriptBuffer:
    """Holds back this process's stdout, which its children inherit, inside a `with` block.

    With `may_be_data`, the reader is unknown, and output that cannot be a script is not held.
    `on_discard` is what the reader gets in place of a script that was cut off.
    """

    def __init__(self, may_be_data: bool, on_discard: bytes = b"") -> None:
        self._may_be_data, self._on_discard = may_be_data, on_discard
        self._replacement: bytes | None = None
        self.is_data = False  # It is no script, and is passed on as it comes.

    def __enter__(self) -> "ScriptBuffer":
        self._output = os.dup(STDOUT)
        # After `2>&1`, errors must keep their place among the output.
        self._streams = [STDOUT, STDERR] if _is_same_pipe(STDOUT, STDERR) else [STDOUT]
        self._hold()
        return self

    def __exit__(self, *_: object) -> None:
        held = self._stop(None if self._replacement is None else LINGER)
        with contextlib.suppress(OSError):  # The reader has gone.
            if held is not None:
                write_all(self._output, held if self._replacement is None else self._replacement)
        os.close(self._output)

    def take(self) -> bytes | None:
        """Between two attempts: remove and return what is held. None if some was passed on."""
        held = self._stop(LINGER)
        self._hold()
        return held

    def discard(self) -> None:
        """Call this inside the block, if the guard has cut the download off."""
        self._replacement = self._on_discard

    def discard_if_script(self) -> None:
        """The same, if the network or a signal did. Half of some data is passed on, as usual."""
        if not self._may_be_data:
            self._replacement = b""

    def _hold(self) -> None:
        reader, writer = os.pipe()
        self._held = bytearray()
        arguments = reader, os.dup(self._output), self._held
        self._thread = threading.Thread(target=self._relay, args=arguments, daemon=True)
        self._thread.start()
        for stream in self._streams:
            os.dup2(writer, stream)
        os.close(writer)

    def _stop(self, seconds: float | None) -> bytes | None:
        for stream in self._streams:
            os.dup2(self._output, stream)  # This closes the last writer, which ends the relay.
        self._thread.join(seconds)
        return None if self.is_data else bytes(self._held)

    def _relay(self, reader: int, output: int, held: bytearray) -> None:
        # If the reader has gone, closing our end tells the command so, as its own write would.
        with contextlib.suppress(OSError), open(reader, "rb", 0) as source, open(output, "wb", 0):
            while chunk := source.read(CHUNK):
                held += chunk
                # A script that starts with #! may have an archive at its end.
                is_binary = self._may_be_data and b"\0" in chunk and not held.startswith(b"#!")
                self.is_data |= is_binary or len(held) > MAX_SCRIPT
                if self.is_data:
                    write_all(output, bytes(held))
                    held.clear()


def _is_same_pipe(one: int, other: int) -> bool:
    with contextlib.suppress(OSError):  # The stream is closed.
        status = os.fstat(one)
        # Windows gives pipes no identity, so all of them would seem the same.
        return status.st_ino != 0 and os.path.samestat(status, os.fstat(other))
    return False
