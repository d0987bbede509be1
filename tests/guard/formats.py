"""`sample` in the formats of the tools that fewer tests need."""

import functools
import gzip
import hashlib
import io
import platform
import subprocess
import tarfile
import zipfile

from tests.guard.packages import PAYLOAD, as_json, pip_files, tarred, zipped

NODE = "v20.0.0"
WHEEL = "sample-1.0.0-py3-none-any.whl"


def archive(files, mode="w:gz", executable=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if name in executable else 0o644
            if name.endswith("/"):
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def wheel_files():
    """The rig's wheel, with a program in it and its hash on the index page."""
    with zipfile.ZipFile(io.BytesIO(pip_files()[f"/simple/sample/{WHEEL}"])) as plain:
        members = {name: plain.read(name) for name in plain.namelist()}
    members["sample-1.0.0.dist-info/entry_points.txt"] = "[console_scripts]\nsample = sample:main"
    wheel = zipped(members)
    page = f'<!DOCTYPE html><a href="{WHEEL}#sha256={sha256(wheel)}">{WHEEL}</a>'
    return {"/simple/sample/": page.encode(), f"/simple/sample/{WHEEL}": wheel, f"/{WHEEL}": wheel}


def conda_files():
    record = {"name": "sample", "version": "1", "build": "0", "build_number": 0, "depends": []}
    members = {"info/index.json": as_json(record), "info/files": b"payload.bin\n"}
    package, name = archive({**members, "payload.bin": PAYLOAD}, "w:bz2"), "sample-1-0.tar.bz2"
    record |= {"size": len(package), "sha256": sha256(package), "subdir": "noarch"}
    listing = {"info": {"subdir": "noarch"}, "packages": {name: record}}
    return {f"/conda/noarch/{name}": package, "/conda/noarch/repodata.json": as_json(listing)}


def gem_files():
    spec = """--- !ruby/object:Gem::Specification
name: sample
version: !ruby/object:Gem::Version
  version: 1.0.0
platform: ruby
authors: [test]
summary: A sample
date: 2020-01-01 00:00:00.000000000 Z
dependencies: []
files: [payload.bin]
require_paths: [lib]
specification_version: 4
"""
    parts = {
        "metadata.gz": gzip.compress(spec.encode()),
        "data.tar.gz": tarred({"payload.bin": PAYLOAD}),
    }
    gem = archive(parts, "w")
    info = f"---\n1.0.0 |checksum:{sha256(gem)}\n".encode()
    versions = (
        f"created_at: 2020-01-01T00:00:00Z\n---\nsample 1.0.0 {hashlib.md5(info).hexdigest()}\n"
    )
    return {
        "/gems/": b"",
        "/gems/versions": versions.encode(),
        "/gems/info/sample": info,
        "/gems/gems/sample-1.0.0.gem": gem,
    }


def marshalled_gem_spec(gem):
    """`gem install` also asks for the spec in Ruby's own format."""
    code = "STDOUT.write Zlib.deflate Marshal.dump Gem::Package.new(ARGV[0]).spec"
    return subprocess.check_output(["ruby", "-rrubygems/package", "-rzlib", "-e", code, gem])


def composer_files():
    dist = {"type": "zip", "url": "{base}/composer/sample.zip", "reference": "1"}
    release = {"name": "a/sample", "version": "1.0.0", "dist": dist}
    return {
        "/composer/packages.json": as_json({"packages": {"a/sample": {"1.0.0": release}}}),
        "/composer/sample.zip": zipped({"sample/payload.bin": PAYLOAD}),
    }


def maven_files():
    pom = b"""<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>
        <artifactId>sample</artifactId><version>1</version><packaging>pom</packaging></project>"""
    return {"/maven/a/sample/1/sample-1.pom": pom, "/maven/a/sample/1/sample-1.jar": PAYLOAD}


def nuget_files():
    nuspec = """<package><metadata><id>sample</id><version>1.0.0</version><authors>a</authors>
        <description>a</description></metadata></package>"""
    resource = {"@id": "{base}/nuget/flat/", "@type": "PackageBaseAddress/3.0.0"}
    return {
        "/nuget/index.json": as_json({"version": "3.0.0", "resources": [resource]}),
        "/nuget/flat/sample/index.json": as_json({"versions": ["1.0.0"]}),
        "/nuget/flat/sample/1.0.0/sample.1.0.0.nupkg": zipped(
            {"sample.nuspec": nuspec, "payload.bin": PAYLOAD}
        ),
    }


def pub_files():
    pubspec = {"name": "sample", "version": "1.0.0", "environment": {"sdk": ">=3.0.0 <9.0.0"}}
    release = {"version": "1.0.0", "pubspec": pubspec, "archive_url": "{base}/pub/sample.tgz"}
    return {
        "/pub/api/packages/sample": as_json({"name": "sample", "versions": [release]}),
        "/pub/sample.tgz": archive({"pubspec.yaml": as_json(pubspec), "payload.bin": PAYLOAD}),
    }


def node_files():
    name = f"node-{NODE}-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
    release = {"version": NODE, "date": "2023-04-17", "lts": False, "files": []}
    return {
        "/binaries/node/index.json": as_json([release]),
        f"/binaries/node/{NODE}/{name}.tar.xz": archive({f"{name}/payload.bin": PAYLOAD}, "w:xz"),
    }


@functools.cache
def further_files():
    formats = (conda_files, gem_files, composer_files, maven_files, nuget_files, pub_files)
    return {
        path: body
        for files in (*formats, node_files, wheel_files)
        for path, body in files().items()
    }
