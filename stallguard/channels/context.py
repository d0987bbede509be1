"""A step with its folder and variables: what a channel needs to find its sources.

Shims load this module before each download, so slow imports wait until they are needed.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stallguard.channels.spec import SHIM_MARKER
from stallguard.parsing.step import Step

if TYPE_CHECKING:
    from pathlib import Path

MAX_FILE = 1 << 20
# Far more than any tool needs to print its configuration, even on a busy machine.
ASK_SECONDS = 10
# A file's time comes from a coarser clock, and can be this many seconds early.
_CLOCK_TICK = 0.02


class Context(NamedTuple):
    step: Step
    cwd: "Path"
    env: Mapping[str, str]
    nested: bool = False  # Another command started it, so its words cannot be changed.
    outer: "Context | None" = None  # Of that other command, if it is known.
    started: float = 0  # When the step started, as time.time() gives it. 0 if unknown.

    def __repr__(self) -> str:
        return f"Context({self.step!r})"  # The variables may hold credentials.

    def which(self, program: str) -> str | None:
        """The real program of that name, never a shim."""
        import shutil

        if os.path.dirname(program):
            path = self.cwd / os.path.expanduser(program)
            if not (path.parent / SHIM_MARKER).exists():
                return shutil.which(path) and str(path)
        folders = [self.cwd / folder for folder in os.get_exec_path(self.env)]
        real = [str(folder) for folder in folders if not (folder / SHIM_MARKER).exists()]
        return shutil.which(os.path.basename(program), path=os.pathsep.join(real))

    def ask(self, *arguments: str, env: Mapping[str, str] = {}) -> str | None:
        """The answer of the step's own tool, started as the step started it."""
        return self.answer([*self.step.argv[self.step.program : self.step.start], *arguments], env)

    def fails(self, *arguments: str, env: Mapping[str, str] = {}) -> bool:
        """Whether the step's own tool can be run with these arguments, and then fails."""
        program = self.step.argv[self.step.program : self.step.start]
        return self.answer([*program, *arguments], env, if_failed="failed") == "failed"

    def answer(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] = {},
        stdin: str = "",
        if_failed: str | None = None,
    ) -> str | None:
        """The output of a quick, local command. None if it cannot be run."""
        import subprocess

        if not (program := self.which(argv[0])):
            return None
        try:
            done = subprocess.run(
                [program, *argv[1:]],
                cwd=self.cwd,
                env={**self.env, **env},
                input=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
                timeout=ASK_SECONDS,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
        return if_failed if done.returncode else done.stdout

    def within(self, *options: str) -> "Context":
        """The same, in the folder that the last of these options names."""
        folder = self.cwd.joinpath(*self.step.arguments.values(*options)[-1:])
        return self._replace(cwd=folder) if folder.is_dir() else self  # It may have gone there.

    def variable(self, *names: str) -> str:
        """The value of the first of these variables that is set, in either letter case."""
        values = (self.env.get(each) for name in names for each in (name, name.upper()))
        return next(filter(None, values), "")

    def paths(self, name: str) -> "list[Path]":
        """Where a file may be. `~` and variables are expanded. A bare name is sought upwards."""
        if name.startswith("~"):
            home = self.variable("HOME", "USERPROFILE") or os.path.expanduser("~")
            return [self.cwd / (home + name[1:])]
        if name.startswith(("$", "/")):
            expanded = re.sub(r"\$(\w+)", lambda found: self.env.get(found[1], found[0]), name)
            return [] if expanded.startswith("$") else [self.cwd / expanded]
        return [folder / name for folder in (self.cwd, *self.cwd.parents)] if name else []

    def texts(self, *names: str) -> list[str]:
        """The text of each of these files that exists, in order. See `paths` and `read`."""
        found = (self.read(path) for name in names for path in self.paths(name))
        return list(filter(None, found))

    def read(self, path: "Path | str", limit: int = MAX_FILE) -> str:
        """The ASCII in a file, which is the same whether it is saved as UTF-8, UTF-16 or GBK."""
        try:
            if not (path := self.cwd / path).is_file():  # Reading a pipe or a device could block.
                return ""
            with path.open("rb") as file:
                text = file.read(limit).replace(b"\0", b"").decode("ascii", "ignore")
            return text.replace("\r\n", "\n").replace("\r", "\n")
        except (OSError, ValueError):
            return ""

    def is_new(self, path: "Path") -> bool:
        """Whether a file is there, and has been written since the step started."""
        try:
            return 0 < self.started <= path.stat().st_mtime + _CLOCK_TICK
        except (OSError, ValueError):
            return False

    def nearest(self, name: str) -> "Path | None":
        """The project's file of this name, in the step's folder or above it."""
        return next((path for path in self.paths(name) if path.is_file()), None)

    def text(self, name: str) -> str:
        """The text of that file, or "" if there is none."""
        return self.read(path, limit=-1) if (path := self.nearest(name)) else ""

    def netrc(self) -> str:
        return "\n".join(self.texts("$NETRC", "~/.netrc", "~/_netrc"))

    def netrc_hosts(self) -> list[str]:
        """The hosts that have a login in .netrc. "" stands for a default login, which all get."""
        return re.findall(r"(?m)\bmachine\s+([^\s:]+)|^\s*default\b", self.netrc().lower())
