"""A step with its folder and variables: what a channel needs to find its sources."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

from stallguard.channels.spec import SHIM_MARKER
from stallguard.parsing.step import Step

MAX_FILE = 1 << 20
# Far more than any tool needs to print its configuration, even on a busy machine.
ASK_SECONDS = 10


class Context(NamedTuple):
    step: Step
    cwd: Path
    env: Mapping[str, str]
    nested: bool = False  # Another command started it, so its words cannot be changed.
    outer: "Context | None" = None  # Of that other command, if it is known.
    started: float = 0  # When the step started, as time.time() gives it. 0 if unknown.

    def __repr__(self) -> str:
        return f"Context({self.step!r})"  # The variables may hold credentials.

    def which(self, program: str) -> str | None:
        """The real program of that name, never a shim."""
        if os.path.dirname(program):
            path = self.cwd / os.path.expanduser(program)
            if not (path.parent / SHIM_MARKER).exists():
                return shutil.which(path) and str(path)
        folders = [self.cwd / folder for folder in os.get_exec_path(self.env)]
        real = [str(folder) for folder in folders if not (folder / SHIM_MARKER).exists()]
        return shutil.which(os.path.basename(program), path=os.pathsep.join(real))

    def ask(self, *arguments: str, env: Mapping[str, str] = {}) -> str | None:
        """The answer of the step's own tool, started as the step started it."""
        step = self.step
        return self.answer([*step.argv[step.program : step.start], *arguments], env)

    def answer(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> str | None:
        """The output of a quick, local command. None unless it succeeds."""
        done = self._run(argv, env, "")
        return done.stdout if done and done.returncode == 0 else None

    def run(self, argv: Sequence[str], env: Mapping[str, str] = {}, stdin: str = "") -> str | None:
        """As `answer`, but empty if the command fails, and None only if it cannot be run."""
        done = self._run(argv, env, stdin)
        return None if done is None else "" if done.returncode else done.stdout

    def fails(self, *arguments: str, env: Mapping[str, str] = {}) -> bool:
        """Whether the step's own tool can be run with these arguments, and then fails."""
        step = self.step
        done = self._run([*step.argv[step.program : step.start], *arguments], env, "")
        return done is not None and done.returncode != 0

    def _run(
        self, argv: Sequence[str], env: Mapping[str, str], stdin: str
    ) -> "subprocess.CompletedProcess[str] | None":
        if not (program := self.which(argv[0])):
            return None
        try:
            return subprocess.run(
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

    def within(self, *options: str) -> "Context":
        """The same, in the folder that the last of these options names."""
        folder = self.cwd.joinpath(*self.step.arguments.values(*options)[-1:])
        return self._replace(cwd=folder) if folder.is_dir() else self  # It may have gone there.

    def variable(self, *names: str) -> str:
        """The value of the first of these variables that is set, in either letter case."""
        values = (self.env.get(each) for name in names for each in (name, name.upper()))
        return next(filter(None, values), "")

    def paths(self, name: str) -> list[Path]:
        """Where a file may be. `~` and variables are expanded. A bare name is sought upwards."""
        if name.startswith("~"):
            home = self.variable("HOME", "USERPROFILE") or os.path.expanduser("~")
            return [Path(home + name[1:])]
        if name.startswith(("$", "/")):
            expanded = Template(name).safe_substitute(self.env)
            return [] if expanded.startswith("$") else [self.cwd / expanded]
        return [folder / name for folder in (self.cwd, *self.cwd.parents)] if name else []

    def texts(self, *names: str) -> list[str]:
        """The text of each of these files that exists, in order. See `paths` and `read`."""
        found = (self.read(path) for name in names for path in self.paths(name))
        return list(filter(None, found))

    def read(self, path: Path | str, limit: int = MAX_FILE) -> str:
        """The ASCII in a file, which is the same whether it is saved as UTF-8, UTF-16 or GBK."""
        try:
            if not (path := self.cwd / path).is_file():  # Reading a pipe or a device could block.
                return ""
            with path.open("rb") as file:
                text = file.read(limit).replace(b"\0", b"").decode("ascii", "ignore")
            return text.replace("\r\n", "\n").replace("\r", "\n")
        except (OSError, ValueError):
            return ""

    def netrc(self) -> str:
        return "\n".join(self.texts("$NETRC", "~/.netrc", "~/_netrc"))

    def netrc_hosts(self) -> list[str]:
        """The hosts that have a login in .netrc. "" stands for a default login, which all get."""
        return re.findall(r"(?m)\bmachine\s+([^\s:]+)|^\s*default\b", self.netrc().lower())
