"""Two ways to run `lingxi`: in this process, which is quick, and in a real terminal."""

import io
import os
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from lingxi_sdk.cli import main


def run(*arguments, input=b""):
    stdout, stderr = io.StringIO(), io.StringIO()
    stdin = io.TextIOWrapper(io.BytesIO(input))
    with (
        patch.multiple(sys, argv=["lingxi", *map(str, arguments)], stdin=stdin),
        patch("signal.signal"),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as exit,
    ):
        main()
    return CompletedProcess(arguments, exit.value.code or 0, stdout.getvalue(), stderr.getvalue())


class Terminal:
    """An 80-column terminal, with `lingxi` running in it."""

    def __init__(self, *arguments):
        pytest.importorskip("pty")
        import pexpect
        import pyte

        self.raw, self._screen = "", pyte.Screen(80, 200)
        self._emulator, self._pexpect = pyte.Stream(self._screen), pexpect
        command, environment = ["-m", "lingxi_sdk", *arguments], os.environ | {"TERM": "xterm"}
        self._child = pexpect.spawn(
            sys.executable, command, env=environment, dimensions=(200, 80), encoding="utf-8"
        )
        self._screen.write_process_input = self.type = self._child.send

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._child.close(force=True)

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self._screen.display).strip()

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.screen
            assert self._read() or condition(), self.screen

    def wait_for_prompt(self, after):
        self.wait_until(lambda: after in self.screen and self.screen.endswith("\n>"))

    def wait_for_exit(self):
        self.wait_until(lambda: not self._read())
        return self._child.wait()

    def _read(self):
        """False once the program has ended."""
        try:
            output = self._child.read_nonblocking(2**16, timeout=0.1)
        except self._pexpect.TIMEOUT:
            return True
        except self._pexpect.EOF:
            return False
        self.raw += output
        self._emulator.feed(output)
        return True
