"""What one sample shows of one process. Counters only grow, and None means unknown, never zero."""

import enum
import re
from collections.abc import Hashable
from typing import Literal, NamedTuple

Phase = Literal["connecting", "waiting", "transfer"]

# No more than this arrives before the first byte of a reply: a proxy's greeting, certificates.
HANDSHAKE = 16 << 10
# Files that programs keep open for writing all the time: logs, locks, databases, a JVM's counters.
_NO_DOWNLOAD = re.compile(r"[./-](log|lock|lck|pid|db|sqlite3?|wal|shm)$|/hsperfdata_")


class Wait(enum.Enum):
    """What a process is blocked on, where that is not the network."""

    STOPPED = "stopped"
    LOCK = "lock"
    PROMPT = "prompt"  # It opened the terminal to ask, as git and ssh do for a password.
    INPUT = "input"  # Its standard input.
    OUTPUT = "output"  # The reader of its output, which is not keeping up.


class Connection(NamedTuple):
    key: Hashable  # Tells it from the other connections of the command, in every sample.
    received: int | None = None
    sent: int = 0
    phase: Phase | None = None
    open: bool = True  # The peer may still send.
    unread: int = 0  # Bytes that have arrived, and that the process has not read yet.
    port: int = 0  # The peer's.
    unsent: int = 0  # Bytes that the process has written, and the peer has not acknowledged yet.
    local: bool = False  # It is known to stay on this machine.
    address: str = ""  # The peer's. A hint uses it, and a recording leaves it out.
    is_being_read: bool = False  # A thread is blocked on this one connection, so it is not idle.


class Reading(NamedTuple):
    cpu: float = 0  # Seconds.
    memory: int | None = None  # Resident bytes. It is the one figure here that may fall.
    runnable: bool = False  # It is running, waiting for a core, or working on files.
    written: int | None = None  # Bytes written to anything: files, pipes, the terminal.
    read: int | None = None  # Bytes read from files and pipes.
    stored: int = 0  # Bytes written to disk.
    loaded: int = 0  # Bytes read from disk.
    logged: int = 0  # The size of the file that its errors go to, if they go to one.
    connections: tuple[Connection, ...] = ()
    # These two are for connections that have no count of their own.
    received: int | None = None  # A total that stands for all of them, as for a daemon's client.
    estimate: int | None = None  # A total that includes others' bytes too, such as the machine's.
    wait: Wait | None = None
    listening: bool | None = None  # Whether any of its threads may be waiting for the network.
    offline: bool = False  # It is known to have no network socket.
    saving: bool | None = None  # It has a file open for writing, other than a log or a lock.
    file_size: int | None = None  # The total size of those files.
    output: Literal["file", "pipe", "other"] | None = None  # Where its stdout goes.
    opaque: bool = False  # It is another user's, so a prompt of its would not show.


def may_be_download(path: str) -> bool:
    """Whether a file that is open for writing counts for `Reading.saving`."""
    return not _NO_DOWNLOAD.search(path)
