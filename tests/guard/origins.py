"""A loopback server that is a registry for every tool, a proxy to itself, and as bad as asked."""

import contextlib
import gzip
import os
import re
import socket
import struct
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
# With this, closing a socket resets its connection.
NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


def home_variables(home):
    """Keep each tool's files in `home`. Tests that shared a cache would race, or skip downloads."""
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "RUSTUP_HOME": RUSTUP_HOME,
        # These tools would not use HOME.
        "CONDA_PKGS_DIRS": os.path.join(home, ".conda", "pkgs"),
        "GRADLE_USER_HOME": os.path.join(home, ".gradle"),
        "MAVEN_OPTS": f"-Duser.home={home}",
        "YARN_CACHE_FOLDER": os.path.join(home, "yarn"),
    }


class Origin(ThreadingHTTPServer):
    """A registry for every tool. `mode` says how it treats the paths that match `only`:

    ok       a normal answer            hang     no answer
    slow     `rate` bytes a second      cut      half of the body, then silence
    trickle  20 bytes a second          greet    headers that never end
    reset    a reset, with no answer    drop     half of the body, then a reset
    login    401                        missing  404, as on a mirror that is out of date

    `hosts` hands a host's requests to another origin. `mounts` maps the start of a requested path
    to the start of a path in `files`.
    """

    request_queue_size = 512

    def __init__(self, mode="ok", rate=50_000, only=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.mode, self.rate, self.only = mode, rate, only
        self.files = dict(every_file())
        self.hosts = {}
        self.mounts = {}
        self.repositories = {"repo": repository}  # A function for each name gives its folder.
        self.requests = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.closing = threading.Event()
        self.held = contextlib.ExitStack()
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Some tools keep a cache or a lock under a fixed name in the temporary folder.
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        self.held.close()
        self.home.cleanup()
        self.scratch.cleanup()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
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
            **home_variables(self.home.name),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "TMPDIR": self.scratch.name,
            "LANG": "C.UTF-8",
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
    scheme = "http"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        self.send_error(403)

    def do_GET(self):
        host, path = self.headers["Host"], urlsplit(self.path).path
        origin = self.server.hosts.get(host.partition(":")[0], self.server)
        url = self.path if "://" in self.path else f"{self.scheme}://{host}{self.path}"
        origin.requests.append((self.command, url, dict(self.headers)))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        mode = origin.mode if re.search(origin.only, path) else "ok"
        if mode == "greet":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nPadding: " + b"x" * 5000)
        if mode in ("hang", "greet"):
            return self.hang()
        if mode == "reset":
            return self.reset()
        if mode == "missing":
            return self.begin(404, 0, {})
        if mode == "login":
            return self.begin(401, 0, {"WWW-Authenticate": 'Basic realm="sample"'})
        public = next((start for start in origin.mounts if path.startswith(start)), "")
        stored = origin.mounts.get(public, "")
        path = stored + path.removeprefix(public)
        if found := re.search(r"(\w+?)(?:\.git)?/(?:info/refs|git-upload-pack)$", path):
            if found[1] not in origin.repositories:
                return self.begin(404, 0, {})
            kind, body = self.upload_pack(origin.repositories[found[1]](), sent)
        elif path in origin.files:
            kind, body = "text/html", origin.files[path]
            if body.startswith(b"{"):
                base = f"{self.scheme}://{host}{public}".encode()
                kind, body = "application/json", body.replace(b"{base}" + stored.encode(), base)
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
        elif mode in ("cut", "drop"):
            self.wfile.write(body[: len(body) // 2])
            ending = self.hang if mode == "cut" else self.reset
            ending()
        else:
            step = (TRICKLE if mode == "trickle" else rate) // 10
            for start in range(0, len(body), step):
                if start and self.server.closing.wait(0.1):
                    self.close_connection = True
                    return
                self.wfile.write(body[start : start + step])

    def reset(self):
        self.close_connection = True
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
        # The server would shut the socket down first, and the client would see an orderly end.
        socket.close(self.connection.detach())

    def hang(self):
        """Say nothing until the client leaves or the server closes."""
        self.close_connection = True
        self.connection.settimeout(1)
        while not self.server.closing.is_set():
            with contextlib.suppress(TimeoutError):
                if not self.connection.recv(65536):
                    return

    def upload_pack(self, folder, sent):
        advertise = self.command != "POST"
        if self.headers.get("Content-Encoding") == "gzip":
            sent = gzip.decompress(sent)
        options = ["--stateless-rpc", *(["--advertise-refs"] if advertise else [])]
        body = subprocess.run(
            ["git", "upload-pack", *options, folder],
            input=sent,
            capture_output=True,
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
