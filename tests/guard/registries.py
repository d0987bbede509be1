"""`sample` in the formats of further tools, and an internet whose public sources are blocked."""

import functools
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
import zipfile
from pathlib import Path

from stallguard import Guard, config, hints
from stallguard.command_line import steps
from stallguard.parsing.step import Role
from stallguard.stall import Invocation, Stall
from tests.guard.internet import Internet, Site, Tunnel
from tests.guard.packages import PAYLOAD, as_json, pip_files, tarred, zipped

NODE = "v20.0.0"
WHEEL = "sample-1.0.0-py3-none-any.whl"
SOURCES = """pypi.org registry.npmjs.org registry.yarnpkg.com index.crates.io proxy.golang.org
    github.com huggingface.co download.pytorch.org conda.anaconda.org repo.anaconda.com rubygems.org
    index.rubygems.org repo.packagist.org repo.maven.apache.org nodejs.org cdn.playwright.dev
    storage.googleapis.com releases.astral.sh api.nuget.org pub.dev services.gradle.org"""
# Where each mirror keeps the rig's files.
MOUNTS = {
    "mirror.sjtu.edu.cn": {"/pytorch-wheels/cu126/": "/simple/"},
    "mirrors.tuna.tsinghua.edu.cn": {
        "/anaconda/cloud/conda-forge/": "/conda/",
        "/debian/": "/deb/",
    },
    "gems.ruby-china.com": {"/": "/gems/"},
    "maven.aliyun.com": {"/repository/public/": "/maven/"},
    "cdn.npmmirror.com": {},
    "m.daocloud.io": {},
    "mirrors.aliyun.com": {"/pypi/": "/", "/composer/": "/composer/"},
    "repo.huaweicloud.com": {"/repository/nuget/v3/": "/nuget/"},
    "pub.flutter-io.cn": {"/": "/pub/"},
}


def archive(files, mode="w:gz", executable=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if name in executable else 0o644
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


class HubTunnel(Tunnel):
    """With the headers that Hugging Face's and Bundler's clients insist on."""

    def begin(self, status, length, headers):
        bodies = further_files()
        body = bodies.get(f"/gems{self.path}", b"")
        more = {"X-Repo-Commit": "a" * 40, "ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        super().begin(status, length, {**headers, **more})


class Blocked(Internet):
    """Every public source resets its connections, and the catalogue's first mirrors work."""

    def __init__(self, folder):
        super().__init__()
        self.RequestHandlerClass = HubTunnel
        self.folder = Path(folder)
        self.hosts |= {host: Site(mounts) for host, mounts in MOUNTS.items()}
        for site in self.hosts.values():
            site.files |= further_files()
        for host in SOURCES.split():
            self.hosts.setdefault(host, Site()).mode = "reset"
        self.variables = self.env(
            YARN_CACHE_FOLDER=f"{self.home.name}/yarn",  # For root it is outside HOME.
            DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1",
            POWERSHELL_TELEMETRY_OPTOUT="1",
            DOTNET_CLI_TELEMETRY_OPTOUT="1",
            HF_HUB_DISABLE_UPDATE_CHECK="1",
        )
        self.variables["npm_config_cafile"] = authority = self.variables["SSL_CERT_FILE"]
        self.write({"~/.aria2/aria2.conf": f"ca-certificate={authority}"})
        del self.variables["UV_NO_CONFIG"]

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name.replace("~", self.home.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text if isinstance(text, str) else json.dumps(text))

    def hint(self, line, shell="posix", settings=(), **facts):
        step = next(s for s in steps(line, shell) if s.role in (Role.DOWNLOAD, Role.BUILD))
        stall = Stall(Invocation(step, line, shell, self.folder, self.variables, **facts), 30, 31)
        return hints.advise(stall, config.parse(dict(settings)), "en")

    def guarded(self, line, settings=()):
        guard = Guard({"downloadSeconds": 1, **dict(settings)})
        return guard.run(line, cwd=self.folder, env=self.variables, lang="en", timeout=30)

    def run(self, line, shell=("bash", "-c")):
        done = subprocess.run(
            [*shell, line],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def paste(self, hint, shell=("bash", "-c")):
        return self.run(suggestions(hint)[0], shell)

    def attempt(self, hint):
        """Paste the first suggestion, whether or not it can succeed."""
        command = ["bash", "-c", suggestions(hint)[0]]
        subprocess.run(command, cwd=self.folder, env=self.variables, stdin=subprocess.DEVNULL)

    def asked(self):
        return [url for site in self.hosts.values() for _, url, _ in site.requests]

    def has_payload(self):
        """Whether the sample's content has arrived, wherever the tool keeps it."""
        files = (path for root in (self.folder, Path(self.home.name)) for path in root.rglob("*"))
        return any(path.is_file() and path.stat().st_size == len(PAYLOAD) for path in files)


def suggestions(hint):
    return re.findall(r"(?m)^\d\. (.*)", hint)
