"""`.ci/wine` runs these tests with a Python for Windows. This marks what Wine cannot do."""

import os
import socket
import time
from pathlib import Path

import pytest

IN_WINE = os.name == "nt" and "WINELOADER" in os.environ


def not_in_wine(reason):
    return pytest.mark.skipif(IN_WINE, reason=f"Wine {reason}")


def set_up(config):
    config.pluginmanager.register(Resume())
    # Wine's server often crashes if a socket is closed just as its shutdown wakes a reader.
    close = socket.close
    socket.close = lambda handle: time.sleep(0.05) or close(handle)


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
