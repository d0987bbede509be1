"""macOS: bytes for each connection from nettop(1), and prompts from lsof(8)."""

import contextlib
import os
import re
import subprocess
import sys
import time

import psutil

from stallguard.sampling import portable
from stallguard.sampling.reading import Connection, Reading, Wait

# Longer than elsewhere, since a look at a process that has connections starts two programs.
INTERVAL = 2.0
SHARED_FOR = 0.2

NETTOP = ["/usr/bin/nettop", "-n", "-x", "-L", "1", "-J", "bytes_in,bytes_out"]
LSOF = ["/usr/sbin/lsof", "-n", "-P", "-w", "-Fn", "-p"]

# As in `tcp4 10.0.0.2:50147<->10.0.0.1:443,5120,517,`. For IPv6 the port follows a dot.
_FLOW = re.compile(r"(tcp|udp|quic)[46] \S*[:.](\d+)<->[^,\s]*,(\d+),(\d+)")

_flows: tuple[float, dict[object, tuple[int, int]]] = (float("-inf"), {})


def read(process: psutil.Process) -> Reading:
    reading = portable.read(process)
    if not reading.connections:
        return reading
    return reading._replace(
        connections=tuple(map(_counted, reading.connections)), wait=reading.wait or _wait(process)
    )


def flows(report: str) -> dict[object, tuple[int, int]]:
    """Bytes received and sent in nettop's CSV, by protocol and local port."""
    found: dict[object, tuple[int, int]] = {}
    for kind, port, received, sent in _FLOW.findall(report):
        found["tcp" if kind == "tcp" else "udp", int(port)] = int(received), int(sent)
    return found


def _counted(connection: Connection) -> Connection:
    """One that nettop does not list stays uncounted, and the machine's total stands in."""
    global _flows
    if time.monotonic() - _flows[0] > SHARED_FOR:
        found = flows(_output(NETTOP))
        _flows = time.monotonic(), found
    if connection.phase or connection.key not in _flows[1]:
        return connection
    received, sent = _flows[1][connection.key]
    return connection._replace(received=received, sent=sent, phase=None if received else "waiting")


def _wait(process: psutil.Process) -> Wait | None:
    if "n/dev/tty" in _output([*LSOF, str(process.pid)]).splitlines():
        return Wait.PROMPT
    if sys.platform != "win32" and os.isatty(0):
        import termios

        if not termios.tcgetattr(0)[3] & termios.ICANON:  # A menu is reading single keys.
            return Wait.INPUT
    return None


def _output(argv: list[str]) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
        return done.stdout.decode(errors="replace")
    return ""
