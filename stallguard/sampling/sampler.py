"""Take a `Snapshot` of a command's processes."""

import contextlib
import re
import sys
from collections.abc import Mapping

import psutil

from stallguard import channels, sampling
from stallguard.channels.readers import Use
from stallguard.process.launch import shim_call
from stallguard.process.readers import output_use, readers_of
from stallguard.process.tree import REFUSED, Entry, Tree
from stallguard.sampling import Reading
from stallguard.sampling.snapshot import Process, Snapshot

if sys.platform == "linux":
    from stallguard.sampling.linux import run_time

# Variables that say where downloads come from, or go through.
_SOURCE_VARIABLE = re.compile(r"proxy|mirror|registry|index|download|binary|dist|endpoint", re.I)
_PORT = re.compile(r":(\d{1,5})(?=[/,|\s]|$)")


class _Known:
    """What does not change while a process runs one program, and so is found out only once."""

    def __init__(self, entry: Entry, argv: tuple[str, ...], parent: "_Known | None") -> None:
        step = channels.identify(argv)
        tool = channels.tool_of(step)
        self.has_daemon = tool.daemon(step, sys.platform)
        self.saves_output = tool.prints_file(step) and output_use(entry.pid).saves
        self.readers = _readers(entry.pid) if tool.prints_file(step) else None
        self.argv = argv
        self.reading: Reading | None = None  # The latest,
        self.run_time: int | None = None  # and the CPU time that it had used before that reading.
        env = {}
        with contextlib.suppress(*REFUSED):
            env = entry.process.environ()
        self.source_ports = source_ports(env)
        self.child_variables: set[str] = {*tool.child_variables.split()}
        wanted = sorted(parent.child_variables & env.keys()) if parent else ()
        self.variables: tuple[tuple[str, str], ...] = tuple((name, env[name]) for name in wanted)


class Sampler:
    def __init__(self, tree: Tree, has_terminal: bool = False) -> None:
        self._tree = tree
        self._known: dict[Entry, _Known] = {}

    def sample(self, time: float, with_readings: bool = True) -> Snapshot:
        """Without readings it is only a list of the processes, and is fresh and quick."""
        known, processes = {}, []
        by_pid: dict[int, _Known] = {}
        for entry in self._tree.members(fresh=not with_readings):
            if entry.is_agent:
                processes.append(Process(entry.pid, entry.parent, (), is_agent=True))
                continue
            if not (facts := self._examine(entry, by_pid.get(entry.parent), with_readings)):
                continue
            known[entry] = by_pid[entry.pid] = facts
            process = Process(
                pid=entry.pid,
                parent=entry.parent,
                argv=facts.argv,
                reading=facts.reading if with_readings else None,
                source_ports=facts.source_ports,
                variables=facts.variables,
                saves_output=facts.saves_output,
                has_own_guard=entry.has_own_guard,
                readers=facts.readers,
            )
            processes.append(process)
        self._known = known
        machine_bytes = None
        if with_readings and any(each.has_daemon for each in known.values()):
            machine_bytes = sampling.machine_bytes()
        return Snapshot(time, tuple(processes), machine_bytes)

    def _examine(self, entry: Entry, parent: _Known | None, with_reading: bool) -> _Known | None:
        """None if it has ended. A process that has not run since its last reading is unchanged."""
        facts = self._known.get(entry)
        used = run_time(entry.pid) if sys.platform == "linux" else None
        if facts and used and used == facts.run_time and _is_at_rest(facts.reading):
            return facts
        if (argv := _argv(entry.process)) is None:
            return None
        if not facts or facts.argv != argv:
            facts = _Known(entry, argv, parent)
        if with_reading:
            facts.reading, facts.run_time = _read(entry.process), used
        return facts


def _is_at_rest(reading: Reading | None) -> bool:
    """Whether only the process itself can change what this reading shows."""
    return reading is not None and not (reading.connections or reading.runnable or reading.opaque)


def _readers(pid: int) -> tuple[int, ...] | None:
    """The later stages of its pipeline, and a shell that takes their output, as in `$(…)`."""
    if sys.platform != "linux":
        return None
    found: list[int] = []
    while (readers := readers_of(pid)) and readers[-1].pid not in found:
        found += [each.pid for each in readers if each.is_stage or each.use is not Use.READ]
        if not readers[-1].is_stage:
            break
        pid = readers[-1].pid
    return tuple(found)


def source_ports(env: Mapping[str, str]) -> tuple[int, ...]:
    values = [value for name, value in env.items() if _SOURCE_VARIABLE.search(name)]
    return tuple(sorted({int(port) for value in values for port in _PORT.findall(value)}))


def _argv(process: psutil.Process) -> tuple[str, ...] | None:
    """None if the process has just ended. A shim counts as the tool in whose place it stands."""
    try:
        try:
            argv = process.cmdline()
            return tuple(shim_call(argv) or argv)
        except psutil.AccessDenied:
            return (process.name(),)
    except REFUSED:
        return None


def _read(process: psutil.Process) -> Reading | None:
    try:
        reading = sampling.read(process)
        return reading._replace(memory=process.memory_info().rss if reading.connections else None)
    except psutil.AccessDenied:
        return Reading(opaque=True)
    except REFUSED:  # It has just ended.
        return None
