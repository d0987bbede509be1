"""Take a `Snapshot` of a command's processes."""

import contextlib
import itertools
import re
import sys
from typing import NamedTuple

import psutil

from stallguard import sampling
from stallguard.channels import Step, identify, tool_of
from stallguard.channels.readers import Use
from stallguard.process.launch import shim_call
from stallguard.process.readers import output_use, readers_of, stages_after
from stallguard.process.tree import REFUSED, Entry, Tree
from stallguard.sampling import Reading
from stallguard.sampling.snapshot import Process, Snapshot

if sys.platform == "linux":
    from stallguard.sampling.linux import run_time

# Pipes can form a ring, so a pipeline is followed only this far.
MAX_STAGES = 16
# Variables that say where downloads come from, or go through.
_SOURCE_VARIABLE = re.compile(r"proxy|mirror|registry|index|download|binary|dist|endpoint", re.I)
_PORT = re.compile(r":(\d{1,5})(?=[/,|\s]|$)")


class _Known(NamedTuple):
    process: Process  # With its latest reading.
    step: Step
    run_time: int | None = None  # The CPU time that it had used before that reading.


class Sampler:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[Entry, _Known] = {}

    def sample(self, time: float, with_readings: bool = True) -> Snapshot:
        """Without readings it is only a list of the processes, and is fresh and quick."""
        known, processes = {}, []
        by_pid: dict[int, _Known] = {}
        for entry in self._tree.members(fresh=not with_readings):
            if entry.is_agent:
                processes.append(Process(entry.pid, entry.parent, (), is_agent=True))
            elif found := self._examine(entry, by_pid.get(entry.parent), with_readings):
                known[entry] = by_pid[entry.pid] = found
                processes.append(found.process._replace(has_own_guard=entry.has_own_guard))
        self._known = known
        steps = (each.step for each in known.values() if with_readings)
        has_daemon = any(tool_of(step).daemon(step, sys.platform) for step in steps)
        return Snapshot(time, tuple(processes), sampling.machine_bytes() if has_daemon else None)

    def _examine(self, entry: Entry, parent: _Known | None, with_reading: bool) -> _Known | None:
        """None if it has ended. A process that has not run since its last reading is unchanged."""
        known = self._known.get(entry)
        used = None
        if sys.platform == "linux":
            used = run_time(entry.pid)
        if known and used and used == known.run_time and _is_at_rest(known.process.reading):
            return known
        if (argv := _argv(entry.process)) is None:
            return None
        if not known or known.process.argv != argv:
            known = _first_look(entry, argv, parent)
        reading = _read(entry.process) if with_reading else None
        return _Known(known.process._replace(reading=reading), known.step, used)


def _first_look(entry: Entry, argv: tuple[str, ...], parent: _Known | None) -> _Known:
    """What does not change while a process runs one program."""
    step, env = identify(argv), {}
    with contextlib.suppress(*REFUSED):
        env = entry.process.environ()
    sources = (value for name, value in env.items() if _SOURCE_VARIABLE.search(name))
    wanted = tool_of(parent.step).child_variables.split() if parent else ()
    prints = tool_of(step).prints_file(step)
    process = Process(
        pid=entry.pid,
        parent=entry.parent,
        argv=argv,
        source_ports=tuple(sorted({int(port) for each in sources for port in _PORT.findall(each)})),
        variables=tuple((name, env[name]) for name in wanted if name in env),
        saves_output=prints and output_use(entry.pid).saves,
        readers=_readers(entry.pid) if prints and sys.platform == "linux" else None,
    )
    return _Known(process, step)


def _is_at_rest(reading: Reading | None) -> bool:
    """Whether only the process itself can change what this reading shows."""
    return reading is not None and not (reading.connections or reading.runnable or reading.opaque)


def _readers(pid: int) -> tuple[int, ...]:
    """The later stages of its pipeline, and a shell that takes their output, as in `$(…)`."""
    writers = (pid, *(stage.pid for stage in itertools.islice(stages_after(pid), MAX_STAGES)))
    readers = (each for writer in writers for each in readers_of(writer))
    return tuple(each.pid for each in readers if each.is_stage or each.use is not Use.READ)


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
