"""One package named `sample` in the format of each tool, as the files its registry would serve."""

import atexit
import base64
import functools
import hashlib
import io
import json
import os
import random
import subprocess
import tarfile
import tempfile
import threading
import zipfile
from pathlib import Path

# Random, so that no archive shrinks it.
PAYLOAD = random.Random(0).randbytes(200_000)

LFS_ID = hashlib.sha256(PAYLOAD).hexdigest()

_GIT_WHEEL = "fromgit-1.0.0-py3-none-any.whl"
_BACKEND = f"""import shutil
def build_wheel(folder, *_, **__):
    shutil.copy("{_GIT_WHEEL}", folder)
    return "{_GIT_WHEEL}"
""".encode()
_building = threading.Lock()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def as_json(value):
    return json.dumps(value).encode()


def _wheel(name, payload):
    info = f"{name}-1.0.0.dist-info"
    return zipped(
        {
            f"{name}/__init__.py": "",
            f"{name}/payload.bin": payload,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )


@functools.cache
def pip_files(name="sample", payload=PAYLOAD):
    file = f"{name}-1.0.0-py3-none-any.whl"
    page = f'<!DOCTYPE html><html><body><a href="{file}">{file}</a></body></html>'
    return {f"/simple/{name}/": page.encode(), f"/simple/{name}/{file}": _wheel(name, payload)}


def npm_files(name="sample", files=(), **fields):
    """`{base}` in a JSON body becomes the address that the client asked for."""
    manifest = {"name": name, "version": "1.0.0", **fields}
    members = {"package.json": as_json(manifest), "payload.bin": PAYLOAD, **dict(files)}
    tarball = tarred({f"package/{file}": content for file, content in members.items()})
    version = manifest["version"]
    path = f"/npm/{name}/-/{name}-{version}.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    release = {**manifest, "dist": {"tarball": "{base}" + path, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
    return {f"/npm/{name}": as_json(listing), path: tarball}


@functools.cache
def cargo_files():
    crate = tarred(
        {
            "sample-1.0.0/Cargo.toml": b'[package]\nname = "sample"\nversion = "1.0.0"\n',
            "sample-1.0.0/src/lib.rs": b"",
            "sample-1.0.0/payload.bin": PAYLOAD,
        }
    )
    release = {"name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/cargo/config.json": as_json({"dl": "{base}/cargo/crates"}),
        "/cargo/sa/mp/sample": as_json({**release, "cksum": hashlib.sha256(crate).hexdigest()}),
        "/cargo/crates/sample/1.0.0/download": crate,
    }


@functools.cache
def go_files():
    module = "example.test/sample"
    manifest = f"module {module}\n".encode()
    sources = {"go.mod": manifest, "sample.go": "package sample\n", "payload.bin": PAYLOAD}
    return {
        f"/go/{module}/@v/list": b"v1.0.0\n",
        f"/go/{module}/@v/v1.0.0.info": as_json({"Version": "v1.0.0"}),
        f"/go/{module}/@v/v1.0.0.mod": manifest,
        f"/go/{module}/@v/v1.0.0.zip": zipped(
            {f"{module}@v1.0.0/{name}": content for name, content in sources.items()}
        ),
    }


def repository():
    """The path of a git repository with one commit."""
    with _building:
        return _repository()


@functools.cache
def _repository():
    project = b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    # Its build only copies a finished wheel, so that pip can install it with no index.
    wheel = {"pyproject.toml": project, "backend.py": _BACKEND, _GIT_WHEEL: _wheel("fromgit", b"")}
    return repository_of({"payload.bin": PAYLOAD, **wheel})


def repository_of(*commits):
    """The path of a repository in which each commit adds the files that are given for it."""
    folder = _kept(tempfile.TemporaryDirectory())
    _git(folder, "init", "-qb", "main")
    for files in commits:
        _committed(folder, files)
    return folder


@functools.cache
def every_file():
    return {"/file.bin": PAYLOAD, **pip_files(), **npm_files(), **cargo_files(), **go_files()}


@functools.cache
def superproject(first_url, second_url):
    """The path of a repository that has `repository()` as its submodules, first and second."""
    folder = _kept(tempfile.TemporaryDirectory())
    commit = _git(repository(), "rev-parse", "HEAD")
    _git(folder, "init", "-qb", "main")
    for name, url in (("first", first_url), ("second", second_url)):
        _git(folder, "config", "-f", ".gitmodules", f"submodule.{name}.path", name)
        _git(folder, "config", "-f", ".gitmodules", f"submodule.{name}.url", url)
        _git(folder, "update-index", "--add", "--cacheinfo", f"160000,{commit},{name}")
    return _committed(folder, {}, ".gitmodules")


@functools.cache
def lfs_repository():
    """The path of a repository whose payload.bin is kept by Git LFS."""
    pointer = (
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{LFS_ID}\nsize {len(PAYLOAD)}\n"
    )
    files = {".gitattributes": "*.bin filter=lfs -text\n", "payload.bin": pointer, "z.txt": "last"}
    return repository_of({name: text.encode() for name, text in files.items()})


def lfs_files(path="/lfs.git", file="/file.bin"):
    download = {"download": {"href": "{base}" + file}}
    answer = {"objects": [{"oid": LFS_ID, "size": len(PAYLOAD), "actions": download}]}
    return {f"{path}/info/lfs/objects/batch": as_json(answer)}


def _kept(folder):
    atexit.register(folder.cleanup)
    return folder.name


def _committed(folder, files, *more):
    for name, content in files.items():
        Path(folder, name).write_bytes(content)
    _git(folder, "add", *files, *more)
    _git(folder, "commit", "-qm", "Add the payload")
    return folder


def _git(folder, *words):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output([*git, *words], env=env, text=True).strip()
