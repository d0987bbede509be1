"""One process of a command, and what its arguments say about it."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from stallguard import channels
from stallguard.channels import Role, Step
from stallguard.parsing.wrappers import POSIX_SHELLS, POWERSHELLS
from stallguard.sampling.reading import Reading
from stallguard.sampling.snapshot import Process

_SHELLS = (*POSIX_SHELLS, *POWERSHELLS, "cmd")


class Traits(NamedTuple):
    is_helper: bool  # It only moves bytes for the downloader that started it.
    relays: bool  # It may do so with no socket of its own, and so may its children.
    asks: bool  # It asks for a password.


@functools.lru_cache(maxsize=1024)
def _traits(argv: tuple[str, ...]) -> Traits:
    """Every channel is asked, which is too slow to repeat at each sample."""
    step = channels.identify(argv)
    return Traits(channels.is_helper(step), channels.relays(step), channels.asks(step))


@dataclass(eq=False)
class Member:
    """One process of the command."""

    process: Process
    step: Step
    parent: "Member | None"
    has_children: bool = False
    ancestors: tuple["Member", ...] = field(init=False)  # The nearest comes first.

    def __post_init__(self) -> None:
        self.ancestors = (self.parent, *self.parent.ancestors) if self.parent else ()

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def argv(self) -> tuple[str, ...]:
        return self.process.argv

    @property
    def traits(self) -> Traits:
        return _traits(self.argv)

    @property
    def reading(self) -> Reading:
        return self.process.reading or Reading()

    @property
    def is_shell(self) -> bool:
        return self.step.tool in _SHELLS and not self.step.wrapped

    @property
    def fetches(self) -> bool:
        return self.step.role in (Role.DOWNLOAD, Role.BUILD)

    @property
    def reads_substitution(self) -> bool:
        """As the shell does in `bash <(…)`."""
        return any(word.startswith(("/dev/fd/", "/proc/self/fd/")) for word in self.argv)

    def is_under(self, other: "Member") -> bool:
        return other is self or other in self.ancestors
