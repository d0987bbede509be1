"""What the sampler must show of a real child, on whichever system runs the tests.

For Windows and macOS, these assert what was otherwise only read in documentation and source.
"""

import contextlib
import os
import socket
import subprocess
import sys

import psutil
import pytest

from stallguard import sampling
from stallguard.process import children
from stallguard.sampling import Wait
from tests.guard.tools import eventually, needs
from tests.wine import not_in_wine

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
macos_only = pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
needs_counters = not_in_wine("has no counters, and lists no handles")

SIZE = 20_000
# It runs one line of Python for each line of its input, and is blocked reading it in between.
CHILD = """
import os, socket, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
print(os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print(flush=True)
"""


class Child:
    def __init__(self, popen, link):
        self.popen, self.link = popen, link
        self.process = psutil.Process(int(popen.stdout.readline()))

    def do(self, code):
        print(code, file=self.popen.stdin, flush=True)
        assert self.popen.stdout.readline() == "\n"

    def read(self):
        return sampling.read(self.process)

    def shows(self, **fields):
        def matches(connection):
            return all(getattr(connection, name) == value for name, value in fields.items())

        return eventually(lambda: list(filter(matches, self.read().connections)), seconds=15)


@contextlib.contextmanager
def connected(host="127.0.0.1", program=(sys.executable, "-c", CHILD)):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"needs {host}")
    argv = [*program, host, str(listener.getsockname()[1])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pipes["stderr"] = subprocess.DEVNULL  # pytest's own is a file, open for writing.
    with listener, subprocess.Popen(argv, **pipes) as popen, listener.accept()[0] as link:
        yield Child(popen, link)


@needs_counters
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_on_loopback_has_its_own_count(host):
    with connected(host) as child:
        child.shows(received=0, phase="waiting", address=host)
        child.link.sendall(bytes(SIZE))
        child.shows(received=SIZE, unread=SIZE)
        child.do(f"link.makefile('rb').read({SIZE})")
        child.shows(received=SIZE, unread=0)


@needs_counters
def test_what_a_process_writes_to_a_file_is_counted():
    with connected() as child:
        child.do("file = open('download', 'wb', buffering=0)")
        before = eventually(lambda: [r for r in [child.read()] if r.written is not None])[0]
        child.do(f"file.write(bytes({SIZE}))")
        assert child.read().written >= before.written + SIZE


def assert_only_a_download_counts_as_saving():
    with connected() as child:
        child.do("log = open('install.log', 'w'); open('old.zip', 'w').close()")
        child.do("old = open('old.zip')")
        eventually(lambda: child.read().saving is False)
        child.do("new = open('app.zip', 'w')")
        eventually(lambda: child.read().saving)


@needs_counters
def test_a_download_is_told_from_other_open_files():
    assert_only_a_download_counts_as_saving()


def test_a_process_that_has_closed_its_sockets_is_offline():
    with connected() as child:
        child.do("link.send(b'x')")  # Wine lists a socket's owner only once it has been used.
        assert not child.read().offline
        child.do("link.close()")
        child.link.close()
        eventually(lambda: child.read().offline)


@needs_counters
def test_sampling_does_not_keep_a_connection_open():
    with connected() as child:
        child.shows(received=0)
        child.do("link.close()")
        child.link.settimeout(15)
        assert child.link.recv(1) == b""


@needs_counters
@needs("node")
def test_a_socket_with_a_completion_port_is_counted_and_not_disturbed():
    script = """
        const link = require("net").connect(process.argv[2], process.argv[1]);
        console.log(process.pid);
        let size = 0;
        link.on("data", (data) => (size += data.length)).on("end", () => console.log(size));
    """
    with connected(program=("node", "-e", " ".join(script.split()))) as child:
        for total in (SIZE, 2 * SIZE):
            child.link.sendall(bytes(SIZE))
            child.shows(received=total)
        child.link.close()
        assert child.popen.stdout.read() == f"{2 * SIZE}\n"


def test_a_child_is_found_below_its_parent():
    with connected() as child:
        assert child.process.pid in children.descendants(os.getpid())
    assert children.children(child.process.pid) == []


@needs_counters
@windows_only
def test_the_self_test_passes_on_windows():
    from stallguard.sampling import windows

    assert windows.can_count()


@macos_only
def test_a_password_prompt_is_seen_on_macos():
    with connected() as child:
        assert (child.read().wait, child.read().output) == (None, "pipe")
        child.do("os.setsid(); terminal = os.open(os.ttyname(os.openpty()[1]), os.O_RDWR)")
        child.do("import fcntl, termios; fcntl.ioctl(terminal, termios.TIOCSCTTY)")
        child.do("prompt = open('/dev/tty')")
        assert child.read().wait is Wait.PROMPT
