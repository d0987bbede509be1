"""What a Linux process's threads are blocked on, from the system call that each of them is in."""

import contextlib
import enum
import os
import platform
import re
import sys
from typing import NamedTuple

from stallguard.sampling.reading import Wait

STDIN, STDOUT, STDERR = 0, 1, 2

# The calls' numbers on x86-64, then in the table that arm64 shares with newer architectures.
_CALLS = {
    "read": ("0 19", "63 65"),
    "receive": ("45 47", "207 212"),
    "write": ("1 20", "64 66"),
    "lock": ("72 73", "25 32"),
    "sleep": ("35 61 202 230 247", "95 98 101 115 260"),
    "select": ("23 270", "72"),
    "open": ("2 257", "56"),
    "poll": ("7 271", "73"),
    "epoll": ("232 281 441", "22 441"),
    # stat, pread, pwrite, fsync, getdents, mkdir, link, rename, unlink, chmod and their relatives
    "files": (
        "4 5 6 17 18 74 75 82 83 84 86 87 88 90 217 258 262 263 264 265 266 268 316 326 332",
        "34 35 36 37 38 53 61 67 68 79 80 82 83 276 285 291",
    ),
}
_COLUMN = {"x86_64": 0, "aarch64": 1, "riscv64": 1, "loongarch64": 1}.get(platform.machine())
_NAMES = {
    number.encode(): name
    for name, numbers in _CALLS.items()
    for number in ("" if _COLUMN is None else numbers[_COLUMN]).split()
}
_EPOLL_ENTRY = re.compile(rb"tfd:\s*(\d+) events:\s*(\w+)")
_EPOLLIN = 1
_FD_BYTES = 4  # A struct pollfd begins with its descriptor.
_PROTOCOL_LETTERS = 3


class Doing(enum.Enum):
    WORK = enum.auto()
    NOTHING = enum.auto()  # It waits for time, a child, another thread or another local program.
    ANYTHING = enum.auto()  # It may be waiting for the network.


class Reads(NamedTuple):
    """A thread waits on this one descriptor. Nothing waits so on an idle connection in a pool."""

    fd: int


Activity = Wait | Doing | Reads


def activities(pid: int, files: dict[int, str]) -> set[Activity]:
    """`files` is what each of the process's descriptors links to."""
    try:
        return {_activity(pid, int(thread), files) for thread in os.listdir(f"/proc/{pid}/task")}
    except OSError:
        return {Doing.ANYTHING}


def protocol(pid: int, fd: int) -> bytes:
    """The first three letters of a socket's protocol: TCP, UDP, UNI(X) or NET(LINK)."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname")[:_PROTOCOL_LETTERS]
    return b""


def content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _activity(pid: int, thread: int, files: dict[int, str]) -> Activity:
    number, *arguments = content(f"/proc/{pid}/task/{thread}/syscall").split()
    if not (call := _NAMES.get(number)):
        return Doing.WORK if number == b"running" else Doing.ANYTHING
    first, second = (int(each, 16) for each in arguments[:2])
    file = files.get(first, "")
    match call:
        case "lock":
            return Wait.LOCK
        case "read" if file == "/dev/tty":
            return Wait.PROMPT
        case "read" if file == files.get(STDIN):
            return Wait.INPUT
        case "read" if file.startswith("pipe:") or protocol(pid, first) == b"UNI":
            return Doing.NOTHING
        case "read" | "receive":
            return Reads(first)
        case "write" if first <= STDERR or not file.startswith("socket:"):
            return Wait.OUTPUT
        case "files":
            return Doing.WORK
        case "open" if thread == pid:  # In .NET, another thread is always opening a debug pipe.
            return Doing.WORK
        case "sleep":
            return Doing.NOTHING
        case "poll" if second == 0:  # A poll of no descriptor is how curl sleeps.
            return Doing.NOTHING
        case "poll" if second == 1:  # This is how Python and Java read with a timeout.
            return Reads(_polled_fd(pid, address=first))
        case "select" if first <= 1:  # Here it is a count: of no descriptor, or of stdin alone.
            return Wait.INPUT if first else Doing.NOTHING
        case "epoll" if files.get(STDIN, "").startswith(("/dev/pts/", "/dev/tty")):
            for polled, events in _EPOLL_ENTRY.findall(content(f"/proc/{pid}/fdinfo/{first}")):
                if int(events, 16) & _EPOLLIN and files.get(int(polled)) == files[STDIN]:
                    return Wait.INPUT
    return Doing.ANYTHING


def _polled_fd(pid: int, address: int) -> int:
    """poll's argument is a pointer. Reading it needs the same permission as seeing the call."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(address)
        return int.from_bytes(memory.read(_FD_BYTES), sys.byteorder)
