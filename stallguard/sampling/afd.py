"""Another process's TCP byte counts and open files on Windows, with no administrator's rights.

We list the process's handles, duplicate those that are sockets, and ask the socket driver, AFD,
for SIO_TCP_INFO. We ask the driver directly because Winsock keeps state for each handle value, and
does not expect sockets that it did not create. SIO_TCP_INFO needs Windows 10 version 1703.

ProcessHandleInformation, FileVolumeNameInformation and AFD's control codes are undocumented. Their
numbers and layouts are those of the phnt headers. Any call may block, so `windows.py` tests them
first, and calls them with a time limit.
"""

import contextlib
import ctypes
import functools
import os
import socket
import struct
import sys
from collections.abc import Hashable, Iterator
from ctypes import byref, sizeof
from ctypes.wintypes import BOOLEAN, HANDLE, LONG, LPVOID, ULONG

from stallguard.sampling.counts import Count, Counts

assert sys.platform == "win32"

_PROCESS_DUP_HANDLE, _PROCESS_QUERY_INFORMATION = 0x40, 0x400
_DUPLICATE_SAME_ACCESS = 0x2
_WRITE_OR_APPEND = 0x2 | 0x4
_FILE_TYPE_DISK = 1
_LONGEST_PATH = 1 << 15
_INFINITE = ULONG(0xFFFFFFFF)
_STATUS_PENDING, _STATUS_INFO_LENGTH_MISMATCH = 0x103, LONG(0xC0000004).value
_PROCESS_HANDLE_INFORMATION = 51
_FILE_VOLUME_NAME_INFORMATION = 58
_IOCTL_GET_ADDRESS, _IOCTL_QUERY_RECEIVE_INFO, _IOCTL_TRANSPORT = 0x1202F, 0x12033, 0x120BF
_SOCKET_IO_CONTROL = 3  # TlSocketIoControlType: the request is one for ioctlsocket().
_SIO_TCP_INFO = 0xD8000027

# Buffers to try for the list of handles. The first holds about 1,600 of them.
_LIST_SIZES = (1 << 16, 1 << 20, 1 << 24)
_HANDLE_COUNT = struct.Struct("NN")  # PROCESS_HANDLE_SNAPSHOT_INFORMATION: the count, a spare.
_HANDLE = struct.Struct("NNNIIII")  # PROCESS_HANDLE_TABLE_ENTRY_INFO
_AFD = "\\Device\\Afd".encode("utf-16-le")
_VOLUME_NAME = struct.Struct(f"<I{len(_AFD)}s")  # FILE_VOLUME_NAME_INFORMATION: length, name.
_ADDRESS = struct.Struct(">2xH124x")  # SOCKADDR_STORAGE: the port, for IPv4 and IPv6 alike.
_RECEIVE_INFO = struct.Struct("<I4x")  # AFD_RECEIVE_INFORMATION: BytesAvailable.
_TCP_INFO = struct.Struct("<48xQQ24x")  # TCP_INFO_v0: BytesOut, BytesIn.

_ntdll = ctypes.WinDLL("ntdll")
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.OpenProcess.restype = _kernel.CreateEventW.restype = HANDLE
_kernel.GetCurrentProcess.restype = HANDLE


class _IoStatus(ctypes.Structure):
    _fields_ = (("status", LONG), ("information", ctypes.c_size_t))


class _TransportRequest(ctypes.Structure):  # AFD_TL_IO_CONTROL_INFO
    _fields_ = (
        ("type", ULONG),
        ("level", ULONG),
        ("code", ULONG),
        ("is_for_endpoint", BOOLEAN),
        ("input", LPVOID),
        ("input_size", ctypes.c_size_t),
    )


def counts(pid: int) -> Counts:
    """Raises OSError if the process's handles cannot be listed."""
    found: dict[Hashable, Count] = {}
    with _opened(pid) as process:
        for value, kind in _handles(process).items():
            if kind != _socket_kind():
                continue
            # It may be a file or a UDP socket, or may have been closed since it was listed.
            with contextlib.suppress(OSError), _duplicate(process, value) as handle:
                if _is_socket(handle):
                    [port] = _ask(handle, _IOCTL_GET_ADDRESS, _ADDRESS)
                    found["tcp", port] = _count(handle)
    return found


def writable_files(pid: int) -> list[str]:
    """The files that a process has open for writing. Raises OSError as `counts` does."""
    paths, path = [], ctypes.create_unicode_buffer(_LONGEST_PATH)
    file_type, _ = _socket_kind()
    with _opened(pid) as process:
        for value, (kind, rights) in _handles(process).items():
            if kind != file_type or not rights & _WRITE_OR_APPEND:
                continue
            with contextlib.suppress(OSError), _duplicate(process, value) as handle:
                # A pipe may block when it is asked for its name, but not for its type.
                is_file = _kernel.GetFileType(handle) == _FILE_TYPE_DISK
                if is_file and _kernel.GetFinalPathNameByHandleW(handle, path, len(path), 0):
                    paths.append(path.value.replace(os.sep, "/"))
    return paths


def _count(handle: HANDLE) -> Count:
    version = ULONG(0)
    request = _TransportRequest(
        type=_SOCKET_IO_CONTROL,
        code=_SIO_TCP_INFO,
        is_for_endpoint=True,
        input=ctypes.addressof(version),
        input_size=sizeof(version),
    )
    sent, received = _ask(handle, _IOCTL_TRANSPORT, _TCP_INFO, request)
    unread = 0
    with contextlib.suppress(OSError):
        [unread] = _ask(handle, _IOCTL_QUERY_RECEIVE_INFO, _RECEIVE_INFO)
    return Count(received, sent, unread)


@functools.cache
def _socket_kind() -> tuple[int, int]:
    """The object type and access rights of a socket, learnt from one of our own.

    Files and pipes have the same type, but mostly other rights. That matters, because any question
    about a pipe waits for as long as its owner is blocked reading it.
    """
    with socket.socket() as sample, _opened(os.getpid()) as process:
        return _handles(process).get(sample.fileno(), (0, 0))


def _handles(process: HANDLE) -> dict[int, tuple[int, int]]:
    """The object type and access rights of each of a process's handles."""
    for size in _LIST_SIZES:
        buffer = ctypes.create_string_buffer(size)
        status = _ntdll.NtQueryInformationProcess(
            process, _PROCESS_HANDLE_INFORMATION, buffer, size, None
        )
        if status != _STATUS_INFO_LENGTH_MISMATCH:
            break
    _check(status)
    count, _ = _HANDLE_COUNT.unpack_from(buffer)
    entries = _HANDLE.iter_unpack(buffer.raw[_HANDLE_COUNT.size :][: count * _HANDLE.size])
    return {value: (kind, rights) for value, _, _, rights, kind, _, _ in entries}


def _is_socket(handle: HANDLE) -> bool:
    """Ask this first: to any other driver, AFD's control codes could mean anything."""
    # Windows wants room for the structure's padding too.
    name = ctypes.create_string_buffer(2 * _VOLUME_NAME.size)
    status = _ntdll.NtQueryInformationFile(
        handle, byref(_IoStatus()), name, sizeof(name), _FILE_VOLUME_NAME_INFORMATION
    )
    return status == 0 and _VOLUME_NAME.unpack_from(name) == (len(_AFD), _AFD)


def _ask(
    handle: HANDLE, code: int, reply: struct.Struct, request: ctypes.Structure | None = None
) -> tuple[int, ...]:
    result, buffer = _IoStatus(), ctypes.create_string_buffer(reply.size)
    question = (byref(request), sizeof(request)) if request else (None, 0)
    with _closing(_kernel.CreateEventW(None, False, False, None)) as event:
        # The APC context must stay None. Otherwise, if the socket has a completion port, as in
        # Node and Go, the reply would also be posted to its owner, which never asked for one.
        status = _ntdll.NtDeviceIoControlFile(
            handle, event, None, None, byref(result), code, *question, buffer, reply.size
        )
        if status == _STATUS_PENDING:  # The driver writes to our buffers until it is done.
            _kernel.WaitForSingleObject(event, _INFINITE)
            status = result.status
    _check(status)
    return reply.unpack(buffer)


def _opened(pid: int) -> contextlib.AbstractContextManager[HANDLE]:
    rights = _PROCESS_DUP_HANDLE | _PROCESS_QUERY_INFORMATION
    return _closing(_kernel.OpenProcess(rights, False, pid))


def _duplicate(process: HANDLE, value: int) -> contextlib.AbstractContextManager[HANDLE]:
    """Close it soon: while it is open, the owner's own close does not end the connection."""
    ours, copy = HANDLE(_kernel.GetCurrentProcess()), HANDLE()
    _kernel.DuplicateHandle(
        process, HANDLE(value), ours, byref(copy), 0, False, _DUPLICATE_SAME_ACCESS
    )
    return _closing(copy.value)


@contextlib.contextmanager
def _closing(value: int | None) -> Iterator[HANDLE]:
    if not value:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        yield HANDLE(value)
    finally:
        _kernel.CloseHandle(HANDLE(value))


def _check(status: int) -> None:
    if status < 0:
        raise OSError(f"NTSTATUS {ULONG(status).value:#x}")
