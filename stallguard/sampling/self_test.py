"""Find out which counters work on this machine, by sending a real child some bytes.

Microsoft documents few of them, and security software or an emulator can disable any.
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import psutil

# Less than a socket buffer holds, so that sending it never blocks.
SAMPLE = 32 << 10
# Seconds for the child to start or answer. A virus scanner can make that slow.
TIMEOUT = 10

# Like a download, the child is already waiting when the bytes come, and it writes them out. It
# reports its own pid, because a virtualenv's python.exe is only a launcher.
_CHILD = """
import os, socket, sys
port, size = map(int, sys.argv[1:])
link = socket.create_connection(("127.0.0.1", port))
link.sendall(b"%d\\n" % os.getpid())
os.write(1, link.makefile("rb").read(size))
link.sendall(b"done\\n")
link.recv(1)
"""

# From a process and the local port of its connection to a number of bytes, if there is one.
Counter = Callable[[int, int], int | None]


class Counters(NamedTuple):
    connection: Counter
    written: Counter
    machine: Counter


class Working(NamedTuple):
    """Which of the counters were seen to count the sample."""

    connection: bool = False
    written: bool = False
    machine: bool = False  # The sample went over loopback, which Windows usually leaves out.


def run(counters: Counters) -> Working:
    # In a frozen application, sys.executable would start the application again.
    if sys.executable and not getattr(sys, "frozen", False):
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            return _measure(counters)
    return Working()


def _measure(counters: Counters) -> Working:
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(TIMEOUT)
        output = stack.enter_context(tempfile.TemporaryFile())
        argv = [sys.executable, "-IS", "-c", _CHILD, str(listener.getsockname()[1]), str(SAMPLE)]
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        stack.callback(child.wait)
        stack.callback(child.kill)

        link, (_, port) = listener.accept()
        stack.enter_context(link).settimeout(TIMEOUT)
        lines = stack.enter_context(link.makefile("rb"))
        pid = int(lines.readline())
        before = [counter(pid, port) for counter in counters]
        link.sendall(bytes(SAMPLE))
        lines.readline()
        after = [counter(pid, port) for counter in counters]
    pairs = zip(before, after, strict=True)
    connection, written, machine = (0 if a is None or b is None else b - a for a, b in pairs)
    # The other two may include other traffic. A connection's count must be its own.
    return Working(SAMPLE <= connection < 2 * SAMPLE, written >= SAMPLE, machine >= SAMPLE)
