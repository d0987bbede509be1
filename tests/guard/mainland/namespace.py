"""New network, mount and process namespaces. The network has only loopback, and so no way out.

Changes under /etc, /usr and /var stay inside. Closing it ends every process in it.
"""

import functools
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_SET_UP = """
ip link set lo up
cd "$0"
mkdir layers
mount -t tmpfs layers layers
for folder in /etc /usr /var; do
    layer=layers$folder
    mkdir -p $layer/upper $layer/work
    mount -t overlay -o lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work overlay $folder
done
mount --no-canonicalize --bind . "$0"
cd /
exec "$@"
"""
# The first process. It hands out the listening sockets, reaps orphans, and lives until we hang up.
_INIT = """
import signal, socket, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
listeners = [socket.create_server(("", int(port)), backlog=512) for port in sys.argv[1:]]
owner = socket.socket(fileno=0)
socket.send_fds(owner, [b"ready"], [each.fileno() for each in listeners])
owner.recv(1)
"""


@functools.cache
def is_possible():
    if sys.platform != "linux" or not all(map(shutil.which, ("unshare", "nsenter", "ip", "nft"))):
        return False
    return subprocess.run([*_UNSHARE, "nft", "list", "tables"], capture_output=True).returncode == 0


required = pytest.mark.skipif(not is_possible(), reason="needs Linux, root, nftables and iproute2")


class Namespace:
    """`listeners` has a socket for each port, which takes connections to any address inside.

    The folder `shared` is the same inside and outside, wherever it lies.
    """

    def __init__(self, shared, ports):
        self.shared, self.ports = shared, ports

    def __enter__(self):
        self._line, theirs = socket.socketpair()
        init = [sys.executable, "-IS", "-c", _INIT, *map(str, self.ports)]
        with theirs:
            argv = [*_UNSHARE, "sh", "-ec", _SET_UP, self.shared, *init]
            self._holder = subprocess.Popen(argv, stdin=theirs, cwd="/")
        ready, descriptors, *_ = socket.recv_fds(self._line, 16, len(self.ports))
        if not ready:
            raise OSError(f"the namespaces could not be made: status {self._holder.wait()}")
        self.listeners = [socket.socket(fileno=each) for each in descriptors]
        return self

    def __exit__(self, *_):
        self._line.close()
        self._holder.wait()
        for listener in self.listeners:
            listener.close()

    def path(self, absolute):
        """A file as it is seen inside."""
        return Path(f"/proc/{self._holder.pid}/root{absolute}")

    def command(self, argv, cwd="/"):
        """The words that run `argv` inside, as the child of a shell that is inside too."""
        spaces = f"/proc/{self._holder.pid}/ns"
        enter = [f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        return [shutil.which("nsenter"), *enter, "/bin/sh", "-c", 'cd "$0" && "$@"', cwd, *argv]

    def configure(self, script):
        subprocess.run(self.command(["sh", "-ec", script]), check=True)
