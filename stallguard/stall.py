"""A step as it was started, and what went wrong with it. Hints and retries start from these."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stallguard.parsing.step import FED_OPERAND, Step
from stallguard.redact import secrets_of

# No progress; too little of it; past maxSeconds; at a prompt; slow but alive; or it exited by
# itself because of the network.
Cause = Literal["silent", "trickle", "cap", "prompt", "question", "crawl", "network"]


@dataclass(frozen=True)
class Relative:
    """A process above or below a step, such as the script that started it."""

    step: Step
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    # It is in the step's process group, and under the same guard. So it is not the agent.
    in_command: bool = False


@dataclass(frozen=True, eq=False)
class Invocation:
    """One step of a command, with its folder and its variables."""

    step: Step
    command: str | Sequence[str] = field(repr=False)
    shell: str = "posix"  # The dialect of the shell in which a suggestion will be pasted.
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    started: float = 0  # No later than the step started, as time.time() gives it. 0 if unknown.
    live: Step | None = None  # The step's process, whose words the shell has expanded.
    inner: Relative | None = None  # The descendant that downloads, if it is not the tool itself.
    in_script: bool = False  # A script started it, and goes on if only this download is ended.
    parents: tuple[Relative, ...] = ()  # The processes above the step, the nearest first.

    @property
    def expanded(self) -> Step:
        """The step, with real values where the line had variables, or xargs added operands."""
        step, live = self.step, self.live
        if live and FED_OPERAND in live.arguments.operands and self.inner:
            live = self.inner.step
        words = (*step.argv, *step.arguments.operands)
        # A process that overwrites its arguments no longer shows its options, or their values.
        shown = {option.name for option in live.arguments.options} if live else set()
        is_whole = all(option.name in shown for option in step.arguments.options)
        if live and live.tool == step.tool and is_whole and any("$" in word for word in words):
            return live._replace(piped=step.piped, env=step.env)
        return step

    @property
    def secrets(self) -> set[str]:
        return secrets_of(self.command, os.environ if self.env is None else self.env)


@dataclass(frozen=True, eq=False)
class Stall:
    """A download that went wrong, as the guard saw it."""

    invocation: Invocation
    seconds: float = 0  # The budget.
    elapsed: float = 0
    cause: Cause = "silent"
    aborted: bool = True
    phase: Literal["connecting", "waiting", "transfer"] | None = None
    peers: tuple[tuple[str, int], ...] = ()  # Addresses and ports, the best suspect first.
    quiet: float = 0  # Seconds without progress.
    received: int | None = None  # Bytes.
    rate: float | None = None  # Bytes per second.
    partial_files: tuple[str, ...] = ()  # Where its unfinished files were moved.
