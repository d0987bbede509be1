"""A loopback server that is a registry for every tool, a proxy to itself, and as bad as asked."""

import contextlib
import gzip
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.guard.packages import PAYLOAD, every_file, repository

__all__ = ["PAYLOAD", "Origin"]

# Read before any test moves HOME: cargo is a rustup proxy that needs its toolchains.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
TRICKLE = 20


class Origin(ThreadingHTTPServer):
    """`mode` is ok, hang (no reply), cut (half of the body), slow (`rate` B/s), trickle, login
    (401) or greet (a handshake's worth of headers, which never end).

    The mode applies to paths that match `only`. `hosts` hands a host's requests to another origin.
    """

    request_queue_size = 512

    def __init__(self, mode="ok", rate=50_000, only=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.mode, self.rate, self.only = mode, rate, only
        self.files = dict(every_file())
        self.hosts = {}
        self.requests = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.closing = threading.Event()
        self.held = contextlib.ExitStack()
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        self.held.close()
        self.home.cleanup()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def unanswered(self):
        """The URL of a port whose queue is full, so that Linux drops attempts to connect."""
        listener = self.held.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        self.held.enter_context(socket.create_connection(listener.getsockname()))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def env(self, **extra):
        """An environment with no tool's settings, in which every request comes to this server."""
        kept = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP")
        proxies = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        return {
            **{name: os.environ[name] for name in kept if name in os.environ},
            **dict.fromkeys(proxies, self.url),
            **dict.fromkeys(("HOME", "USERPROFILE"), self.home.name),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "LANG": "C.UTF-8",
            "RUSTUP_HOME": RUSTUP_HOME,
            "GIT_CONFIG_NOSYSTEM": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_NO_CONFIG": "1",
            "npm_config_globalconfig": os.path.join(self.home.name, "no-npmrc"),
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
            "GOFLAGS": "-modcacherw",
            "GOSUMDB": "off",
            **extra,
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        self.send_error(403)

    def do_GET(self):
        host, path = self.headers["Host"], urlsplit(self.path).path
        origin = self.server.hosts.get(host.partition(":")[0], self.server)
        url = self.path if "://" in self.path else f"http://{host}{self.path}"
        origin.requests.append((self.command, url, dict(self.headers)))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        mode = origin.mode if re.search(origin.only, path) else "ok"
        if mode == "greet":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nPadding: " + b"x" * 5000)
        if mode in ("hang", "greet"):
            return self.hang()
        if mode == "login":
            return self.begin(401, 0, {"WWW-Authenticate": 'Basic realm="sample"'})
        if re.search(r"repo\.git/(info/refs|git-upload-pack)$", path):
            kind, body = self.upload_pack(sent)
        elif path in origin.files:
            kind, body = "text/html", origin.files[path]
            if body.startswith(b"{"):
                kind, body = "application/json", body.replace(b"{base}", f"http://{host}".encode())
        else:
            return self.begin(404, 0, {})
        self.begin(200, len(body), {"Content-Type": kind})
        if self.command != "HEAD":
            self.send_body(body, mode, origin.rate)
        return None

    do_HEAD = do_POST = do_PUT = do_GET

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, body, mode, rate):
        if mode == "ok":
            self.wfile.write(body)
        elif mode == "cut":
            self.wfile.write(body[: len(body) // 2])
            self.hang()
        else:
            step = (TRICKLE if mode == "trickle" else rate) // 10
            for start in range(0, len(body), step):
                if start and self.server.closing.wait(0.1):
                    self.close_connection = True
                    return
                self.wfile.write(body[start : start + step])

    def hang(self):
        """Say nothing until the client leaves or the server closes."""
        self.close_connection = True
        self.connection.settimeout(1)
        while not self.server.closing.is_set():
            with contextlib.suppress(TimeoutError):
                if not self.connection.recv(65536):
                    return

    def upload_pack(self, sent):
        advertise = self.command != "POST"
        if self.headers.get("Content-Encoding") == "gzip":
            sent = gzip.decompress(sent)
        options = ["--stateless-rpc", *(["--advertise-refs"] if advertise else [])]
        body = subprocess.run(
            ["git", "upload-pack", *options, repository()],
            input=sent,
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        if advertise:
            banner = b"001e# service=git-upload-pack\n0000"
            return "application/x-git-upload-pack-advertisement", banner + body
        return "application/x-git-upload-pack-result", body


@contextlib.contextmanager
def apart(mode, rate=50_000, only=""):
    """An origin that serves from another process, so that its work is not measured as ours."""
    argv = [sys.executable, "-m", __spec__.name, mode, str(rate), only]
    root = Path(__file__).parents[2]
    with (
        subprocess.Popen(argv, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        Origin() as stand_in,
    ):
        stand_in.url = server.stdout.readline().decode().strip()
        yield stand_in


if __name__ == "__main__":
    with Origin(sys.argv[1], int(sys.argv[2]), sys.argv[3]) as served:
        print(served.url, flush=True)
        sys.stdin.read()
