"""One process of a command, and what its arguments say about it."""

import functools

from stallguard import channels
from stallguard.channels import Role, Step
from stallguard.channels.readers import SHELLS
from stallguard.channels.spec import Tool
from stallguard.sampling.reading import Reading
from stallguard.sampling.snapshot import Process

# Each of these asks every ecosystem, which is too slow to repeat at each sample.
is_helper = functools.lru_cache(maxsize=1024)(channels.is_helper)
relays = functools.lru_cache(maxsize=1024)(channels.relays)
asks = functools.lru_cache(maxsize=1024)(channels.asks)


class Member:
    def __init__(self, process: Process, step: Step, parent: "Member | None") -> None:
        self.process, self.step, self.parent = process, step, parent
        self.pid, self.argv, self.reading = process.pid, process.argv, process.reading or Reading()
        self.ancestors: tuple[Member, ...] = parent.lineage if parent else ()  # The nearest first.
        self.lineage: tuple[Member, ...] = (self, *self.ancestors)
        self.has_children = False

    @property
    def tool(self) -> Tool:
        return channels.tool_of(self.step)

    @property
    def is_shell(self) -> bool:
        return self.step.tool in (*SHELLS, "cmd") and not self.step.wrapped

    @property
    def fetches(self) -> bool:
        return self.step.role in (Role.DOWNLOAD, Role.BUILD)

    @property
    def prints_into_pipe(self) -> bool:
        return self.tool.prints_file(self.step) and self.reading.output != "file"

    @property
    def reads_substitution(self) -> bool:
        """As the shell does in `bash <(…)`."""
        return any(word.startswith(("/dev/fd/", "/proc/self/fd/")) for word in self.argv)
