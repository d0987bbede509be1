"""How each real tool is told to fetch `sample` from origin.test, and what it leaves if it does."""

import shutil
from pathlib import Path
from typing import NamedTuple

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
