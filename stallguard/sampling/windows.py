"""Windows: bytes for each connection if that works on this machine, and bytes written."""

import contextlib
import functools
import os
import socket
import sys
from typing import NamedTuple

import psutil

from stallguard.sampling import afd, portable, worker
from stallguard.sampling.counts import Count, Counts, counted
from stallguard.sampling.reading import Reading

assert sys.platform == "win32"

INTERVAL = 1.0
# Seconds to wait for one process's counts, or for a step of the self-test. Only a call that is
# blocked takes this long.
TIMEOUT = 0.5
# The self-test sends this many bytes. A socket's buffer holds more, so sending never blocks.
SAMPLE = 8 << 10


class Working(NamedTuple):
    """Which counters have passed the self-test."""

    connection: bool = False
    loopback: bool = False  # The machine's total includes loopback, which Windows leaves out.


def read(process: psutil.Process) -> Reading:
    counters = process.io_counters()
    reading = Reading(
        cpu=portable.cpu(process),
        # Files and pipes alike. Wine has no such counters, and gives zero for all of them.
        written=counters.write_bytes if any(counters) else None,
        stored=counters.write_bytes,
    )
    if not (connections := portable.connections(process)):
        return reading
    if self_test().connection:
        connections = counted(connections, _counts(process.pid))
    uncounted = [each for each in connections if each.received is None]
    # Behind a local proxy, the machine's total may stand still during a healthy download.
    has_total = uncounted and (self_test().loopback or not any(each.local for each in uncounted))
    estimate = portable.machine_received() if has_total else None
    return reading._replace(connections=connections, estimate=estimate)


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


def _counts(pid: int) -> Counts:
    return worker.within(TIMEOUT, pid, lambda: afd.counts(pid)) or {}
