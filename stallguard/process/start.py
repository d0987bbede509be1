"""Start a command so that all of its processes can be found later."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from stallguard.process.relay import Pipes, ThreadedPipes
from stallguard.process.signals import Relay, in_foreground

# Names the call in its processes' environment, which an orphan keeps when it loses its parent.
MARKER = "STALLGUARD_CALL"

Folder = str | os.PathLike[str] | None


class Child:
    """A command, from `__enter__` on. Without `capture` it has our streams and gets our signals."""

    def __init__(
        self,
        argv: list[str] | str,
        marker: str,
        cwd: Folder,
        env: Mapping[str, str],
        input: bytes | None,
        capture: bool,
    ) -> None:
        self.argv, self.marker, self.cwd, self.env = argv, marker, cwd, env
        self.capture = capture
        # A group of its own keeps `kill 0` from the caller, but would cost it the terminal.
        self.has_own_group = capture and (sys.platform == "win32" or not in_foreground())
        self._input = input
        self._signals = Relay()

    def __enter__(self) -> "Child":
        pipe = subprocess.PIPE if self.capture else None
        with contextlib.ExitStack() as stack:
            if not self.capture:
                stack.enter_context(self._signals.installed())
            self.process = subprocess.Popen(
                self.argv,
                bufsize=0,
                cwd=self.cwd,
                env={**self.env, MARKER: self.marker},
                stdin=None if self._input is None else subprocess.PIPE,
                stdout=pipe,
                stderr=pipe,
                close_fds=self.capture,  # Else make's job server and <(...) are the command's too.
                **self._grouping(),
            )
            try:
                if sys.platform == "win32":
                    from stallguard.process.job import Job

                    self.job = stack.enter_context(Job(self.process.pid))
                self.pipes = (ThreadedPipes if os.name == "nt" else Pipes)(
                    self.process, self._input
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
        return self._signals.wait(self.process, self.pipes.wait, seconds)

    @property
    def reads_terminal(self) -> bool:
        return self._input is None and os.isatty(0)

    def _grouping(self) -> dict[str, Any]:
        options: dict[str, Any] = {"start_new_session": self.has_own_group}
        if sys.platform == "win32":
            from stallguard.process.job import CREATE_SUSPENDED

            group = subprocess.CREATE_NEW_PROCESS_GROUP if self.has_own_group else 0
            options["creationflags"] = CREATE_SUSPENDED | group
        return options
