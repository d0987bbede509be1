"""Tell an agent and its servers, which are left alone, from the commands that it runs.

- The agent is the root, or what launchers lead to from there, as in `npx`, then `sh`, then `node`.
- Whatever it starts without a shell is part of it: MCP servers, a sandbox, its own `git`. A
  server may have launchers too, such as a version manager's script.
- A shell is a command, and so is all that a shell starts or becomes.
"""

import functools
import os
import stat
import time

from stallguard.channels import Role, Step, identify
from stallguard.command.steps import is_launcher
from stallguard.detect.protected import must_finish
from stallguard.parsing.wrappers import POSIX_SHELLS, POWERSHELLS
from stallguard.process.start import MARKER, Child
from stallguard.process.tree import Entry, Tree


class AgentTree(Tree):
    """`is_command` says that the root is no agent, but a shell with a line or a script."""

    def __init__(
        self, root: int, marker: str, child: Child | None = None, is_command: bool = False
    ) -> None:
        super().__init__(root, marker, child)
        self._is_command = is_command
        self._commands: set[Entry] = set()  # They stay commands, whatever they exec.
        self._scripts: set[Entry] = set()  # The agent has started them without a shell.

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)  # Another thread waits for the agent.

    def _mark(self, members: list[Entry]) -> None:
        super()._mark(members)
        if self._is_command:
            return
        self._commands.intersection_update(members)
        self._scripts.intersection_update(members)
        launchers = set()
        for entry in members:
            parent, step = self.member(entry.parent), _step(tuple(entry.argv))
            if parent and parent.is_agent and _is_script(step) and not _was_shell(entry, parent):
                self._scripts.add(entry)
            is_top = entry.pid == self.root or entry in self._scripts
            if is_top or (parent in launchers and _shares_input(entry)):
                is_tool = step.role is not Role.OTHER and not is_launcher(step) and bool(parent)
                entry.is_agent = not (is_shell(step) or is_tool or must_finish(step))
                if is_shell(step) or (entry.is_agent and (is_launcher(step) or step.wrapped)):
                    launchers.add(entry)
            elif parent:  # An orphan keeps the mark that it had.
                if not parent.is_agent or is_shell(step) or _was_shell(entry, parent):
                    self._commands.add(entry)
                entry.is_agent = entry not in self._commands


def is_shell(step: Step) -> bool:
    """cmd.exe is left out, because MCP servers on Windows are started through it."""
    return step.tool.lstrip("-") in (*POSIX_SHELLS, *POWERSHELLS) and not step.wrapped


def _is_script(step: Step) -> bool:
    return is_shell(step) and any(step.argv[1:2]) and not step.argv[1].startswith("-")


def _was_shell(entry: Entry, parent: Entry) -> bool:
    """A shell becomes its last command, often before we see it. It then names that in `_`.

    After `env -i`, that and our marker are gone. An MCP server may lack both too, but it is fed
    through its stdin.
    """
    if MARKER in entry.env or "_" in entry.env:
        return entry.env.get("_") not in (None, parent.env.get("_"))
    try:
        return bool(entry.argv) and stat.S_ISCHR(os.stat(f"/proc/{entry.pid}/fd/0").st_mode)
    except OSError:  # Only Linux shows it.
        return False


def _shares_input(entry: Entry) -> bool:
    """False for the later stages of a pipeline. Only Linux shows it."""
    try:
        return os.path.samefile(f"/proc/{entry.pid}/fd/0", f"/proc/{entry.parent}/fd/0")
    except OSError:
        return True


@functools.lru_cache(maxsize=1024)
def _step(argv: tuple[str, ...]) -> Step:
    return identify(argv)
