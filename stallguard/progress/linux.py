"""Linux: bytes for each socket from sock_diag, and from /proc what each thread is blocked on."""

import contextlib
import functools
import os
import re
import sys
import time
from collections.abc import Iterator

import psutil

from stallguard.progress import portable, sockdiag
from stallguard.progress.reading import Connection, Reading, Wait

assert sys.platform == "linux"

INTERVAL = 0.4
# Readings taken within this many seconds of each other share one list of sockets.
SHARED_FOR = 0.05

# The system calls that a thread can be found in: their numbers on x86-64, then on arm64 and newer.
_CALLS = {
    "read": ((0, 19), (63, 65)),
    "write": ((1, 20), (64, 66)),
    "lock": ((72, 73), (25, 32)),
    "sleep": ((35, 61, 202, 230, 247), (95, 98, 101, 115, 260)),
    "select": ((23, 270), (72,)),
    "epoll": ((232, 281, 441), (22, 441)),
}
_COLUMN = {"x86_64": 0, "aarch64": 1, "riscv64": 1, "loongarch64": 1}.get(os.uname().machine)
_NAMES = {
    b"%d" % number: name
    for name, numbers in _CALLS.items()
    for number in (() if _COLUMN is None else numbers[_COLUMN])
}
_POLLED = re.compile(rb"tfd:\s*(\d+) events:\s*(\w+)")
_EPOLLIN = 1


def read(process: psutil.Process) -> Reading:
    with process.oneshot():
        status = process.status()
        reading = Reading(
            cpu=portable.cpu(process),
            runnable=status in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP),
            wait=Wait.STOPPED if status in (psutil.STATUS_STOPPED, "tracing-stop") else None,
        )
    folder = f"/proc/{process.pid}"
    try:
        files = _open_files(folder)
    except PermissionError:
        return reading._replace(connections=tuple(_likely_connections(process)), opaque=True)
    with contextlib.suppress(OSError):  # Some kernels are built without it.
        _, written, _, _, loaded, stored = map(int, _content(f"{folder}/io").split()[1:12:2])
        reading = reading._replace(stored=stored, loaded=loaded, written=written)
    connections, offline = _connections(process, files)
    return reading._replace(
        connections=connections,
        estimate=portable.machine_received()
        if any(each.received is None for each in connections)
        else None,
        wait=reading.wait or _wait(folder, files),
        offline=offline,
    )


def _open_files(folder: str) -> dict[int, str]:
    files = {}
    for name in os.listdir(f"{folder}/fd"):
        try:
            files[int(name)] = os.readlink(f"{folder}/fd/{name}")
        except FileNotFoundError:
            continue
    return files


def _connections(
    process: psutil.Process, files: dict[int, str]
) -> tuple[tuple[Connection, ...], bool]:
    """Its connections, and whether it is certain to have no network socket."""
    # A socket on a standard stream is the caller's channel, not a download.
    inodes = {fd: int(name[8:-1]) for fd, name in files.items() if name[:7] == "socket:" and fd > 2}
    if not inodes:
        return (), True
    try:
        table = _sockets(int(time.monotonic() / SHARED_FOR))
        listed = [table[inode] for inode in inodes.values() if inode in table]
        found = tuple(each.connection() for each in listed if not each.listens)
    except OSError:
        return portable.connections(process), False
    others = {_protocol(process.pid, fd) for fd, inode in inodes.items() if inode not in table}
    if b"UDP" in others:
        found += portable.connections(process, "udp")
    return found, not listed and others <= {b"UNI", b"NET"}


@functools.lru_cache(maxsize=1)
def _sockets(_moment: int) -> dict[int, sockdiag.Socket]:
    return sockdiag.sockets()


def _protocol(pid: int, fd: int) -> bytes:
    with contextlib.suppress(OSError):
        return os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname")[:3]
    return b""


def _likely_connections(process: psutil.Process) -> Iterator[Connection]:
    """Under sudo its files are hidden, so take each outgoing socket that could be its own."""
    uid, age = process.uids().effective, time.time() - process.create_time()
    cgroup = None
    with contextlib.suppress(OSError):
        path = _content(f"/proc/{process.pid}/cgroup").rpartition(b"0::")[2].strip()
        os.stat("/sys/fs/cgroup/cgroup.controllers")  # Only this layout gives an id for a path.
        cgroup = os.stat(b"/sys/fs/cgroup" + path).st_ino
    with contextlib.suppress(OSError):
        table = _sockets(int(time.monotonic() / SHARED_FOR)).values()
        served = {each.port for each in table if each.listens}
        for each in table:
            alike = each.uid == uid and (cgroup is None or each.cgroup in (None, cgroup))
            if alike and each.inode and each.port not in served and each.idle_seconds <= age:
                yield each.connection()


def _wait(folder: str, files: dict[int, str]) -> Wait | None:
    waits = set()
    try:
        for thread in os.listdir(f"{folder}/task"):
            waits.add(_thread_wait(folder, _content(f"{folder}/task/{thread}/syscall"), files))
    except OSError:
        return None
    for wait in (Wait.LOCK, Wait.PROMPT, Wait.INPUT, Wait.OUTPUT):
        if wait in waits:
            return wait
    return Wait.SLEEP if waits == {Wait.SLEEP} else None


def _thread_wait(folder: str, syscall: bytes, files: dict[int, str]) -> Wait | None:
    number, *arguments = syscall.split()
    if not (call := _NAMES.get(number)):
        return None
    fd = int(arguments[0], 16)
    file = files.get(fd, "")
    match call:
        case "lock":
            return Wait.LOCK
        case "read" if file == "/dev/tty":
            return Wait.PROMPT
        case "read" if file == files.get(0):
            return Wait.INPUT
        case "write" if fd <= 2 or not file.startswith("socket:"):
            return Wait.OUTPUT
        case "sleep":
            return Wait.SLEEP
        case "select" if fd <= 1:  # Here it is a count: of no descriptor, or of stdin alone.
            return Wait.INPUT if fd else Wait.SLEEP
        case "epoll" if files.get(0, "").startswith(("/dev/pts/", "/dev/tty")):
            for polled, events in _POLLED.findall(_content(f"{folder}/fdinfo/{fd}")):
                if int(events, 16) & _EPOLLIN and files.get(int(polled)) == files[0]:
                    return Wait.INPUT
    return None


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
