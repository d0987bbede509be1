"""An internet whose public sources are blocked, and whose mirrors work."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

from stallguard import Guard, config, hints
from stallguard.command_line import steps
from stallguard.parsing.step import Role
from stallguard.stall import Invocation, Stall
from tests.guard.default_hosts import CONDA, HUB, NPM, PYPI
from tests.guard.formats import further_files
from tests.guard.internet import Internet, Site, Tunnel
from tests.guard.packages import PAYLOAD

SOURCES = f"""{PYPI} {NPM} registry.yarnpkg.com index.crates.io proxy.golang.org
    github.com {HUB} download.pytorch.org {CONDA} repo.anaconda.com rubygems.org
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
