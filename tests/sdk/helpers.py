import contextlib
import gc
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import trustme

from lingxi_sdk.files.attachments.office import PYTHON_FOR_WORKBOOKS
from lingxi_sdk.testing import tool

ROOT = Path(__file__).parents[2]
HOME = Path("lingxi-output")
SECRET = "V02S-very-secret-cookie"
A_TOOL = tool("c_execute_code", {"code": "print(55)", "brief": "Sum"}, "55\n")
reads_workbooks = pytest.mark.skipif(
    sys.version_info < PYTHON_FOR_WORKBOOKS, reason="this Python cannot read workbooks"
)


def wait_for(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def on_disk(folder=HOME):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in found}


def sdk_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("lingxi")]


def descriptors():
    process = psutil.Process()
    return process.num_handles() if sys.platform == "win32" else process.num_fds()


@contextlib.contextmanager
def leaving_nothing(stand_in):
    """The collector is off, so that only a deliberate close can pass."""
    gc.collect()
    gc.disable()
    try:
        before = descriptors()
        yield
        wait_for(lambda: not sdk_threads() and not stand_in.open_connections)
        if sys.platform != "win32":  # Handles there also count locks.
            wait_for(lambda: descriptors() <= before)
    finally:
        gc.enable()


def endpoints(stand_in):
    return [request.endpoint for request in stand_in.requests]


def lingxi_command(*arguments, input=b"", **options):
    command = [sys.executable, "-m", "lingxi_sdk", *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, **options)
    done.stdout, done.stderr = (
        b.decode().replace("\r\n", "\n") for b in (done.stdout, done.stderr)
    )
    return done


def server_tls(ca_file):
    """A server's context for 127.0.0.1, whose new authority is written to `ca_file`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(str(ca_file))
    context.num_tickets = 0  # A ticket can hang `websockets.sync`, the benchmarks' peer.
    return context


class Proxy(socketserver.ThreadingTCPServer):
    """Tunnels to loopback ports for CONNECT and SOCKS5 clients, and keeps what it saw."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.greetings, self.relayed, self.tls = [], bytearray(), tls

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, address):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self.tls:
                client = stack.enter_context(self.tls.wrap_socket(client, server_side=True))
            port = self.negotiate(client)
            origin = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            other = {client: origin, origin: client}
            while data := (source := select.select(other, [], [])[0][0]).recv(2**16):
                self.relayed += data
                other[source].sendall(data)

    def negotiate(self, client):
        greeting = client.recv(4096)
        while greeting[0] != 5 and not greeting.endswith(b"\r\n\r\n"):
            greeting += client.recv(4096)
        self.greetings.append(greeting)
        if greeting[0] == 5:
            client.sendall(b"\5\0")
            port = int.from_bytes(client.recv(4096)[-2:], "big")
            client.sendall(b"\5\0\0\1" + bytes(6))
            return port
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(greeting.split()[1].rpartition(b":")[2])


@contextlib.contextmanager
def serving(*options):
    """`lingxi serve` in its own process. Yields its base URL and its output."""
    command = [sys.executable, "-m", "lingxi_sdk", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().split()[-1].decode(), process.stdout
        finally:
            process.kill()
