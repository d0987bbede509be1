"""One package named `sample` in the format of each tool, as the files its registry would serve."""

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


@functools.cache
def pip_files():
    name = "sample-1.0.0-py3-none-any.whl"
    wheel = zipped(
        {
            "sample/__init__.py": "",
            "sample/payload.bin": PAYLOAD,
            "sample-1.0.0.dist-info/METADATA": (
                "Metadata-Version: 2.1\nName: sample\nVersion: 1.0.0\n"
            ),
            "sample-1.0.0.dist-info/WHEEL": (
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            ),
            "sample-1.0.0.dist-info/RECORD": "",
        }
    )
    page = f'<!DOCTYPE html><html><body><a href="{name}">{name}</a></body></html>'
    return {"/simple/sample/": page.encode(), f"/simple/sample/{name}": wheel}


def npm_files(name="sample", **fields):
    """`{base}` in a JSON body becomes the address that the client asked for."""
    manifest = {"name": name, "version": "1.0.0", **fields}
    tarball = tarred({"package/package.json": as_json(manifest), "package/payload.bin": PAYLOAD})
    path = f"/npm/{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    release = {**manifest, "dist": {"tarball": "{base}" + path, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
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
        return _repository().name


@functools.cache
def _repository():
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "payload.bin").write_bytes(PAYLOAD)
    git = ["git", "-C", folder.name, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Add the payload"]):
        subprocess.run([*git, *step], check=True, env=env)
    return folder


@functools.cache
def every_file():
    return {"/file.bin": PAYLOAD, **pip_files(), **npm_files(), **cargo_files(), **go_files()}
