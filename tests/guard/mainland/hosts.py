"""The public sources and their mirrors. All of them serve from one store of files.

A host's mounts map the start of a requested path to the start of a path in the store. The layouts
are those of the real hosts. They are not read from stallguard's catalogue, so that they check it.
"""

import re
from ipaddress import ip_network

from tests.guard.default_hosts import CONDA, DEBIAN, HUB, NPM, PYPI, PYPI_FILES

GITHUB, RAW, CODELOAD = "github.com", "raw.githubusercontent.com", "codeload.github.com"
ASSETS, GITHUB_SSH = "release-assets.githubusercontent.com", "ssh.github.com"
CRATES, CRATE_FILES = "index.crates.io", "static.crates.io"
GO, TORCH = "proxy.golang.org", "download.pytorch.org"
YARN, MAVEN, NODEJS = "registry.yarnpkg.com", "repo.maven.apache.org", "nodejs.org"
PLAYWRIGHT, ASTRAL, GRADLE = "cdn.playwright.dev", "releases.astral.sh", "services.gradle.org"
# A vendor's own site, which has no mirror.
VENDOR = "downloads.example.com"
# A proxy on the user's machine. Nothing uses it unless a situation says so.
PROXY_PORT = 7890
PROXY = f"127.0.0.1:{PROXY_PORT}"

ELECTRON = "/github/electron/electron/releases/download/"
PYTHONS = "/github/astral-sh/python-build-standalone/releases/download/"

SOURCES = {
    PYPI: {"/simple/": "/simple/", "/pypi/": "/pypi/"},
    PYPI_FILES: {"/packages/": "/packages/"},
    TORCH: {"/whl/": "/torch/"},
    NPM: {"/": "/npm/"},
    YARN: {"/": "/npm/"},
    CRATES: {"/": "/cargo/index/"},
    CRATE_FILES: {"/crates/": "/cargo/crates/"},
    GO: {"/": "/go/"},
    GITHUB: {"/": "/github/"},
    GITHUB_SSH: {},
    ASSETS: {"/": "/github/"},
    CODELOAD: {"/": "/github/"},
    RAW: {"/": "/raw/"},
    HUB: {"/": "/hub/"},
    CONDA: {"/conda-forge/": "/conda/"},
    DEBIAN: {"/debian/": "/debian/"},
    MAVEN: {"/maven2/": "/maven/"},
    "repo1.maven.org": {"/maven2/": "/maven/"},
    GRADLE: {"/distributions/": "/gradle/"},
    NODEJS: {"/dist/": "/binaries/node/"},
    PLAYWRIGHT: {"/": "/playwright/", "/dbazure/download/playwright/": "/playwright/"},
    ASTRAL: {"/github/python-build-standalone/releases/download/": PYTHONS},
    VENDOR: {"/": "/vendor/"},
}
# The host, a pattern for the path, and where the same path is fetched instead.
REDIRECTS = [
    (GITHUB, r"/releases/download/", f"https://{ASSETS}"),
    (GITHUB, r"/archive/", f"https://{CODELOAD}"),
    (
        GRADLE,
        r"/distributions/.+",
        f"https://{GITHUB}/gradle/gradle-distributions/releases/download",
    ),
]


def _pypi(root):
    return {f"{root}/simple/": "/simple/", f"{root}/packages/": "/packages/"}


def _crates(root):
    return {f"{root}/": "/cargo/index/", f"{root}/api/v1/crates/": "/cargo/crates/"}


_GITHUB_PROXY = {
    f"/https://{GITHUB}/": "/github/",
    f"/https://{CODELOAD}/": "/github/",
    f"/https://{RAW}/": "/raw/",
}
_CAMPUS = {"/anaconda/cloud/conda-forge/": "/conda/", "/debian/": "/debian/"}
MIRRORS = {
    "pypi.tuna.tsinghua.edu.cn": _pypi(""),
    "mirrors.tuna.tsinghua.edu.cn": {**_CAMPUS, **_pypi("/pypi/web")},
    "mirrors.bfsu.edu.cn": {**_CAMPUS, **_pypi("/pypi/web")},
    "mirrors.ustc.edu.cn": {
        **_CAMPUS,
        **_pypi("/pypi"),
        **_crates("/crates.io-index"),
        "/node/": "/binaries/node/",
    },
    "mirror.sjtu.edu.cn": {"/pytorch-wheels/": "/torch/"},
    "mirrors.aliyun.com": {
        **_pypi("/pypi"),
        **_crates("/crates.io-index"),
        "/goproxy/": "/go/",
        "/debian/": "/debian/",
    },
    "maven.aliyun.com": {"/repository/public/": "/maven/", "/repository/central/": "/maven/"},
    "mirrors.cloud.tencent.com": {
        **_pypi("/pypi"),
        "/npm/": "/npm/",
        "/nexus/repository/maven-public/": "/maven/",
        "/gradle/": "/gradle/",
    },
    "mirrors.huaweicloud.com": {**_pypi("/repository/pypi"), "/repository/npm/": "/npm/"},
    "repo.huaweicloud.com": {"/repository/maven/": "/maven/", "/repository/npm/": "/npm/"},
    "registry.npmmirror.com": {"/": "/npm/"},
    "registry.npm.taobao.org": {"/": "/npm/"},
    "cdn.npmmirror.com": {
        "/binaries/node/": "/binaries/node/",
        "/binaries/electron/": ELECTRON,
        "/binaries/playwright/": "/playwright/",
        "/binaries/python-build-standalone/": PYTHONS,
    },
    "rsproxy.cn": {"/index/": "/cargo/index/", "/api/v1/crates/": "/cargo/crates/"},
    "goproxy.cn": {"/": "/go/"},
    "goproxy.io": {"/": "/go/"},
    "hf-mirror.com": {"/": "/hub/"},
    "gh-proxy.com": _GITHUB_PROXY,
    "gh-proxy.org": _GITHUB_PROXY,
    "ghfast.top": _GITHUB_PROXY,
    "gitclone.com": {f"/{GITHUB}/": "/github/"},
}
MOUNTS = SOURCES | MIRRORS

# A retired range, so no real host is in it. Unlike the ranges for documentation, it is not
# counted as private by `ipaddress`.
PUBLIC = ip_network("192.88.99.0/24")
OWN_ADDRESS = "192.168.1.2"
ADDRESSES = dict(zip(MOUNTS, map(str, PUBLIC.hosts()), strict=False))
# What a poisoned name resolves to. Packets to it are dropped.
FORGED_ADDRESS = str(PUBLIC[-2])


def stored_path(host, path):
    """Where the store keeps what `host` serves at `path`, or None."""
    mounts = MOUNTS[host]
    start = max((each for each in mounts if path.startswith(each)), key=len, default=None)
    return start and mounts[start] + path.removeprefix(start)


def link(host, stored):
    """The URL that `host` gives for a file: its own if it has the file, or else the source's."""
    for name in (host, *SOURCES):
        for public, start in MOUNTS[name].items():
            if f"{stored}/".startswith(start):
                return f"https://{name}{public[:-1]}{stored.removeprefix(start[:-1])}"
    raise LookupError(f"no host serves {stored}")


def redirect(host, path):
    found = (to for name, pattern, to in REDIRECTS if name == host and re.search(pattern, path))
    return next((to + path for to in found), None)


def named_in(text):
    """The hosts that a text names."""
    words = {word.strip(".") for word in re.findall(r"[\w.-]+", text)}
    return (words & MOUNTS.keys()) | ({PROXY} if PROXY in text else set())
