"""All that the decision knows, as plain data that can be saved and replayed."""

import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from stallguard.sampling.reading import Reading


class Limits(NamedTuple):
    budget: float  # Seconds that a download may go without progress.
    min_rate: float  # Bytes a second that count as progress.
    cap: float | None = None  # Seconds that a download may take in all.


class Watched(NamedTuple):
    """A command as it was started."""

    command: str | list[str]
    pid: int = 1
    argv: tuple[str, ...] = ()  # Of that process: for a line, the shell with the line.
    dialect: Literal["posix", "powershell"] = "posix"
    platform: str = sys.platform
    output_saved: bool = False  # Its stdout goes to a file, a shell or an archiver.
    # Who could answer a prompt. "possible": there is a terminal or a desktop. "likely": the
    # command also reads from that terminal and prints to it.
    person: Literal["none", "possible", "likely"] = "none"
    # It is an agent, which starts many commands. An abort then ends only the stalled tool.
    is_agent: bool = False


class Process(NamedTuple):
    pid: int
    parent: int
    argv: tuple[str, ...]
    reading: Reading | None = None  # None if it ended while it was being read.
    source_ports: tuple[int, ...] = ()  # Of the proxies and mirrors that its environment names.
    variables: tuple[tuple[str, str], ...] = ()  # Those by which a tool tells its own scripts.
    saves_output: bool = False  # Its stdout goes to a file, a shell or an archiver.
    has_own_guard: bool = False  # It is another guard inside this command, or is watched by one.
    is_agent: bool = False  # It is the agent, or a server that the agent has started for itself.
    # Who would take a part of the file that it prints for the complete file. None if unknown.
    readers: tuple[int, ...] | None = None


class Snapshot(NamedTuple):
    """The processes of one command at one moment, each parent before its children."""

    time: float  # When the sampling began, in seconds since the command did.
    processes: tuple[Process, ...]
    # Bytes that the machine has received or stored. It is read only for a daemon's client.
    machine_bytes: int | None = None
    dead_sources: tuple[int, ...] = ()  # The downloads, by pid, whose source has failed a probe.


OnSnapshot = Callable[[Watched, Limits, Snapshot], None]
