"""Windows: a process's I/O counters if they are seen to count sockets, else the machine's total.

Counts for single connections need an administrator.
"""

import functools
import socket
import sys
from collections.abc import Callable

import psutil

from stallguard.sampling import portable
from stallguard.sampling.reading import Reading

assert sys.platform == "win32"

INTERVAL = 1.0

_SAMPLE = 32 << 10


def read(process: psutil.Process) -> Reading:
    connections = portable.connections(process)
    written = process.io_counters().write_bytes
    # Files and pipes are not told apart.
    reading = Reading(portable.cpu(process), stored=written, written=written)
    if not connections:
        return reading
    estimate = None
    if _counts_loopback(_transferred):
        estimate = _transferred(process)
    elif _counts_loopback(portable.machine_received) or not any(c.local for c in connections):
        estimate = portable.machine_received()
    return reading._replace(connections=connections, estimate=estimate)


def _transferred(process: psutil.Process | None = None) -> int:
    counters = (process or psutil.Process()).io_counters()
    return counters.read_bytes + counters.other_bytes


@functools.cache
def _counts_loopback(counter: Callable[[], int]) -> bool:
    """Microsoft does not say what either counts, so receive some bytes here and look."""
    sender, receiver = socket.socketpair()
    with sender, receiver:
        receiver.settimeout(1)
        # Sending may be counted too, so a process's count starts after it. A card's cannot.
        start = counter()
        sender.sendall(bytes(_SAMPLE))
        if counter is _transferred:
            start = counter()
        received = 0
        while received < _SAMPLE:
            received += len(receiver.recv(_SAMPLE))
        return counter() - start >= _SAMPLE
