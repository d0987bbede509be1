"""Commands as agents type them, each on a network that is bad in one way."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from tests.guard.formats import NODE, node_files, sha256
from tests.guard.internet import NO_SUCH_HOST
from tests.guard.packages import (
    PAYLOAD,
    every_file,
    lfs_files,
    lfs_repository,
    npm_files,
    pip_files,
    repository,
    superproject,
    zipped,
)
from tests.guard.tools import PROJECT

GITHUB, PYPI, NPM = "github.com", "pypi.org", "registry.npmjs.org"
CRATES, GO, HUB = "index.crates.io", "proxy.golang.org", "huggingface.co"
REPO = "https://github.com/a/repo.git"
RELEASE = "https://github.com/a/b/releases/download/v1"
PIP = "pip install --target lib"
CRAWL_RATE, LARGE = 20_000, 100_000_000

PYPROJECT = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
    'dependencies = ["sample"]\n'
}
PACKAGE = {"package.json": {"dependencies": {"sample": "1.0.0"}}}
CRATE = {name: PROJECT[name] for name in ("Cargo.toml", "src/lib.rs")}
GO_APP = {
    "go.mod": "module app\ngo 1.19\nrequire example.test/sample v1.0.0\n",
    "app.go": 'package app\nimport _ "example.test/sample"\n',
}


class Situation(NamedTuple):
    line: str
    host: str
    mode: str
    result: str  # A glob of what the command must leave, from the folder in which it starts.
    files: Mapping = MappingProxyType({})
    only: str = ""  # The paths that are in trouble.
    prepare: Callable | None = None  # Called with the network, while it is still healthy.
    shims: bool = False  # Otherwise the line is given to `stallguard run`.
    needs: str = ""  # Programs besides those that the line starts with.
    note: str = ""

    @property
    def title(self):
        notes = [self.mode, self.note, self.shims and "shims"]
        line = self.line.replace(RELEASE, "RELEASE").replace(REPO, "REPO").replace("|", "\\|")
        return f"`{line}` ({', '.join(filter(None, notes))})"


def _in(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def _venv(net):
    """With pip, but without the seconds that ensurepip takes."""
    net.run(f"{sys.executable} -m venv --without-pip v")
    (packages,) = net.folder.glob("v/lib/*/site-packages")
    (packages / "pip").symlink_to(os.path.dirname(find_spec("pip").origin))
    code = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())"
    net.write({"v/bin/pip": f"#!{net.folder}/v/bin/python\n{code}"})
    (net.folder / "v/bin/pip").chmod(0o755)


def _repositories(net):
    for site in net.hosts.values():
        site.repositories |= {"second": repository, "lfs": lfs_repository}
        site.repositories["top"] = lambda: superproject(REPO, "../second.git")
        site.files |= lfs_files("/a/lfs") | lfs_files("/a/lfs.git")
    net.run("git lfs install --skip-repo || true")


def _remote(net):
    net.run(f"git init -q app && git -C app remote add origin {REPO}")


def _npm_lock(registry):
    dist = json.loads(every_file()["/npm/sample"])["versions"]["1.0.0"]["dist"]
    entry = {"version": "1.0.0", "integrity": dist["integrity"]}
    entry["resolved"] = f"https://{registry}/sample/-/sample-1.0.0.tgz"
    packages = {"": PACKAGE["package.json"], "node_modules/sample": entry}
    return PACKAGE | {"package-lock.json": {"lockfileVersion": 3, "packages": packages}}


def _stale_first_mirror(net):
    net.hosts["pypi.tuna.tsinghua.edu.cn"].files["/simple/sample/"] = b"<!DOCTYPE html><html>"


def _dead_first_mirror(net):
    net.hosts["gh-proxy.com"].mode = "hang"


def _large(net):
    files = pip_files("large", bytes(LARGE))
    for site in net.hosts.values():
        site.files |= {**files, "/large.bin": max(files.values(), key=len)}


def _pytorch(net):
    net.hosts["download.pytorch.org"].mounts["/whl/cu126/"] = "/simple/"


def _conda_forge(net):
    net.hosts["conda.anaconda.org"].mounts["/conda-forge/"] = "/conda/"
    # micromamba insists on zstd from this host. This frame has one block, which is not compressed.
    files = net.hosts["conda.anaconda.org"].files
    listing = files["/conda/noarch/repodata.json"]
    header = bytes.fromhex("28b52ffd0058") + (len(listing) << 3 | 1).to_bytes(3, "little")
    files["/conda/noarch/repodata.json.zst"] = header + listing


def _nodejs(net):
    net.hosts["nodejs.org"].mounts["/dist/"] = "/binaries/node/"


def _unresolved(net):
    """The user's own source has a name that does not resolve, and a mirror of their own."""
    net.variables["no_proxy"] = NO_SUCH_HOST
    net.settings["mirrors"] = {f"https://{NO_SUCH_HOST}": [f"https://{GITHUB}"]}


class _Anything(dict):
    """The files of a host that has the same archive under every name."""

    def __contains__(self, path):
        return super().__contains__(path) or path.endswith(".zip")

    def __missing__(self, path):
        return self["archive"]


def _installer(member):
    """The real Electron and Playwright packages, and a made-up binary for them to fetch."""

    def prepare(net):
        modules = subprocess.check_output(["binary-installers"], text=True).strip()
        archive, bins = zipped({member: PAYLOAD}), net.folder / "node_modules/.bin"
        for host in (GITHUB, "cdn.playwright.dev", "cdn.npmmirror.com"):
            net.hosts[host].files = _Anything(net.hosts[host].files, archive=archive)
        net.variables |= {"NODE_PATH": modules, "ELECTRON_GET_USE_PROXY": "1"}
        net.variables["GLOBAL_AGENT_HTTPS_PROXY"] = net.url
        if member != "electron":
            bins.mkdir(parents=True)
            (bins.parent / "playwright-core").symlink_to(f"{modules}/playwright-core")
            (bins / "playwright").symlink_to(os.path.realpath(f"{modules}/.bin/playwright-core"))
            net.variables["PLAYWRIGHT_BROWSERS_PATH"] = str(net.folder / "browsers")
            return
        own = {name: Path(modules, "electron", name).read_bytes() for name in ELECTRON_FILES}
        own["checksums.json"] = json.dumps(
            dict.fromkeys(json.loads(own["checksums.json"]), sha256(archive))
        ).encode()
        version = json.loads(own.pop("package.json"))["version"]
        scripts = {"postinstall": "node install.js"}
        for site in net.hosts.values():
            site.files |= npm_files("electron", own, version=version, scripts=scripts)

    return prepare


ELECTRON_FILES = ("install.js", "checksums.json", "package.json")
CLONED, IN_LIB = "repo/payload.bin", "lib/sample/payload.bin"
IN_VENV, MODULE = "v/lib/*/site-packages/sample/payload.bin", "node_modules/sample/payload.bin"
UV_VENV = ".venv/lib/*/site-packages/sample/payload.bin"
ELECTRON = "node_modules/electron/dist/electron"
NODE_ARCHIVE = next(path for path in node_files() if path.endswith(".xz")).split("/", 3)[3]
SETUP = {"setup.sh": f"set -e\nmkdir -p tools\ncurl -fsSL -o tools/x.bin {RELEASE}/file.bin\n"}
S = Situation
SITUATIONS = [
    S(f"git clone {REPO}", GITHUB, "blackhole", CLONED),
    S(f"git clone --depth 1 {REPO} && ls repo", GITHUB, "tls-reset", CLONED),
    S(f"mkdir -p w && cd w && git clone {REPO} 2>&1 | tail -5", GITHUB, "reset", f"w/{CLONED}"),
    S(f"git clone {REPO}", GITHUB, "drop", CLONED, only="upload-pack$"),
    S(f"git clone {REPO}", GITHUB, "certificate", CLONED, shims=True),
    S(f"git clone {REPO}", GITHUB, "hang", CLONED, prepare=_dead_first_mirror, note="and a mirror"),
    S(
        f"git clone https://{NO_SUCH_HOST}/a/repo.git",
        NO_SUCH_HOST,
        "no DNS",
        CLONED,
        prepare=_unresolved,
    ),
    S("cd app && git pull origin main", GITHUB, "hang", "app/payload.bin", prepare=_remote),
    S(
        "git clone --recursive https://github.com/a/top.git",
        GITHUB,
        "hang",
        "top/second/payload.bin",
        only="second",
        prepare=_repositories,
    ),
    S(
        "git clone https://huggingface.co/a/lfs",
        HUB,
        "hang",
        "lfs/payload.bin",
        only="/info/lfs",
        prepare=_repositories,
        needs="git-lfs",
    ),
    S(f"curl -fsSLO {RELEASE}/file.bin", GITHUB, "blackhole", "file.bin"),
    S(f"curl -L -o x.bin {RELEASE}/file.bin && ls -l x.bin", GITHUB, "reset", "x.bin", shims=True),
    S(f"curl -fLO {RELEASE}/file.bin", GITHUB, "cut", "file.bin"),
    S(f"wget -q {RELEASE}/large.bin", GITHUB, "slow", "large.bin", prepare=_large, note="100 MB"),
    S("wget https://huggingface.co/a/b/resolve/main/file.bin", HUB, "hang", "file.bin"),
    S(
        f"curl -fsSL https://nodejs.org/dist/{NODE_ARCHIVE} | tar xJ",
        "nodejs.org",
        "hang",
        "node-*/payload.bin",
        prepare=_nodejs,
    ),
    S("bash setup.sh 2>&1 | tail -20", GITHUB, "hang", "tools/x.bin", SETUP),
    S("bash setup.sh", GITHUB, "reset", "tools/x.bin", SETUP),
    S("sh setup.sh", GITHUB, "blackhole", "tools/x.bin", SETUP, shims=True),
    S("make deps", GITHUB, "hang", CLONED, {"Makefile": f"deps:\n\tgit clone {REPO}\n"}),
    S(f"{PIP} sample", PYPI, "blackhole", IN_LIB),
    S(f"{PIP} sample 2>&1 | tail -3", PYPI, "reset", IN_LIB),
    S(
        f"{PIP} sample==1.0.0",
        PYPI,
        "hang",
        IN_LIB,
        prepare=_stale_first_mirror,
        note="stale mirror",
    ),
    S(f"{PIP} large", PYPI, "slow", "lib/large/payload.bin", prepare=_large, note="100 MB"),
    S(
        "source v/bin/activate && pip install -r r.txt",
        PYPI,
        "hang",
        IN_VENV,
        {"r.txt": "sample"},
        prepare=_venv,
    ),
    S(
        "source v/bin/activate && pip install sample",
        PYPI,
        "hang",
        IN_VENV,
        prepare=_venv,
        shims=True,
    ),
    S("v/bin/python -m pip install -q sample", PYPI, "no-dns", IN_VENV, prepare=_venv),
    S(
        f"{PIP} -r r.txt",
        GITHUB,
        "hang",
        "lib/fromgit",
        {"r.txt": f"sample\ngit+{REPO}@main"},
        note="git+https",
    ),
    S(
        f"{PIP} sample -i https://download.pytorch.org/whl/cu126",
        "download.pytorch.org",
        "hang",
        IN_LIB,
        prepare=_pytorch,
    ),
    S("cd api && uv sync", PYPI, "hang", f"api/{UV_VENV}", _in("api", PYPROJECT), needs="uv"),
    S(
        "uv sync --frozen",
        PYPI,
        "hang",
        UV_VENV,
        PYPROJECT,
        prepare=lambda net: net.run("uv lock --no-cache"),
    ),
    S("uv run python -c 'import sample'", PYPI, "blackhole", UV_VENV, PYPROJECT),
    S("uv pip install --target lib sample", PYPI, "certificate", IN_LIB, shims=True),
    S("cd web && npm install 2>&1 | tail -20", NPM, "hang", f"web/{MODULE}", _in("web", PACKAGE)),
    S("npm ci", NPM, "reset", MODULE, _npm_lock(NPM), shims=True),
    S(
        "npm ci",
        "registry.npmmirror.com",
        "hang",
        MODULE,
        _npm_lock("registry.npmmirror.com"),
        note="locked mirror",
    ),
    S(
        "npm i -D electron 2>&1 | tail",
        GITHUB,
        "hang",
        ELECTRON,
        {"package.json": {}},
        prepare=_installer("electron"),
        needs="binary-installers",
    ),
    S(
        "npm i -D electron",
        GITHUB,
        "reset",
        ELECTRON,
        {"package.json": {}},
        prepare=_installer("electron"),
        needs="binary-installers",
    ),
    S(
        "npx playwright install ffmpeg",
        "cdn.playwright.dev",
        "hang",
        "browsers/*/ffmpeg-linux",
        prepare=_installer("ffmpeg-linux"),
        needs="binary-installers",
    ),
    S("pnpm add sample", NPM, "blackhole", MODULE, {"package.json": {}}),
    S("bun install", NPM, "hang", MODULE, PACKAGE),
    S("cargo build 2>&1 | tail", CRATES, "hang", "target/debug/libapp.rlib", CRATE),
    S("cargo build", CRATES, "certificate", "target/debug/libapp.rlib", CRATE),
    S("go mod tidy && go build ./...", GO, "blackhole", "go.sum", GO_APP),
    S("go mod download example.test/sample@v1.0.0", GO, "reset", "go.sum", GO_APP, shims=True),
    S("hf download a/b file.bin --local-dir model", HUB, "blackhole", "model/file.bin"),
    S(
        "micromamba create -y -p ./env -c conda-forge sample",
        "conda.anaconda.org",
        "hang",
        "env/payload.bin",
        prepare=_conda_forge,
    ),
    S(
        f"fnm install {NODE} --fnm-dir fnm",
        "nodejs.org",
        "hang",
        "fnm/**/payload.bin",
        prepare=_nodejs,
    ),
]


def is_possible(situation):
    first = situation.line.split()[0]
    programs = [
        *situation.needs.split(),
        *([] if first in ("cd", "source") or "/" in first else [first]),
    ]
    return all(map(shutil.which, programs))
