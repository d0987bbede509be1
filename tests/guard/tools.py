"""How each real tool is told to fetch `sample` from origin.test, and what it leaves if it does."""

import contextlib
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest


class Tool(NamedTuple):
    line: str
    channel: str
    archive: str  # matches the path of the large response
    result: str  # a glob, under the working folder

    @property
    def program(self):
        return self.line.split()[0]

    def fetched(self, folder):
        return any(path.stat().st_size >= 200_000 for path in Path(folder).glob(self.result))


FILE = "http://origin.test/file.bin"
REPO = "http://origin.test/repo.git"
TOOLS = {
    "git": Tool(f"git clone {REPO}", "git", "upload-pack$", "repo/payload.bin"),
    "pip": Tool("pip install --target lib sample", "pip", "whl$", "lib/sample/payload.bin"),
    "npm": Tool("npm install sample", "npm", "tgz$", "node_modules/sample/payload.bin"),
    "curl": Tool(f"curl -O {FILE}", "http", "bin$", "file.bin"),
    "wget": Tool(f"wget {FILE}", "http", "bin$", "file.bin"),
    "cargo": Tool("cargo fetch", "cargo", "download$", "cargo/registry/cache/*/*.crate"),
    "go": Tool("go mod download example.test/sample@v1.0.0", "go", "zip$", "go/**/payload.bin"),
}
PROJECT = {
    "package.json": "{}",
    "go.mod": "module example.test/app\n",
    "src/lib.rs": "",
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    '[dependencies]\nsample = "1"\n',
    "cargo/config.toml": '[source.crates-io]\nreplace-with = "origin"\n'
    '[source.origin]\nregistry = "sparse+http://origin.test/cargo/"\n',
}


def project(origin, folder):
    """Make `folder` a project for every tool; return the options that run a command in it."""
    for name, text in PROJECT.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    env = origin.env(
        PIP_INDEX_URL="http://origin.test/simple/",
        PIP_TRUSTED_HOST="origin.test",
        UV_DEFAULT_INDEX="http://origin.test/simple/",
        npm_config_registry="http://origin.test/npm/",
        npm_config_cache=str(Path(folder, "npm")),
        CARGO_HOME=str(Path(folder, "cargo")),
        GOPATH=str(Path(folder, "go")),
        GOPROXY="http://origin.test/go",
    )
    return {"cwd": folder, "env": env}


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


EACH_TOOL = [pytest.param(tool, id=name, marks=needs(name)) for name, tool in TOOLS.items()]


def survivors(folder):
    """The living processes that work in `folder`, other than this one."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def together(function, cases, seconds=60):
    """`function` of each case. Waiting out budgets is most of these tests, so they overlap."""
    pool = ThreadPoolExecutor(len(cases))
    futures = {case: pool.submit(function, case) for case in cases}
    pool.shutdown(wait=False)  # One that hangs is freed when its server closes.
    wait(futures.values(), timeout=seconds)
    if hung := [case for case, future in futures.items() if not future.done()]:
        pytest.fail(f"still running: {hung}")
    return {case: future.result() for case, future in futures.items()}


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs what only Linux shows")
