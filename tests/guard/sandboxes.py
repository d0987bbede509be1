"""Real sandboxes, made with bubblewrap. Each denies one thing that an agent's sandbox may deny."""

import errno
import os
import platform
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import psutil
import pytest

import stallguard

# Classic BPF over struct seccomp_data. An instruction is: code, jump if true, if false, value.
LOAD, IF_EQUAL, IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER, FIRST_ARGUMENT = 0, 16
ALLOW, REFUSE = 0x7FFF0000, 0x50000
SOCKET, CLONE, FORK, VFORK, CLONE3 = 41, 56, 57, 58, 435  # On x86-64.
CLONE_THREAD = 0x10000


def refused(call, error=errno.EPERM):
    return [(LOAD, 0, 0, NUMBER), (IF_EQUAL, 0, 1, call), (RETURN, 0, 0, REFUSE | error)]


def refused_if(call, test):
    """`test` looks at the first argument, and jumps over one instruction to allow the call."""
    start = [(LOAD, 0, 0, NUMBER), (IF_EQUAL, 0, 3, call), (LOAD, 0, 0, FIRST_ARGUMENT)]
    return [*start, test, (RETURN, 0, 0, REFUSE | errno.EPERM)]


def filters():
    no_fork = refused(FORK) + refused(VFORK) + refused(CLONE3, errno.ENOSYS)
    return {
        "no child": no_fork + refused_if(CLONE, (IF_SET, 1, 0, CLONE_THREAD)),
        "no child or thread": no_fork + refused(CLONE),
        "no netlink": refused_if(SOCKET, (IF_EQUAL, 0, 1, socket.AF_NETLINK)),
        "no socket": refused(SOCKET),
    }


def sandbox(denial):
    """The words that start a command in a sandbox. Only the current folder is always writable."""
    here, everything = os.getcwd(), ["--dev-bind", "/", "/"]
    mounts = {
        "own processes": [*everything, "--unshare-pid", "--proc", "/proc"],
        "no /proc": [*everything, "--tmpfs", "/proc"],
        "the host's /proc": [*everything, "--unshare-pid"],
        "no stallguard": [*everything, "--tmpfs", stallguard.__path__[0]],
        "no psutil": [*everything, "--tmpfs", psutil.__path__[0]],
        "no write": ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", here, here],
        "no write at all": ["--ro-bind", "/", "/", "--dev", "/dev"],
    }
    bwrap = shutil.which("bwrap")
    if not bwrap or subprocess.run([bwrap, *mounts["own processes"], "true"]).returncode:
        pytest.skip("needs bubblewrap, and a machine that allows it")
    if denial in mounts:
        return [bwrap, "--die-with-parent", *mounts[denial]]
    if platform.machine() != "x86_64":
        pytest.skip("the numbers of the system calls are those of x86-64")
    program = [*filters()[denial], (RETURN, 0, 0, ALLOW)]
    file = Path.home() / f"{denial}.bpf"
    file.write_bytes(b"".join(struct.pack("HBBI", *each) for each in program))
    return ["sh", "-c", 'exec "$@" 9< "$0"', str(file), bwrap, *everything, "--seccomp", "9"]
