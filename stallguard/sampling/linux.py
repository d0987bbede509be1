"""Linux: bytes for each socket from sock_diag, and the rest from /proc."""

import contextlib
import functools
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from typing import Literal

import psutil

from stallguard.sampling import portable, sockdiag
from stallguard.sampling.reading import Connection, Reading, Wait, may_be_download
from stallguard.sampling.threads import STDERR, STDOUT, Doing, Reads, activities, content, protocol

assert sys.platform == "linux"

# Seconds between samples. An abort is late by no more, and watching takes under 1% of a core.
INTERVAL = 0.9
# Readings taken within this many seconds of each other share one list of sockets.
SHARED_FOR = 0.05

_CPU_CLOCK = 2
_SOCKET = re.compile(r"socket:\[(\d+)\]")


def read(process: psutil.Process) -> Reading:
    with process.oneshot():
        status = process.status()
        reading = Reading(
            cpu=portable.cpu(process),
            runnable=status in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP),
            wait=Wait.STOPPED
            if status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            else None,
        )
    folder = f"/proc/{process.pid}"
    try:
        files = _open_files(folder)
    except PermissionError:
        return reading._replace(connections=tuple(_likely_connections(process)), opaque=True)
    with contextlib.suppress(OSError):  # Some kernels are built without it.
        counters = content(f"{folder}/io").split()[1::2]  # Each line is a name and a number.
        read, written, _, _, loaded, stored, *_ = map(int, counters)
        reading = reading._replace(stored=stored, loaded=loaded, written=written, read=read)
        reading = reading._replace(logged=os.stat(f"{folder}/fd/2").st_size)
    doing = activities(process.pid, files)
    awaited = {each.fd for each in doing if isinstance(each, Reads)}
    connections, offline = _connections(process, files, awaited)
    sizes = list(_saved_sizes(folder, files)) if connections else []
    is_counted = all(each.received is not None for each in connections)
    return reading._replace(
        runnable=reading.runnable or Doing.WORK in doing,
        connections=connections,
        estimate=None if is_counted else portable.machine_received(),
        wait=reading.wait or next((wait for wait in Wait if wait in doing), None),
        listening=bool(awaited or doing & {Doing.ANYTHING, Doing.WORK}),
        offline=offline,
        saving=bool(sizes) if connections else None,
        file_size=sum(sizes) if connections else None,
        output=_output(files),
    )


def run_time(pid: int) -> int | None:
    """Nanoseconds of CPU time. It takes one system call, and stands still while it sleeps."""
    try:
        return time.clock_gettime_ns(~pid << 3 | _CPU_CLOCK)  # As clock_getcpuclockid(3) makes it.
    except OSError:
        return None


def _output(files: dict[int, str]) -> Literal["file", "pipe", "other"]:
    name = files.get(STDOUT, "")
    if name.startswith(("pipe:", "socket:")):
        return "pipe"
    return "file" if _is_file(name) else "other"


def _saved_sizes(folder: str, files: dict[int, str]) -> Iterator[int]:
    """The size of each file that is open for writing, and may be a download."""
    for fd, name in files.items():
        if fd > STDERR and _is_file(name) and may_be_download(name):
            with contextlib.suppress(OSError):  # It has just been closed.
                # The link's own permissions say how the file was opened.
                if os.lstat(f"{folder}/fd/{fd}").st_mode & stat.S_IWUSR:
                    yield os.stat(f"{folder}/fd/{fd}").st_size


def _is_file(name: str) -> bool:
    return name.startswith("/") and not name.startswith(("/dev/", "/proc/", "/sys/", "/memfd:"))


def _open_files(folder: str) -> dict[int, str]:
    files = {}
    for name in os.listdir(f"{folder}/fd"):
        try:
            files[int(name)] = os.readlink(f"{folder}/fd/{name}")
        except FileNotFoundError:
            continue
    return files


def _connections(
    process: psutil.Process, files: dict[int, str], awaited: set[int]
) -> tuple[tuple[Connection, ...], bool]:
    """Its connections, and whether it is certain to have no network socket."""
    # A socket on a standard stream leads to the command's caller, and is no download.
    sockets = ((fd, _SOCKET.fullmatch(name)) for fd, name in files.items() if fd > STDERR)
    inodes = {fd: int(match[1]) for fd, match in sockets if match}
    if not inodes:
        return (), True
    try:
        table = _sockets(int(time.monotonic() / SHARED_FOR))
        listed = [table[inode] for inode in inodes.values() if inode in table]
        being_read = {inodes.get(fd) for fd in awaited}
        found = tuple(s.connection(s.inode in being_read) for s in listed if not s.listens)
    except OSError:
        return portable.connections(process), False
    others = {protocol(process.pid, fd) for fd, inode in inodes.items() if inode not in table}
    if b"UDP" in others:
        found += portable.connections(process, "udp")
    return found, not listed and others <= {b"UNI", b"NET"}


@functools.lru_cache(maxsize=1)
def _sockets(_moment: int) -> dict[int, sockdiag.Socket]:
    """Samples with the same `_moment` share one list."""
    return sockdiag.sockets()


def _likely_connections(process: psutil.Process) -> Iterator[Connection]:
    """Another user's descriptors are hidden, so take each outgoing socket that could be its own."""
    uid, age = process.uids().effective, time.time() - process.create_time()
    cgroup = None
    with contextlib.suppress(OSError):
        path = content(f"/proc/{process.pid}/cgroup").rpartition(b"0::")[2].strip()
        os.stat("/sys/fs/cgroup/cgroup.controllers")  # Only with cgroup v2 is an id an inode.
        cgroup = os.stat(b"/sys/fs/cgroup" + path).st_ino
    with contextlib.suppress(OSError):
        table = _sockets(int(time.monotonic() / SHARED_FOR)).values()
        served = {each.port for each in table if each.listens}
        for each in table:
            alike = each.uid == uid and (cgroup is None or each.cgroup in (None, cgroup))
            if alike and each.inode and each.port not in served and each.idle_seconds <= age:
                yield each.connection()
