"""Keep a cut-off last line out of a pipe whose reader this process cannot stop.

In `curl URL | sh` with only curl guarded, an abort looks to sh like the end of the script, and it
would run `rm -rf /tmp` when `rm -rf /tmp/build` was on its way. So only whole lines are passed on.
"""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator, Sequence

STDOUT = 1
CHUNK = 1 << 16
MAX_LINE = 16 << 20  # Anything longer is data, and must not fill memory.
LINGER = 1.0  # A curl that could not be ended, as under sudo, never closes its pipe.


@contextlib.contextmanager
def whole_lines(command: str | Sequence[str]) -> Iterator[threading.Event]:
    """Relay this process's stdout while `command` runs. Set the event if it was cut short."""
    cut = threading.Event()
    if not _pipes_a_file(command):
        yield cut
        return
    pipe = os.dup(STDOUT)
    reader, writer = os.pipe()
    os.dup2(writer, STDOUT)
    os.close(writer)
    relay = threading.Thread(target=_relay, args=(reader, os.dup(pipe), cut), daemon=True)
    relay.start()
    try:
        yield cut
    finally:
        os.dup2(pipe, STDOUT)  # Closes the last writer, which ends the relay.
        os.close(pipe)
        relay.join(LINGER if cut.is_set() else None)


def _pipes_a_file(command: str | Sequence[str]) -> bool:
    text = (command if isinstance(command, str) else " ".join(command)).lower()
    if "curl" not in text and "wget" not in text:
        return False  # Most commands need not wait for the classifier to load.
    try:
        mode = os.fstat(STDOUT).st_mode
    except OSError:
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return False

    from stallguard.channels import Role, identify

    if isinstance(command, str):
        from stallguard.command_line import steps

        found = steps(command)
    else:
        found = [identify(command)]
    return [(step.role, step.channel) for step in found] == [(Role.DOWNLOAD, "http")]


def _relay(reader: int, pipe: int, cut: threading.Event) -> None:
    held = bytearray()
    binary = False
    # If the far end has gone, closing ours tells the command so, as its own write would have.
    with (
        contextlib.suppress(OSError),
        open(reader, "rb", buffering=0) as source,
        open(pipe, "wb") as sink,
    ):
        while chunk := source.read(CHUNK):
            held += chunk
            binary = binary or b"\0" in chunk or len(held) > MAX_LINE
            end = len(held) if binary else _end_of_lines(held, len(held) - len(chunk))
            sink.write(held[:end])
            sink.flush()
            del held[:end]
        if not cut.is_set():
            sink.write(held)


def _end_of_lines(text: bytearray, start: int) -> int:
    """Just past the last newline from `start` on that no backslash continues; else 0."""
    newline = text.rfind(b"\n", start)
    while newline > 0 and text[newline - 1] == ord("\\"):
        newline = text.rfind(b"\n", start, newline)
    return newline + 1
