"""Windows: bytes for each connection if that works on this machine, and bytes written."""

import functools
import sys

import psutil

from stallguard.sampling import afd, portable, self_test, worker
from stallguard.sampling.counts import Count, Counts, counted
from stallguard.sampling.reading import Reading

assert sys.platform == "win32"

INTERVAL = 1.0
# Seconds to wait for one process's counts. Only a call that is blocked takes this long.
COUNT_TIMEOUT = 0.5
# Seconds that one sample waits for the self-test. A slower one goes on, and serves later samples.
SELF_TEST_TIMEOUT = 2.0


def read(process: psutil.Process) -> Reading:
    written = process.io_counters().write_bytes  # Files and pipes alike.
    connections = portable.connections(process)
    reading = Reading(portable.cpu(process), stored=written, written=written)
    # The self-test starts a process, so it waits until some command has a connection.
    if not connections and not working.cache_info().currsize:
        return reading
    works = worker.within(SELF_TEST_TIMEOUT, "self-test", working) or self_test.Working()
    if works.connection:
        connections = counted(connections, _counts(process.pid))
    uncounted = [each for each in connections if each.received is None]
    # Behind a local proxy, the machine's total may stand still during a healthy download.
    has_total = uncounted and (works.machine or not any(each.local for each in uncounted))
    return reading._replace(
        connections=connections,
        written=written if works.written else None,
        estimate=portable.machine_received() if has_total else None,
    )


@functools.cache
def working() -> self_test.Working:
    return self_test.run(
        self_test.Counters(
            connection=lambda pid, port: _counts(pid).get(("tcp", port), Count()).received,
            written=lambda pid, _: psutil.Process(pid).io_counters().write_bytes,
            machine=lambda *_: portable.machine_received(),
        )
    )


def _counts(pid: int) -> Counts:
    return worker.within(COUNT_TIMEOUT, pid, lambda: afd.counts(pid)) or {}
