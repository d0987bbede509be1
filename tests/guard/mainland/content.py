"""The files that the hosts hold. `{base}/PATH` in a text becomes a link to that stored file."""

import functools
import gzip
import hashlib
import subprocess

from tests.guard import formats, packages
from tests.guard.formats import archive, sha256
from tests.guard.packages import PAYLOAD, as_json, zipped

HUB_COMMIT = "a" * 40
DEBIAN_SUITE = "stable"


def python_package(name, version="1.0.0", files=(), requires=(), index="/simple/"):
    """A wheel and its page. Only the default index keeps its wheels in a folder of their own."""
    info, module = f"{name}-{version}.dist-info", {"__init__.py": "", "payload.bin": PAYLOAD}
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in requires)
    wheel = zipped(
        {
            **{f"{name}/{file}": content for file, content in (module | dict(files)).items()},
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )
    return python_release(name, f"{name}-{version}-py3-none-any.whl", wheel, metadata, index)


def python_release(name, file, wheel, metadata, index="/simple/"):
    digest = sha256(wheel)
    folder = f"/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/" if index == "/simple/" else index
    address = f"{{base}}{folder}{file}#sha256={digest}"
    anchor = f'<a href="{address}" data-core-metadata="true">{file}</a>'
    return {
        f"{index}{name}/": f"<!DOCTYPE html><html><body>{anchor}</body></html>".encode(),
        f"{folder}{file}": wheel,
        f"{folder}{file}.metadata": metadata.encode(),
    }


def model(name, files):
    """A Hugging Face repository."""
    siblings = [{"rfilename": file} for file in files]
    info = as_json({"id": name, "sha": HUB_COMMIT, "siblings": siblings})
    tree = [
        {"type": "file", "path": file, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
        for file, body in files.items()
    ]
    stored = {f"/hub/api/models/{name}": info}
    for revision in ("main", HUB_COMMIT):
        stored[f"/hub/api/models/{name}/revision/{revision}"] = info
        stored[f"/hub/api/models/{name}/tree/{revision}"] = as_json(tree)
        stored |= {f"/hub/{name}/resolve/{revision}/{file}": body for file, body in files.items()}
    return stored


def debian_archive(name, others=""):
    """An archive whose package installs /usr/share/NAME/payload.bin. It also lists `others`."""
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n"
    folder = f"./usr/share/{name}"
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": archive({"./control": control.encode()}),
        "data.tar.gz": archive({f"{folder}/": b"", f"{folder}/payload.bin": PAYLOAD}),
    }
    package = b"!<arch>\n"
    for member, body in members.items():
        header = f"{member:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n"
        package += header.encode() + body + b"\n" * (len(body) % 2)
    file = f"pool/main/{name}_1_all.deb"
    listing = f"{control}Filename: {file}\nSize: {len(package)}\nSHA256: {sha256(package)}\n"
    listing += f"\n{others}"
    machine = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    lists = {"Packages": listing.encode(), "Packages.gz": gzip.compress(listing.encode(), 1)}
    lists = {f"main/binary-{machine}/{each}": body for each, body in lists.items()}
    release = (
        f"Suite: {DEBIAN_SUITE}\nDate: Sat, 01 Jan 2022 00:00:00 UTC\nComponents: main\n"
        f"Architectures: {machine}\nSHA256:\n"
    )
    release += "".join(f" {sha256(body)} {len(body)} {each}\n" for each, body in lists.items())
    # A real one lists hundreds of files, and so is large enough to measure a mirror by.
    release += "".join(f" {sha256(b'')} 0 main/i18n/Translation-x{n}\n" for n in range(600))
    suite = {**lists, "Release": release.encode()}
    return {
        f"/debian/{file}": package,
        **{f"/debian/dists/{DEBIAN_SUITE}/{each}": body for each, body in suite.items()},
    }


def conda_channel(files):
    """With what clients insist on from the default host: a listing in zstd, and one per system."""
    stored = {**files, "/conda/linux-64/repodata.json": b'{"info": {"subdir": "linux-64"}}'}
    for path, listing in list(stored.items()):
        if path.endswith("repodata.json"):
            # A frame of one block, which is not compressed.
            header = bytes.fromhex("28b52ffd0058") + (len(listing) << 3 | 1).to_bytes(3, "little")
            stored[f"{path}.zst"] = header + listing
            stored[path] = listing.ljust(1 << 20)  # A real one takes megabytes.
    return stored


def _cargo():
    files = packages.cargo_files()
    return {
        "/cargo/index/config.json": files["/cargo/config.json"],
        "/cargo/index/sa/mp/sample": files["/cargo/sa/mp/sample"],
        "/cargo/crates/sample/1.0.0/download": files["/cargo/crates/sample/1.0.0/download"],
    }


def _well_known():
    """Files that every real mirror has, and that a probe may therefore ask for."""
    texts = [
        "/go/golang.org/x/text/@v/list",
        "/maven/junit/junit/4.13.2/junit-4.13.2.pom",
        "/binaries/node/v20.0.0/SHASUMS256.txt",
        "/github/electron/electron/releases/download/v30.0.0/SHASUMS256.txt",
        "/github/astral-sh/python-build-standalone/releases/download/20250818/SHA256SUMS",
        "/playwright/builds/ffmpeg/1011/ffmpeg-linux.zip",
        "/gradle/gradle-8.5-bin.zip",
    ]
    return {
        **dict.fromkeys(texts, b"v0.3.0\n"),
        **python_package("six"),
        **python_package("torchaudio", index="/torch/cpu/"),
        **packages.npm_files("is-number"),
        **model("openai-community/gpt2", {"config.json": b"{}"}),
    }


@functools.cache
def standard():
    """`sample` for each tool, and file.bin for those that fetch a file."""
    return {
        **_well_known(),
        **python_package("sample"),
        **python_package("sample", index="/torch/cu126/"),
        **packages.npm_files(),
        **packages.go_files(),
        **_cargo(),
        **conda_channel(formats.conda_files()),
        **formats.maven_files(),
        **formats.node_files(),
        **model("a/b", {"file.bin": PAYLOAD}),
        "/github/a/b/releases/download/v1/file.bin": PAYLOAD,
        "/raw/a/b/main/file.bin": PAYLOAD,
        "/vendor/file.bin": PAYLOAD,
    }
