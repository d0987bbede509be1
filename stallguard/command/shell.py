"""`stallguard shell`: stay an agent's parent, and write each hint to the stalled tool's stderr."""

import contextlib
import os
import select
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from stallguard import policy
from stallguard.channels import identify
from stallguard.command.agent import AgentSupervisor, Tell
from stallguard.command.agent_tree import AgentTree, is_shell
from stallguard.detect.decision import Verdict
from stallguard.detect.process_roles import Kind
from stallguard.process import messages
from stallguard.process.relay import STDERR, STDIN, write_all
from stallguard.process.start import Child
from stallguard.stall import Stall


class ShellSupervisor(AgentSupervisor):
    def __init__(
        self, argv: Sequence[str], child: Child, settings: policy.LiveConfig, lang: str | None
    ) -> None:
        has_operand = not all(word.startswith("-") for word in argv[1:])
        is_given_shell = is_shell(identify(argv))
        self._is_interactive = is_given_shell and os.isatty(STDIN) and not has_operand
        self._is_command = is_given_shell and not self._is_interactive
        tree = AgentTree(child.process.pid, child.marker, child, self._is_command)
        super().__init__(tree, settings, lang)

    def _is_spared(self, verdict: Verdict, stall: Stall) -> bool:
        """In `x=$(curl …)` an abort ends the shell that reads, but a person's own shell stays."""
        ends_root = any(each.pid == self._tree.root for each in verdict.scope.members)
        return (self._is_interactive and ends_root) or super()._is_spared(verdict, stall)

    @contextlib.contextmanager
    def _reach_agent(self, verdict: Verdict) -> Iterator[Tell | None]:
        with self._open_stderr(verdict) or contextlib.nullcontext() as stderr:

            def tell(text: str) -> None:
                assert stderr
                with contextlib.suppress(OSError):  # The agent has just stopped reading.
                    write_all(stderr.fileno(), messages.encoded(text))

            yield tell if stderr and self._may_write(stderr, verdict) else None

    def _open_stderr(self, verdict: Verdict) -> BinaryIO | None:
        """The tool's own. If that is dropped or filtered, that of the nearest process above it."""
        tool, doomed = verdict.download.owner.head, {each.pid for each in verdict.scope.members}
        stderr = messages.open_stderr([each.pid for each in (tool, *tool.ancestors)], doomed)
        return stderr or (open(STDERR, "wb", 0, closefd=False) if self._is_command else None)

    def _may_write(self, stderr: BinaryIO, verdict: Verdict) -> bool:
        if sys.platform != "win32" and not select.select([], [stderr], [], 0)[1]:
            return False  # It is a full pipe, which nobody reads.
        if self._is_command or not os.path.sameopenfile(stderr.fileno(), STDERR):
            return True
        # It is the agent's screen. Only a tool that writes there itself may get its hint there.
        return verdict.download.kind is not Kind.PROGRAM and not _is_full_screen()


def _is_full_screen() -> bool:
    """Whether a program has taken our terminal over, and reads it key by key."""
    if sys.platform != "win32" and os.isatty(STDERR):
        import termios

        _, _, _, local_modes, *_ = termios.tcgetattr(STDERR)
        return not local_modes & termios.ICANON
    return False
