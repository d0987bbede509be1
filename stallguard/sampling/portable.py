"""What psutil shows everywhere: connections without their bytes, and the machine's totals."""

import contextlib
import socket
import sys
from collections.abc import Iterable
from typing import Any

import psutil

from stallguard.sampling.reading import Connection, Reading, Wait

INTERVAL = 0.5

_DNS = 53


def read(process: psutil.Process) -> Reading:
    sockets = process.net_connections()
    # On Windows, a status costs a list of all processes, and no signal stops one.
    is_stopped = sys.platform != "win32" and process.status() == psutil.STATUS_STOPPED
    wait = Wait.STOPPED if is_stopped else None
    return Reading(cpu(process), connections=_connected(sockets), offline=not sockets, wait=wait)


def cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def connections(process: psutil.Process, kind: str = "inet") -> tuple[Connection, ...]:
    return _connected(process.net_connections(kind))


def _connected(sockets: Iterable[Any]) -> tuple[Connection, ...]:
    """Each is keyed by its protocol and local port."""
    found = []
    for each in sockets:
        if not each.raddr or not each.laddr:
            continue
        is_tcp = each.type == socket.SOCK_STREAM
        key = ("tcp" if is_tcp else "udp", each.laddr.port)
        peer = Connection(key, port=each.raddr.port, address=each.raddr.ip.removeprefix("::ffff:"))
        if each.status == psutil.CONN_SYN_SENT or (not is_tcp and peer.port == _DNS):
            found.append(peer._replace(received=0, phase="connecting"))
        else:
            is_open = not is_tcp or each.status == psutil.CONN_ESTABLISHED
            found.append(peer._replace(open=is_open, local=each.raddr.ip == each.laddr.ip))
    return tuple(found)


def machine_received() -> int | None:
    """None if a sandbox hides the total."""
    with contextlib.suppress(OSError, RuntimeError):
        return sum(card.bytes_recv for card in psutil.net_io_counters(pernic=True).values())
    return None


def machine_bytes() -> int | None:
    """Bytes received and bytes written to disk, by all processes. None if either is hidden."""
    with contextlib.suppress(OSError, RuntimeError):
        received, disks = machine_received(), psutil.disk_io_counters()
        if received is not None:
            return received + (disks.write_bytes if disks else 0)
    return None
