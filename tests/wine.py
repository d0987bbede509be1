"""`.ci/wine` runs these tests with a Python for Windows. This marks what Wine cannot do."""

import os
import socket
import ssl
import time
from pathlib import Path

import pytest

IN_WINE = os.name == "nt" and "WINELOADER" in os.environ


def not_in_wine(reason):
    return pytest.mark.skipif(IN_WINE, reason=f"Wine {reason}")


def set_up(config):
    config.pluginmanager.register(Resume())
    close_sockets_only_at_rest()


def close_sockets_only_at_rest(patience=1.0):
    """Wine 8's server crashes if a socket is closed while another thread's call is under way.

    A call that is still there after `patience` seconds is blocked, which is safe.
    """
    in_use = []

    def tracked(method):
        def call(self, *args, **kwargs):
            in_use.append(handle := self.fileno())
            try:
                return method(self, *args, **kwargs)
            finally:
                in_use.remove(handle)

        return call

    def patient(close, handle_of):
        def call(subject):
            handle, deadline = handle_of(subject), time.monotonic() + patience
            while handle in in_use and time.monotonic() < deadline:
                time.sleep(0.001)
            close(subject)

        return call

    for name in ("recv", "recv_into", "send", "sendall", "shutdown", "setsockopt", "_accept"):
        setattr(socket.socket, name, tracked(getattr(socket.socket, name)))
    ssl.SSLSocket.read = tracked(ssl.SSLSocket.read)
    socket.socket._real_close = patient(socket.socket._real_close, socket.socket.fileno)
    socket.close = patient(socket.close, int)


class Resume:
    """Wine's server sometimes crashes, and `.ci/wine` then starts pytest again.

    The tests that have passed are noted on Wine's drive C:, which lasts for one `.ci/wine`.
    """

    passed = Path("C:/passed-tests.txt")

    def pytest_collection_modifyitems(self, items):
        done = set(self.passed.read_text("utf-8").splitlines()) if self.passed.exists() else ()
        items[:] = [each for each in items if each.nodeid not in done]

    def pytest_runtest_logreport(self, report):
        # With xdist, the main process hears of each test too.
        if report.when == "call" and report.passed and "PYTEST_XDIST_WORKER" not in os.environ:
            with self.passed.open("a", encoding="utf-8") as file:
                print(report.nodeid, file=file)
