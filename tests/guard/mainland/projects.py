"""Projects and preparations that several situations share. Each function takes the network."""

import json
import re
import subprocess
from pathlib import Path

from tests.guard.default_hosts import DEBIAN
from tests.guard.formats import sha256
from tests.guard.mainland import content, hosts
from tests.guard.packages import PAYLOAD, npm_files, zipped
from tests.guard.tools import PROJECT


def pyproject(*dependencies):
    project = 'name = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
    return {"pyproject.toml": f"[project]\n{project}dependencies = {json.dumps(dependencies)}\n"}


PACKAGE = {"package.json": {"dependencies": {"sample": "1.0.0"}}}
CRATE = {name: PROJECT[name] for name in ("Cargo.toml", "src/lib.rs")}
GO_APP = {
    "go.mod": "module app\ngo 1.19\nrequire example.test/sample v1.0.0\n",
    "app.go": 'package app\nimport _ "example.test/sample"\n',
}
ELECTRON = "node_modules/electron/dist/electron"


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def after(line):
    """The user has run this before, on a good day."""
    return lambda net: net.must(line)


def debian(net, name="sample", others=""):
    """The default archive, signed with a key that the machine trusts."""
    net.files |= content.debian_archive(name, others)
    suite = f"/debian/dists/{content.DEBIAN_SUITE}"
    source = f"deb http://{DEBIAN}/debian {content.DEBIAN_SUITE} main\n"
    net.write({"~/Release": net.files[f"{suite}/Release"], "/etc/apt/sources.list": source})
    net.must("""cd && gpg -q --batch --passphrase '' --quick-generate-key archive ed25519 &&
        gpg -q --clearsign -o InRelease Release && mkdir /etc/apt/trusted.gpg.d &&
        gpg --export > /etc/apt/trusted.gpg.d/archive.gpg && gpgconf --kill gpg-agent""")
    net.files[f"{suite}/InRelease"] = (net.home / "InRelease").read_bytes()


def _installers():
    return Path(subprocess.check_output(["binary-installers"], text=True).strip())


def electron(net):
    """The real package with its install script, and a made-up binary for it to fetch."""
    package, binary = _installers() / "electron", zipped({"electron": PAYLOAD})
    checksums = dict.fromkeys(json.loads((package / "checksums.json").read_text()), sha256(binary))
    files = {
        "install.js": (package / "install.js").read_bytes(),
        "checksums.json": json.dumps(checksums).encode(),
    }
    version = json.loads((package / "package.json").read_text())["version"]
    scripts = {"postinstall": "node install.js"}
    net.files |= npm_files("electron", files, version=version, scripts=scripts)
    net.files[re.compile(rf"^{hosts.ELECTRON}v{version}/.*\.zip$")] = binary
    net.variables["NODE_PATH"] = str(package.parent)


def playwright(net):
    """The real package, already installed, and made-up browsers for it to fetch."""
    package, programs = _installers() / "playwright-core", net.folder / "node_modules/.bin"
    programs.mkdir(parents=True)
    (programs.parent / package.name).symlink_to(package)
    (programs / "playwright").symlink_to(package / "cli.js")
    # Each archive has the program of every download, on every kind of processor.
    names = """ffmpeg-linux chrome-linux/chrome chrome-linux64/chrome chrome-linux/headless_shell
        chrome-headless-shell-linux64/chrome-headless-shell"""
    archive = zipped(dict.fromkeys(names.split(), PAYLOAD))
    net.files[re.compile(r"^/playwright/builds/.*\.zip$")] = archive
    del net.files["/playwright/builds/ffmpeg/1011/ffmpeg-linux.zip"]
