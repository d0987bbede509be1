"""Windows: bytes for each connection if that works on this machine, and bytes written."""

import contextlib
import functools
import os
import socket
import sys
from typing import NamedTuple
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


class Working(NamedTuple):
    """Which counters have passed the self-test."""

    connection: bool = False
    loopback: bool = False  # The machine's total includes loopback, which Windows leaves out.


def read(process: psutil.Process) -> Reading:
    counters = process.io_counters()
    reading = portable.cpu_and_sockets(process)._replace(
        # Files and pipes alike. Wine has no such counters, and gives zero for all of them.
        written=counters.write_bytes if any(counters) else None,
        stored=counters.write_bytes,
    )
    if not (connections := reading.connections):
        return reading
    if self_test().connection:
        connections = counted(connections, _counts(process.pid))
    uncounted = [each for each in connections if each.received is None]
    # Behind a local proxy, the machine's total may stand still during a healthy download.
    has_total = uncounted and (self_test().loopback or not any(each.local for each in uncounted))
    return reading._replace(
        connections=connections,
        estimate=portable.machine_received() if has_total else None,
        saving=_is_saving(process, counters.write_bytes),
    )


@functools.cache
def self_test() -> Working:
    """Send ourselves some bytes, and see which counters show them.

    Microsoft documents few of the counters, and security software or an emulator can disable any.
    The test starts no child and writes no file, because a sandbox may deny both.
    """
    with (
        contextlib.suppress(OSError),
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), TIMEOUT) as client,
        listener.accept()[0] as server,
        client.makefile("rb") as reply,
    ):
        before = portable.machine_received()
        server.sendall(bytes(SAMPLE))
        reply.read(SAMPLE)
        after = portable.machine_received()
        count = _counts(os.getpid()).get(("tcp", client.getsockname()[1]), Count())
        return Working(
            connection=SAMPLE <= (count.received or 0) < 2 * SAMPLE,
            loopback=before is not None and after is not None and after - before >= SAMPLE,
        )
    return Working()


def _is_saving(process: psutil.Process, written: int) -> bool | None:
    """Unknown while the process writes: it could not rename a file while we hold the handle."""
    before, _written[process] = _written.get(process), written
    if written != before:
        return None
    paths = worker.within(TIMEOUT, process, lambda: afd.writable_files(process.pid))
    return None if paths is None else any(map(may_be_download, paths))


def _counts(pid: int) -> Counts:
    return worker.within(TIMEOUT, pid, lambda: afd.counts(pid)) or {}
