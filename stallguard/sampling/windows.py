"""Windows: bytes for each connection if that works on this machine, and bytes written."""

import contextlib
import functools
import os
import socket
import sys
from weakref import WeakKeyDictionary

import psutil

from stallguard.sampling import afd, portable, worker
from stallguard.sampling.counts import Count, Counts, counted
from stallguard.sampling.reading import Reading, may_be_download

assert sys.platform == "win32"

INTERVAL = 1.0
# Seconds to wait for one process's counts, or for a step of the self-test. Only a call that is
# blocked takes this long.
TIMEOUT = 0.5
# The self-test sends this many bytes. A socket's buffer holds more, so sending never blocks.
SAMPLE = 8 << 10

_written: WeakKeyDictionary[psutil.Process, int] = WeakKeyDictionary()  # At the last sample.


def read(process: psutil.Process) -> Reading:
    written = process.io_counters().write_bytes  # To files and pipes alike.
    reading = portable.read(process)._replace(written=written, stored=written)
    if not (connections := reading.connections):
        return reading
    if can_count():
        connections = counted(connections, _counts(process.pid))
    return reading._replace(connections=connections, saving=_is_saving(process, written))


@functools.cache
def can_count() -> bool:
    """A self-test: send ourselves some bytes, and see whether the count shows them.

    The way to it is undocumented, and security software or an emulator can disable it. The test
    starts no child and writes no file, because a sandbox may deny both.
    """
    with (
        contextlib.suppress(OSError),
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), TIMEOUT) as client,
        listener.accept()[0] as server,
        client.makefile("rb") as reply,
    ):
        server.sendall(bytes(SAMPLE))
        reply.read(SAMPLE)
        count = _counts(os.getpid()).get(("tcp", client.getsockname()[1]), Count())
        return SAMPLE <= (count.received or 0) < 2 * SAMPLE
    return False


def _is_saving(process: psutil.Process, written: int) -> bool | None:
    """Unknown while the process writes: it could not rename a file while we hold the handle."""
    before, _written[process] = _written.get(process), written
    if written != before:
        return None
    paths = worker.within(TIMEOUT, process, lambda: afd.writable_files(process.pid))
    return None if paths is None else any(map(may_be_download, paths))


def _counts(pid: int) -> Counts:
    return worker.within(TIMEOUT, pid, lambda: afd.counts(pid)) or {}
