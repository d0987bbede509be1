"""One look at one process. Counters only ever grow, and one that is missing means unknown."""

import enum
from collections.abc import Hashable
from typing import Literal, NamedTuple

Phase = Literal["connecting", "waiting", "transfer"]

# No more than this arrives before the first byte of a reply: a proxy's greeting, certificates.
HANDSHAKE = 16 << 10


class Wait(enum.Enum):
    """What a process is blocked on, where that is not the network."""

    STOPPED = enum.auto()
    LOCK = enum.auto()
    PROMPT = enum.auto()  # it opened the terminal to ask, as git and ssh do for a password
    INPUT = enum.auto()  # its standard input
    OUTPUT = enum.auto()  # the reader of its output, who is not keeping up


class Connection(NamedTuple):
    key: Hashable
    received: int | None = None
    sent: int = 0
    phase: Phase | None = None
    open: bool = True  # the peer may still send
    unread: int = 0
    port: int = 0  # the peer's
    unsent: int = 0  # written to it, and not yet acknowledged
    local: bool = False  # it is known to stay on this machine


class Reading(NamedTuple):
    cpu: float = 0
    runnable: bool = False  # it is running, or wants to, or is at work on files
    stored: int = 0  # bytes written to disk
    loaded: int = 0  # bytes read from disk
    written: int = 0  # bytes written anywhere, output included
    logged: int = 0  # the size of the file that its errors go to, if they go to one
    connections: tuple[Connection, ...] = ()
    # Stands in for connections that have no count. It counts their bytes, and others too.
    estimate: int | None = None
    wait: Wait | None = None
    listening: bool = True  # false if every thread is known to wait for something else
    offline: bool = False  # it is known to have no network socket
    opaque: bool = False  # it is another user's, so a prompt of its would not show
