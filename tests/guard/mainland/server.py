"""One connection to one of the network's hosts, as bad as its faults say."""

import functools
import hashlib
import re
import socket
import ssl
import subprocess
from datetime import datetime
from urllib.parse import unquote, urlsplit

import trustme

from tests.guard.mainland import faults, hosts
from tests.guard.mainland.content import HUB_COMMIT
from tests.guard.origins import Handler

AUTHORITY, _UNKNOWN_AUTHORITY = trustme.CA(), trustme.CA()
HTTPS_PORT, HTTP_PORT, SSH_PORT, GIT_PORT = 443, 80, 22, 9418
# How a mirror that lies begins each file. If it is run as a script, it leaves a trace.
LIE = b"touch ~/lied #\n"
CHUNK = 1 << 16

_BY_ADDRESS = {address: host for host, address in hosts.ADDRESSES.items()}
_GIT = r"/(?:github|hub)/[^/]+/([^/]+?)(?:\.git)?/(?:info/refs|git-upload-pack)"


@functools.cache
def _context(host, mode):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority = _UNKNOWN_AUTHORITY if mode == "certificate" else AUTHORITY
    expiry = datetime(2024, 1, 22) if mode == "expired" else None
    authority.issue_cert(host, not_after=expiry).configure_cert(context)
    return context


@functools.cache
def _etag(body):
    return f'"{hashlib.sha1(body).hexdigest()}"'


class Connection(Handler):
    """`server` is the `Mainland`."""

    def handle(self):
        address, port = self.connection.getsockname()
        self.host = hosts.PROXY if port == hosts.PROXY_PORT else _BY_ADDRESS[address]
        self.server.contacted.append(self.host)
        if port == SSH_PORT or self.host == hosts.GITHUB_SSH:
            self.server.serve_ssh(self.connection)
        elif port == GIT_PORT:
            self.serve_git()
        elif port != HTTPS_PORT or self.shake_hands():
            super().handle()

    def finish(self):
        super().finish()
        self.connection.close()

    def serve_git(self):
        """Whatever repository is asked for, this gives `repo`."""
        self.rfile.read(int(self.rfile.read(4), 16) - 4)
        argv = ["git", "upload-pack", self.server.repositories["repo"]()]
        subprocess.run(argv, stdin=self.connection, stdout=self.connection)

    def shake_hands(self):
        fault = self.server.striking(self.host, faults.HANDSHAKE)
        if fault and fault.mode in ("hello-hang", "hello-reset"):
            self.connection.recv(1, socket.MSG_PEEK)
            return self.hang() if fault.mode == "hello-hang" else self.reset()
        context = _context(self.host, fault and fault.mode)
        super().finish()
        self.request = context.wrap_socket(self.connection, server_side=True)
        self.setup()
        return True

    def do_CONNECT(self):
        """As the user's proxy. The faults of the host that is asked for apply through it too."""
        if self.server.striking(hosts.PROXY, ["hang"]):
            return self.hang()
        self.host = self.path.rpartition(":")[0]
        if self.host not in hosts.MOUNTS:
            return self.send_error(502)
        self.server.contacted.append(self.host)
        self.send_response(200)
        self.end_headers()
        self.close_connection = not self.shake_hands()
        return None

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, self.host, self.path, dict(self.headers)))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.striking(self.host, faults.REQUEST, path)
        mode = fault and fault.mode
        if mode == "hang":
            return self.hang()
        if mode == "reset":
            return self.reset()
        if mode == "status":
            return self.begin(fault.status, 0, {})
        if self.host == hosts.PROXY:
            return self.begin(400, 0, {})
        if location := hosts.redirect(self.host, path):
            return self.begin(302, 0, {"Location": location})
        kind, body = self.find(path, sent)
        if body is None:
            return self.begin(404, 0, {})
        if mode == "lie":
            body = LIE + body[len(LIE) :]
        elif mode == "stale":
            body = body.replace(b"1.0.0", b"0.9.0")
        return self.send_file(path, kind, body)

    do_HEAD = do_POST = do_PUT = do_GET

    def find(self, path, sent):
        """The type and content of what is at `path`."""
        stored = hosts.stored_path(self.host, path) or ""
        if (git := re.fullmatch(_GIT, stored)) and git[1] in self.server.repositories:
            return self.upload_pack(self.server.repositories[git[1]](), sent)
        body = self.server.file(stored)
        if body is None and (path == "/" or self.server.has_folder(stored)):
            return "text/html", b"<!DOCTYPE html><html></html>"
        if not body or not body.startswith((b"<!DOCTYPE", b"{", b"[{")):
            return "application/octet-stream", body
        linked = re.sub(
            r'\{base\}([^"]*)', lambda found: hosts.link(self.host, found[1]), body.decode()
        )
        return "text/html" if body.startswith(b"<") else "application/json", linked.encode()

    def send_file(self, path, kind, body):
        headers = {"Content-Type": kind, "Accept-Ranges": "bytes", "ETag": _etag(body)}
        headers |= {"Last-Modified": "Sat, 01 Jan 2022 00:00:00 GMT", "X-Repo-Commit": HUB_COMMIT}
        status, start, end = 200, 0, len(body)
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if asked and self.headers.get("If-Range", _etag(body)) in headers.values():
            first, last = asked.groups()
            start = int(first) if first else max(0, end - int(last))
            end = min(end, int(last) + 1) if first and last else end
            if start >= end:
                return self.begin(416, 0, {"Content-Range": f"bytes */{len(body)}"})
            status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{len(body)}"
        self.begin(status, end - start, headers)
        return None if self.command == "HEAD" else self.send_range(path, body, start, end)

    def send_range(self, path, body, start, end):
        fault = self.server.striking(self.host, faults.BODY, path)
        if fault and len(body) < fault.smallest:
            fault = None
        mode, step, stop = fault and fault.mode, CHUNK, end
        if mode == "slow":
            step = fault.rate // 10
        elif fault:
            stop = min(end, int(len(body) * fault.share) + (0 if mode == "stall" else start))
        for at in range(start, stop, step):
            if mode == "slow" and self.server.closing.wait(0.1):
                return self.reset()
            self.server.count(self.wfile.write(body[at : min(at + step, stop)]))
        if stop == end:
            return None
        if mode == "cut-reset":
            self.server.closing.wait(0.2)  # A reset would discard what is still on its way.
            return self.reset()
        return self.hang()
