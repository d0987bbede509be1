"""Every TCP socket's byte counts, from Linux's sock_diag(7), which needs no privilege."""

import socket
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

from stallguard.sampling.reading import HANDSHAKE, Connection, Phase

assert sys.platform == "linux"

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_INFO, _CGROUP_ID = 2, 21
_IPV4_BYTES = 4
_ESTABLISHED, _SYN_SENT, _FIN_WAIT1, _FIN_WAIT2, _CLOSE_WAIT, _LISTEN = 1, 2, 4, 5, 8, 10
_STATES = (_ESTABLISHED, _SYN_SENT, _FIN_WAIT1, _FIN_WAIT2, _CLOSE_WAIT, _LISTEN)

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_REQUEST = struct.Struct("=BBBxI48x")  # inet_diag_req_v2: family, protocol, extensions, states
# inet_diag_msg: family, state, both ports, the peer's address, both queues, uid, inode
_SOCKET = struct.Struct("=BB2xHH16x16s16xIIII")
_ATTRIBUTE = struct.Struct("=HH")  # rtattr: length, type
# tcp_info: last_data_sent, last_data_recv, bytes_acked, bytes_received, data_segs_out
_TCP_INFO = struct.Struct("=44xI4xI64xQQ20xI")


class Socket(NamedTuple):
    family: int
    state: int
    port: int  # both in network order
    peer_port: int
    peer: bytes
    unread: int
    unsent: int
    uid: int
    inode: int
    attributes: memoryview  # left unparsed, since most sockets are strangers'

    @property
    def listens(self) -> bool:
        return self.state == _LISTEN

    @property
    def cgroup(self) -> int | None:
        value = self._attribute(_CGROUP_ID)
        return int.from_bytes(value, sys.byteorder) if value else None

    @property
    def idle_seconds(self) -> float:
        return 0 if self.state == _SYN_SENT else min(self._info()[:2]) / 1000

    def connection(self, is_being_read: bool = False) -> Connection:
        """If a thread is blocked reading it, it is not idle, which settles the unclear cases."""
        since_sent, since_received, sent, received, segments = self._info()
        phase: Phase | None
        if self.state == _SYN_SENT:
            phase = "connecting"
        elif not received or since_sent < since_received:
            # After much data, what was last sent may be HTTP/2's flow control and no request.
            phase = "waiting" if received <= HANDSHAKE or is_being_read else None
        elif received > HANDSHAKE or segments == 1:
            phase = "transfer"
        else:
            # TLS 1.3 sends session tickets after the request, and they look like a short reply.
            phase = "waiting" if is_being_read else None
        peer = self.peer[:_IPV4_BYTES] if self.family == socket.AF_INET else self.peer
        address = socket.inet_ntop(self.family, peer).removeprefix("::ffff:")
        return Connection(
            key=self.inode,
            received=received,
            sent=sent,
            phase=phase,
            open=self.state != _CLOSE_WAIT,
            unread=self.unread,
            unsent=self.unsent,
            port=socket.ntohs(self.peer_port),
            address=address,
            local=address == "::1" or address.startswith("127."),
            is_being_read=is_being_read,
        )

    def _info(self) -> tuple[int, ...]:
        info = self._attribute(_INFO)
        if len(info) < _TCP_INFO.size:
            raise OSError("this kernel does not count a socket's bytes")
        return _TCP_INFO.unpack_from(info)

    def _attribute(self, wanted: int) -> bytes:
        for (kind,), value in _records(self.attributes, _ATTRIBUTE):
            if kind == wanted:
                return bytes(value)
        return b""


def sockets() -> dict[int, Socket]:
    """By inode. Raises OSError where there is no sock_diag, as in gVisor and WSL 1."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        link.settimeout(1)
        return {
            each.inode: each
            for family in (socket.AF_INET, socket.AF_INET6)
            for each in _dump(link, family)
        }


def _dump(link: socket.socket, family: int) -> Iterator[Socket]:
    states = sum(1 << state for state in _STATES)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_INFO - 1), states)
    size = _HEADER.size + len(request)
    link.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP) + request)
    while True:
        for (kind, _), body in _records(memoryview(link.recv(1 << 16)), _HEADER):
            if kind in (_DONE, _ERROR):
                if error := -int.from_bytes(body[:4], sys.byteorder, signed=True):
                    raise OSError(error, "sock_diag refused")
                return
            yield Socket._make((*_SOCKET.unpack_from(body), body[_SOCKET.size :]))


def _records(data: memoryview, header: struct.Struct) -> Iterator[tuple[list[int], memoryview]]:
    """Messages and attributes alike begin with their length, and are padded to four bytes."""
    start = 0
    while start < len(data):
        length, *fields = header.unpack_from(data, start)
        yield fields, data[start + header.size : start + length]
        start += (length + 3) & ~3
