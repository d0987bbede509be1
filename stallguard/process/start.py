"""Start a command so that all of its processes can be found later."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from stallguard.process import launch
from stallguard.process.relay import STDIN, Pipes, ThreadedPipes
from stallguard.process.signals import SignalForwarder, in_foreground

# This variable holds the call's id. An orphan keeps it, so we can still tell that it is ours.
MARKER = "STALLGUARD_CALL"

Folder = str | os.PathLike[str] | None


def has_terminal() -> bool:
    """Whether stdin is a terminal. On Windows, isatty is also true for NUL, which agents give."""
    if sys.platform == "win32" and os.isatty(STDIN):
        import ctypes
        import msvcrt

        handle, mode = ctypes.c_void_p(msvcrt.get_osfhandle(STDIN)), ctypes.c_ulong()
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)))
    return os.isatty(STDIN)


class Child:
    """A command, which `__enter__` starts.

    Without `capture` we take its place: it has our streams, gets our signals and dies with us.
    `copy_stderr` then also keeps what it writes to stderr.
    """

    def __init__(
        self,
        argv: list[str] | str,
        marker: str,
        cwd: Folder,
        env: Mapping[str, str],
        input: bytes | None,
        capture: bool,
        copy_stderr: bool = False,
        signals: SignalForwarder | None = None,
    ) -> None:
        self.argv, self.marker, self.cwd, self.env = argv, marker, cwd, env
        self.capture = capture
        # In a group of its own, the command's `kill 0` cannot hit our caller. But it could not
        # read the terminal there, so it gets one only if we have no terminal.
        self.has_own_group = capture and (sys.platform == "win32" or not in_foreground())
        self._input = input
        self._copy_stderr = copy_stderr and not capture
        self.signals = signals or SignalForwarder()

    def __enter__(self) -> "Child":
        pipe = subprocess.PIPE if self.capture else None
        env = {**self._defaults(), **self.env, MARKER: self.marker}
        program = launch.real_program(self.argv[0]) if sys.platform != "win32" else None
        with contextlib.ExitStack() as stack:
            if not self.capture:
                stack.enter_context(self.signals.installed())
            if sys.platform == "win32":
                from stallguard.process.powershell import code_page_restored

                stack.enter_context(code_page_restored(self.argv))
            self.process = subprocess.Popen(
                self.argv,
                bufsize=0,
                cwd=self.cwd,
                env=env,
                executable=program,
                stdin=None if self._input is None else subprocess.PIPE,
                stdout=pipe,
                stderr=subprocess.PIPE if self._copy_stderr else pipe,
                close_fds=self.capture,  # Otherwise it inherits a job server and <(…).
                **self._grouping(),
            )
            try:
                if sys.platform == "win32":
                    from stallguard.process.job import JobObject

                    self.job = stack.enter_context(JobObject(self.process, not self.capture))
                elif not self.capture:
                    from stallguard.process.lifeline import tied_to_us

                    stack.enter_context(tied_to_us(self.process.pid))
                self.pipes = (ThreadedPipes if os.name == "nt" else Pipes)(
                    self.process, self._input, self._copy_stderr
                )
                self.pipes.open()
            except BaseException:
                with self.process:
                    self.process.kill()
                raise
            stack.callback(self.pipes.close)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def wait(self, seconds: float) -> bool:
        """Relay for up to `seconds`. True once the command has ended."""
        if self.capture:
            return self.pipes.wait(seconds)
        return self.signals.wait(self.process, self.pipes.wait, seconds)

    @property
    def reads_terminal(self) -> bool:
        return self._input is None and has_terminal()

    def _defaults(self) -> dict[str, str]:
        """We read output as UTF-8, but on Windows, Python writes to a pipe in the code page."""
        return {"PYTHONIOENCODING": "utf-8"} if sys.platform == "win32" and self.capture else {}

    def _grouping(self) -> dict[str, Any]:
        options: dict[str, Any] = {"start_new_session": self.has_own_group}
        if sys.platform == "win32":
            from stallguard.process.job import CREATE_SUSPENDED

            group = subprocess.CREATE_NEW_PROCESS_GROUP if self.has_own_group else 0
            options["creationflags"] = CREATE_SUSPENDED | group
        return options
