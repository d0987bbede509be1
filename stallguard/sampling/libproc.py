"""What macOS's libproc shows of a process: its open files and sockets, and its use of the disk.

The layouts are those of XNU's sys/proc_info.h and sys/resource.h. Each call returns at once, and
works on the user's own processes with no privilege.
"""

import ctypes
import functools
import os
import struct
from typing import NamedTuple

_LIST_FDS = 1  # PROC_PIDLISTFDS
_VNODE_PATH_INFO, _SOCKET_INFO = 2, 3  # PROC_PIDFD*
_VNODE, _SOCKET, _PIPE = 1, 2, 6  # PROX_FDTYPE_*
_RUSAGE_INFO_V2 = 2
_FWRITE = 2
_SOCKINFO_TCP = 2

_FD = struct.Struct("=iI")  # proc_fdinfo: number, type
_FILE = struct.Struct("=I24xH82xq56x1024s")  # vnode_fdinfowithpath: flags, mode, size, path
# socket_fdinfo: the receive buffer's bytes, the kind, and the local port in network order
_SOCKET_FD = struct.Struct("=208xI44xI8x2s522x")
_RUSAGE = struct.Struct("=144xQQ")  # rusage_info_v2: bytes read from disk, and written to it


class OpenFile(NamedTuple):
    path: str
    mode: int  # As in st_mode.
    size: int
    is_writable: bool


class Descriptors(NamedTuple):
    files: dict[int, OpenFile]
    pipes: set[int]
    unread: dict[int, int]  # For each TCP socket, by its local port.


def descriptors(pid: int) -> Descriptors:
    """They are empty for a process that has ended, or is another user's."""
    library, found = _library(), Descriptors({}, set(), {})
    no_argument = ctypes.c_uint64(0)
    size = max(library.proc_pidinfo(pid, _LIST_FDS, no_argument, None, 0), 0)
    buffer = ctypes.create_string_buffer(size)
    filled = max(library.proc_pidinfo(pid, _LIST_FDS, no_argument, buffer, size), 0)
    for fd, kind in _FD.iter_unpack(buffer.raw[:filled]):
        if kind == _PIPE:
            found.pipes.add(fd)
        elif kind == _VNODE and (data := _describe(pid, fd, _VNODE_PATH_INFO, _FILE.size)):
            flags, mode, length, path = _FILE.unpack(data)
            name = os.fsdecode(path.partition(b"\0")[0])
            found.files[fd] = OpenFile(name, mode, length, bool(flags & _FWRITE))
        elif kind == _SOCKET and (data := _describe(pid, fd, _SOCKET_INFO, _SOCKET_FD.size)):
            unread, socket_kind, port = _SOCKET_FD.unpack(data)
            if socket_kind == _SOCKINFO_TCP:
                found.unread[int.from_bytes(port, "big")] = unread
    return found


def disk_bytes(pid: int) -> tuple[int, ...]:
    """Bytes read from disk, and written to it. They are zero if the call is refused."""
    buffer = ctypes.create_string_buffer(_RUSAGE.size)
    _library().proc_pid_rusage(pid, _RUSAGE_INFO_V2, buffer)
    return _RUSAGE.unpack(buffer)


def _describe(pid: int, fd: int, flavor: int, size: int) -> bytes | None:
    """None if the descriptor has been closed since it was listed."""
    buffer = ctypes.create_string_buffer(size)
    return buffer.raw if _library().proc_pidfdinfo(pid, fd, flavor, buffer, size) == size else None


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("/usr/lib/libproc.dylib")
