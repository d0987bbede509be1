"""The public sources and their mirrors, acted by one proxy on loopback, and as bad as asked.

Tools keep their default settings. They ask the proxy for `github.com:443`, and the proxy answers
itself, with a certificate that only `env()` trusts. It forwards nothing.

    with Internet() as net:
        net.hosts[PYPI].mode = "reset"
        stallguard.run("pip install sample", env=net.env())
"""

import functools
import os
import ssl

import psutil
import pytest
import trustme

from tests.guard.default_hosts import HUB, NPM, PYPI
from tests.guard.origins import Handler, Origin
from tests.guard.packages import every_file, repository

# Each host, with where it keeps the rig's files.
SOURCES = {
    PYPI: {},
    NPM: {"/": "/npm/"},
    "index.crates.io": {"/": "/cargo/"},
    "proxy.golang.org": {"/": "/go/"},
    "github.com": {"/a/b/releases/download/v1/": "/"},
    HUB: {"/a/b/resolve/main/": "/"},
}
_GITHUB_PROXY = {"/https://github.com/a/b/releases/download/v1/": "/"}
MIRRORS = {
    "pypi.tuna.tsinghua.edu.cn": {},
    "mirrors.aliyun.com": {"/pypi/": "/", "/goproxy/": "/go/", "/crates.io-index/": "/cargo/"},
    "registry.npmmirror.com": {"/": "/npm/"},
    "mirrors.cloud.tencent.com": {"/npm/": "/npm/", "/pypi/": "/"},
    "rsproxy.cn": {"/index/": "/cargo/"},
    "goproxy.cn": {"/": "/go/"},
    "gh-proxy.com": _GITHUB_PROXY,
    "gh-proxy.org": _GITHUB_PROXY,
    "ghfast.top": _GITHUB_PROXY,
    "hf-mirror.com": {"/a/b/resolve/main/": "/"},
}
CA_VARIABLES = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "MAMBA_SSL_VERIFY",
]

# A name that no resolver knows. Looking it up sends a query, so use it only under `no_network`.
NO_SUCH_HOST = "source.invalid"
is_loopback_only = [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
no_network = pytest.mark.skipif(not is_loopback_only, reason="needs a loopback-only network")

_AUTHORITIES = {name: trustme.CA(organization_name=name) for name in ("trusted", "unknown")}


class Site:
    """One host behind the proxy. It has the modes of `Origin`, and these before any request:

    blackhole    no answer to the TLS handshake      tls-reset   a reset in the handshake
    certificate  a certificate that nobody trusts    no-dns      the proxy's 502 for an unknown name
    """

    def __init__(self, mounts=(), mode="ok", rate=50_000, only=""):
        self.mounts, self.mode, self.rate, self.only = dict(mounts), mode, rate, only
        self.files = dict(every_file())
        self.repositories = {"repo": repository}
        self.requests = []


class Internet(Origin):
    """`hosts` has a `Site` for each name. The proxy refuses any other with 403."""

    def __init__(self):
        super().__init__("missing")
        self.RequestHandlerClass = Tunnel
        self.hosts = {host: Site(mounts) for host, mounts in (SOURCES | MIRRORS).items()}

    def mirror_requests(self):
        return [request for host in MIRRORS for request in self.hosts[host].requests]

    def env(self, **extra):
        bundle = os.path.join(self.home.name, "ca.pem")
        _AUTHORITIES["trusted"].cert_pem.write_to_path(bundle)
        with open(wgetrc := os.path.join(self.home.name, "wgetrc"), "w") as file:
            file.write(f"ca_certificate = {bundle}\n")
        return super().env(**dict.fromkeys(CA_VARIABLES, bundle) | {"WGETRC": wgetrc} | extra)


class Tunnel(Handler):
    def do_CONNECT(self):
        host = self.path.rpartition(":")[0]
        if not (site := self.server.hosts.get(host)):
            return super().do_CONNECT()
        site.requests.append((self.command, self.path, dict(self.headers)))
        if site.mode == "no-dns":
            return self.send_error(502)
        self.send_response(200)
        self.end_headers()
        if site.mode == "blackhole":
            return self.hang()
        if site.mode == "tls-reset":
            self.connection.recv(1)
            return self.reset()
        context = _context(host, "unknown" if site.mode == "certificate" else "trusted")
        self.finish()
        self.request = context.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.scheme, self.close_connection = "https", False
        return None

    def finish(self):
        super().finish()
        if self.scheme == "https":  # The server knows only the socket from before the handshake.
            self.connection.close()


@functools.cache
def _context(host, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _AUTHORITIES[authority].issue_cert(host).configure_cert(context)
    return context
