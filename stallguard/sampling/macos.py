"""macOS: bytes for each connection from nettop(1), and open files from libproc."""

import re
import stat
import subprocess
import threading
import time
from collections.abc import Hashable

import psutil

from stallguard.sampling import libproc, portable
from stallguard.sampling.counts import Count, Counts, counted
from stallguard.sampling.reading import Reading, Wait, may_be_download

# Longer than on other systems, since a sample of a process with connections starts nettop.
INTERVAL = 2.0
# Readings taken within this many seconds of each other share one report from nettop.
SHARED_FOR = 0.2
NETTOP = ["/usr/bin/nettop", "-n", "-x", "-L", "1", "-J", "bytes_in,bytes_out"]
# A sample waits for nettop. If it hangs, or a sandbox denies it, we go without it for a while.
NETTOP_TIMEOUT = 3.0
NETTOP_COOLDOWN = 60.0

_STDOUT, _STDERR = 1, 2
# As in `tcp4 10.0.0.2:50147<->10.0.0.1:443,5120,517,`. For IPv6 the port follows a dot.
_FLOW = re.compile(r"(tcp|udp|quic)[46] \S*[:.](\d+)<->[^,\s]*,(\d+),(\d+)")


def read(process: psutil.Process) -> Reading:
    reading = portable.read(process)
    files, pipes, unread = libproc.descriptors(process.pid)
    if connections := reading.connections:
        counts = dict(_nettop.counts())
        for port, size in unread.items():
            counts["tcp", port] = counts.get(("tcp", port), Count())._replace(unread=size)
        connections = counted(connections, counts)

    regular = {fd: f.size for fd, f in files.items() if f.is_writable and stat.S_ISREG(f.mode)}
    loaded, flushed = libproc.disk_bytes(process.pid)
    # A slow download stays in the cache for long, so the growth of its file shows it sooner.
    written = flushed + sum(regular.values())
    is_asking = connections and any(each.path == "/dev/tty" for each in files.values())
    return reading._replace(
        written=written,
        stored=written,
        loaded=loaded,
        logged=regular.get(_STDERR, 0),
        connections=connections,
        wait=reading.wait or (Wait.PROMPT if is_asking else None),
        saving=any(fd > _STDERR and may_be_download(files[fd].path) for fd in regular),
        output="file" if _STDOUT in regular else "pipe" if _STDOUT in pipes else "other",
    )


def flows(report: str) -> Counts:
    """The counts in nettop's CSV."""
    found: dict[Hashable, Count] = {}
    for kind, port, received, sent in _FLOW.findall(report):
        found["tcp" if kind == "tcp" else "udp", int(port)] = Count(int(received), int(sent))
    return found


class Nettop:
    def __init__(self) -> None:
        self._counts: Counts = {}
        self._expires = float("-inf")
        self._lock = threading.Lock()  # Commands are sampled at once, each on a thread of its own.

    def counts(self) -> Counts:
        with self._lock:
            if time.monotonic() >= self._expires:
                try:
                    self._counts, lifetime = flows(self._report()), SHARED_FOR
                except (OSError, subprocess.SubprocessError):
                    self._counts, lifetime = {}, NETTOP_COOLDOWN
                self._expires = time.monotonic() + lifetime
            return self._counts

    def _report(self) -> str:
        done = subprocess.run(
            NETTOP, stdin=subprocess.DEVNULL, capture_output=True, timeout=NETTOP_TIMEOUT
        )
        done.check_returncode()
        return done.stdout.decode(errors="replace")


_nettop = Nettop()
