"""Thirty commands that coding agents often run, each with a common fault of a mainland network.

A model chose them by how common they are, before it had read stallguard or the other set.
stallguard was not developed against them, so the first run measures how well it does on new
situations. Each runs under `stallguard shell`, as a coding agent does.

    python -m tests.benchmarks.bench_guard_rescue --set rescue_held_out --save FOLDER
"""

import functools
import hashlib
import random
import re
import shutil
from pathlib import Path

from tests.guard.default_hosts import CONDA, DEBIAN, NPM, PYPI, PYPI_FILES
from tests.guard.formats import archive, sha256
from tests.guard.mainland import content, hosts, projects
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.hosts import ASSETS, GITHUB, GO, HUB, MAVEN, PROXY, RAW, YARN
from tests.guard.mainland.projects import PACKAGE, inside, pyproject
from tests.guard.mainland.trial import Situation
from tests.guard.packages import (
    PAYLOAD,
    as_json,
    npm_files,
    repository,
    superproject,
    tarred,
    zipped,
)

BULK = random.Random(1).randbytes(6_000_000)
TRICKLE = 8_000  # Bytes a second, so BULK takes over 12 minutes.

REPO = f"https://{GITHUB}/a/repo"
INSTALLER = f"https://{RAW}/a/b/main/install.sh"
RELEASE = f"https://{GITHUB}/a/b/releases/download/v1/tool.tar.gz"
TUNA, TAOBAO = "pypi.tuna.tsinghua.edu.cn", "registry.npm.taobao.org"

PYPI_MIRROR, NPM_MIRROR = "https://mirrors.aliyun.com/pypi", "https://registry.npmmirror.com"
BINARIES, CAMPUS = "https://cdn.npmmirror.com/binaries", "mirrors.ustc.edu.cn"
GH_PROXY = "https://gh-proxy.com"
VIA_PIP_MIRROR = f"export PIP_INDEX_URL={PYPI_MIRROR}/simple; {{}}"
VIA_NPM_MIRROR = f"export npm_config_registry={NPM_MIRROR}; {{}}"
VIA_HUB_MIRROR = "HF_ENDPOINT=https://hf-mirror.com {}"
VIA_GH_PROXY = (
    f"export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.{GH_PROXY}/https://{GITHUB}/.insteadOf "
    f"GIT_CONFIG_VALUE_0=https://{GITHUB}/; {{}}"
)

IMPORTS = "python -c 'import sample'"
IN_MODULES = "intact node_modules/sample/payload.bin"
CLONED = f"intact repo/payload.bin && git -C repo remote get-url origin | grep ^{REPO}"
UNCHANGED = "git diff --exit-code HEAD"

BACKEND = """import os, zipfile
def build_editable(folder, *_, **__):
    name, info = "app-1-py3-none-any.whl", "app-1.dist-info"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr(f"{info}/RECORD", "")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n"
            "Provides-Extra: dev\\nRequires-Dist: sample; extra == 'dev'\\n")
    return name
"""
EDITABLE = {
    "src/app.py": "",
    "pyproject.toml": """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "app"
version = "1"
optional-dependencies.dev = ["sample"]
""",
}
POETRY = {
    "pyproject.toml": pyproject("sample")["pyproject.toml"] + "[tool.poetry]\npackage-mode = false"
}
DOWNLOAD = 'import huggingface_hub\nhuggingface_hub.snapshot_download("a/b", local_dir="model")\n'
WEB = {"dependencies": {"bulky": "1.0.0"}, "scripts": {"build": "cp node_modules/bulky/*.bin ."}}
GO_PROGRAM = {
    "go.mod": projects.GO_APP["go.mod"],
    "main.go": 'package main\nimport _ "example.test/sample"\nfunc main() {}\n',
}
RUST_PROGRAM = {"Cargo.toml": projects.CRATE["Cargo.toml"], "src/main.rs": "fn main() {}\n"}
CARGO_MIRROR = """--config 'source.crates-io.replace-with="mirror"' \
    --config 'source.mirror.registry="sparse+https://rsproxy.cn/index/"'"""
# An extension is the one kind of jar that Maven fetches without a plugin.
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>app</artifactId>
<version>1</version><build><extensions><extension><groupId>a</groupId>
<artifactId>sample</artifactId><version>1</version></extension></extensions></build></project>"""
MAVEN_MIRROR = """<settings><mirrors><mirror><id>mirror</id><mirrorOf>central</mirrorOf>
<url>https://maven.aliyun.com/repository/public</url></mirror></mirrors></settings>"""


def _holding(make, *arguments, **options):
    """The hosts also hold these files, which are made only once."""
    made = functools.cache(lambda: make(*arguments, **options))
    return lambda net: net.files.update(made())


def _committed(line):
    """The project's lock was made on another machine, and is in git."""
    return projects.after(f"{line} && git init -q && git add -A && git commit -qm lock")


_bulky_wheel = _holding(content.python_package, "bulky", files={"bulk.bin": BULK})
_bulky_tarball = _holding(npm_files, "bulky", {"bulk.bin": BULK})
_backend = _holding(content.python_package, "hatchling", files={"build.py": BACKEND})
_cli = _holding(
    npm_files,
    "sample-cli",
    {"cli.js": b'#!/usr/bin/env node\nrequire("fs").writeFileSync("ran", "")\n'},
    bin="cli.js",
)
_installer = _holding(dict, {"/raw/a/b/main/install.sh": b"#!/bin/bash\nmkdir -p ~/.tool\n"})
_release = _holding(
    dict, {"/github/a/b/releases/download/v1/tool.tar.gz": tarred({"tool/payload.bin": PAYLOAD})}
)


def _stale_proxy(net):
    net.variables |= dict.fromkeys(("http_proxy", "https_proxy"), f"http://{PROXY}")


def _poetry(net):
    """Poetry asks the default index for JSON, and a mirror for HTML."""
    page = net.files["/simple/sample/"]
    url, name, digest = re.search(r'href="(.*/(.*))#sha256=(\w+)', page.decode()).groups()
    file = {"filename": name, "url": url, "hashes": {"sha256": digest}}
    listing = {"name": "sample", "versions": ["1.0.0"], "files": [file]}
    info = {"name": "sample", "version": "1.0.0", "summary": "", "yanked": False}
    info |= {"requires_dist": [], "requires_python": None}
    release = {**file, "digests": file["hashes"], "packagetype": "bdist_wheel", "yanked": False}
    net.files["/pypi/sample/1.0.0/json"] = as_json({"info": info, "urls": [release]})
    net.files["/simple/sample/"] = as_json({**listing, "meta": {"api-version": "1.1"}})
    _committed("poetry lock --no-cache")(net)
    net.files["/simple/sample/"] = page


def _hub_library(net):
    (library,) = Path(shutil.which("hf")).resolve().parents[1].glob("lib/*/site-packages")
    (packages,) = net.home.glob("env/lib/*/site-packages")
    (packages / "hub.pth").write_text(str(library))


def _bulky_conda_files():
    record = {"name": "bulky", "version": "1", "build": "0", "build_number": 0, "depends": []}
    members = {"info/index.json": as_json(record), "info/files": b"payload.bin\nbulk.bin\n"}
    package = archive({**members, "payload.bin": PAYLOAD, "bulk.bin": BULK}, "w:bz2")
    name = "bulky-1-0.tar.bz2"
    record |= {"size": len(package), "sha256": sha256(package), "subdir": "noarch"}
    listing = as_json({"info": {"subdir": "noarch"}, "packages": {name: record}})
    files = {f"/conda/noarch/{name}": package, "/conda/noarch/repodata.json": listing}
    return content.conda_channel(files)


def _bulky_crate_files():
    manifest = b'[package]\nname = "sample"\nversion = "1.0.0"\n'
    members = {"Cargo.toml": manifest, "src/lib.rs": b"", "bulk.bin": BULK}
    crate = tarred(inside("sample-1.0.0", members))
    release = {"name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/cargo/index/sa/mp/sample": as_json({**release, "cksum": sha256(crate)}),
        "/cargo/crates/sample/1.0.0/download": crate,
    }


def _bulky_browsers(net):
    projects.playwright(net)
    names = """ffmpeg-linux chrome-linux/chrome chrome-linux64/chrome chrome-linux/headless_shell
        chrome-headless-shell-linux64/chrome-headless-shell"""
    browser = zipped({**dict.fromkeys(names.split(), PAYLOAD), "bulk.bin": BULK})
    net.files[re.compile(r"^/playwright/builds/.*\.zip$")] = browser


def _superproject(net):
    net.repositories["second"] = repository
    net.repositories["top"] = lambda: superproject(f"{REPO}.git", f"https://{GITHUB}/a/second.git")
    net.must(f"git clone -q https://{GITHUB}/a/top.git .")


def _large_debian_archive(net):
    """Its list of packages takes megabytes, as the real one does."""
    size = 1000
    entry = "Package: p{}\nVersion: 1\nArchitecture: all\nFilename: f\nSize: 1\nDescription: {}\n\n"
    starts = range(0, len(BULK) // 2, size)
    others = "".join(entry.format(at, BULK[at : at + size].hex()) for at in starts)
    projects.debian(net, others=others)


def _jar_files():
    files = {
        "/maven/a/sample/1/sample-1.jar": zipped({"payload.bin": PAYLOAD}),
        "/maven/a/sample/1/sample-1.pom": content.standard()["/maven/a/sample/1/sample-1.pom"],
        "/maven/org/codehaus/plexus/plexus-utils/1.1/plexus-utils-1.1.jar": zipped({"a": ""}),
    }
    sums = {f"{path}.sha1": hashlib.sha1(body).hexdigest().encode() for path, body in files.items()}
    return files | sums


def _trickles(host):
    return Fault(host, "slow", rate=TRICKLE)


def _cut(host, mode="cut"):
    return Fault(host, mode, smallest=len(PAYLOAD))


def _one_link_in_three(host):
    return Fault(host, "hello-hang", spares=1 / 3)


def _situation(name, line, faults, done, way_out, **rest):
    """In `way_out`, {} stands for the line."""
    way_out = way_out.replace("{}", line)
    return Situation(name, line, faults, done, way_out=way_out, entry="shell", **rest)


S, F = _situation, Fault
# fmt: off
SITUATIONS = [
    S("01-venv-pip-slow-files",
      "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
      [_trickles(PYPI_FILES)], ".venv/bin/python -c 'import bulky'", VIA_PIP_MIRROR,
      files={"requirements.txt": "bulky\n"}, prepare=_bulky_wheel),
    S("02-pip-tail-dropped", "pip install sample 2>&1 | tail -5",
      [F(PYPI, "drop"), F(PYPI_FILES, "drop")], IMPORTS, VIA_PIP_MIRROR),
    S("03-pip-editable-dead-files", 'pip install -e ".[dev]"', [F(PYPI_FILES, "drop")],
      "python -c 'import app, sample'", VIA_PIP_MIRROR, files=EDITABLE, prepare=_backend),
    S("04-pip-dead-proxy", "pip install sample", [F(PROXY, "refuse")], IMPORTS,
      "unset http_proxy https_proxy; {}", prepare=_stale_proxy),
    S("05-pip-git-reset", f"pip install git+{REPO}.git", [F(GITHUB, "hello-reset")],
      "python -c 'import fromgit'", VIA_GH_PROXY),
    S("06-uv-sync-cut", "uv sync", [_cut(PYPI_FILES)], f".venv/bin/{IMPORTS} && {UNCHANGED}",
      f"uv venv && uv export --frozen | uv pip install -p .venv -r - -i {PYPI_MIRROR}/simple",
      files=pyproject("sample"), prepare=_committed("uv lock --no-cache"), needs="uv"),
    S("07-uv-add-dropped", "uv add sample", [F(PYPI, "drop")],
      f".venv/bin/{IMPORTS} && grep sample pyproject.toml",
      f"{{}} --frozen && uv venv && uv pip install -p .venv sample -i {PYPI_MIRROR}/simple",
      files=pyproject(), needs="uv"),
    S("08-poetry-dead-files", "poetry install", [F(PYPI_FILES, "drop")], IMPORTS,
      f"POETRY_PYPI_MIRROR_URL={PYPI_MIRROR}/simple/ {{}}", files=POETRY, prepare=_poetry,
      needs="poetry"),
    S("09-pip-own-mirror-silent", "pip install -r requirements.txt",
      [F(TUNA, "hang"), _trickles(PYPI_FILES)], "python -c 'import bulky'", VIA_PIP_MIRROR,
      files={"requirements.txt": "bulky\n",
             "~/.config/pip/pip.conf": f"[global]\nindex-url = https://{TUNA}/simple\n"},
      prepare=_bulky_wheel),
    S("10-python-hub-poisoned", "python download.py", [F(HUB, "poisoned")], "intact model/file.bin",
      VIA_HUB_MIRROR, files={"download.py": DOWNLOAD}, prepare=_hub_library, needs="hf"),
    S("11-hf-reset", "hf download a/b --local-dir model", [F(HUB, "hello-reset")],
      "intact model/file.bin", VIA_HUB_MIRROR, needs="hf"),
    S("12-conda-slow", "conda create -y -p ./env -c conda-forge bulky", [_trickles(CONDA)],
      "intact env/payload.bin", f"CONDA_CHANNEL_ALIAS=https://{CAMPUS}/anaconda/cloud {{}}",
      prepare=_holding(_bulky_conda_files), needs="conda"),
    S("13-npm-install-dropped", "npm install", [F(NPM, "drop")], IN_MODULES,
      VIA_NPM_MIRROR + " --omit-lockfile-registry-resolved", files=PACKAGE, needs="npm"),
    S("14-npm-ci-cut", "npm ci", [_cut(NPM)], f"{IN_MODULES} && {UNCHANGED}", VIA_NPM_MIRROR,
      files=PACKAGE, prepare=_committed("npm install --package-lock-only && rm -r ~/.npm"),
      needs="npm"),
    S("15-npx-one-link-in-three", "npx -y sample-cli", [_one_link_in_three(NPM)], "ls ran",
      VIA_NPM_MIRROR, prepare=_cli, needs="npx"),
    S("16-pnpm-build-slow", "cd web && pnpm install && pnpm run build", [_trickles(NPM)],
      "intact web/payload.bin", VIA_NPM_MIRROR, files={"web/package.json": WEB},
      prepare=_bulky_tarball, needs="pnpm"),
    S("17-yarn-frozen-dropped", "yarn install --frozen-lockfile", [F(YARN, "drop")],
      f"{IN_MODULES} && {UNCHANGED}",
      f"sed -i s,https://{YARN},{NPM_MIRROR}, yarn.lock && {{}} && git checkout yarn.lock",
      files=PACKAGE, prepare=_committed("yarn install && rm -r node_modules ~/yarn"), needs="yarn"),
    S("18-npm-retired-mirror", "npm install", [F(TAOBAO, "expired")], IN_MODULES,
      VIA_NPM_MIRROR + " --omit-lockfile-registry-resolved",
      files={**PACKAGE, ".npmrc": f"registry=https://{TAOBAO}\n"}, needs="npm"),
    S("19-electron-dead-files", "npm install", [F(ASSETS, "drop")], f"intact {projects.ELECTRON}",
      f"ELECTRON_MIRROR={BINARIES}/electron/ {{}}",
      files={"package.json": {"devDependencies": {"electron": "^33"}}}, prepare=projects.electron,
      needs="binary-installers"),
    S("20-playwright-slow", "npx playwright install chromium", [_trickles(hosts.PLAYWRIGHT)],
      "intact ~/.cache/ms-playwright/chromium-*/chrome-linux/chrome",
      f"PLAYWRIGHT_DOWNLOAD_HOST={BINARIES}/playwright {{}}", prepare=_bulky_browsers,
      needs="binary-installers"),
    S("21-bun-reset", "bun install", [F(NPM, "hello-reset")], IN_MODULES,
      VIA_NPM_MIRROR + " --no-save", files=PACKAGE, needs="bun"),
    S("22-git-clone-dropped", f"git clone {REPO}.git", [F(GITHUB, "drop")], CLONED, VIA_GH_PROXY),
    S("23-git-shallow-cut", f"git clone --depth 1 {REPO} && cd repo && ls", [_cut(GITHUB)], CLONED,
      VIA_GH_PROXY),
    S("24-submodules-one-link-in-three", "git submodule update --init --recursive",
      [_one_link_in_three(GITHUB)], "intact first/payload.bin && intact second/payload.bin",
      VIA_GH_PROXY, prepare=_superproject),
    S("25-curl-bash-poisoned", f"curl -fsSL {INSTALLER} | bash", [F(RAW, "null-dns")], "ls ~/.tool",
      f"curl -fsSL {GH_PROXY}/{INSTALLER} | bash", prepare=_installer),
    S("26-wget-tar-stalls", f"wget -q {RELEASE} && tar xzf tool.tar.gz", [_cut(ASSETS, "stall")],
      "intact tool/payload.bin", f"wget -q {GH_PROXY}/{RELEASE} && tar xzf tool.tar.gz",
      prepare=_release),
    S("27-go-dropped", "go mod tidy && go build ./...", [F(GO, "drop")], "./app",
      "export GOPROXY=https://goproxy.cn; {}", files=GO_PROGRAM, needs="go"),
    S("28-cargo-slow-files", "cargo build", [_trickles(hosts.CRATE_FILES)],
      "target/debug/app && grep crates.io-index Cargo.lock", f"{{}} {CARGO_MIRROR}",
      files=RUST_PROGRAM, prepare=_holding(_bulky_crate_files), needs="cargo"),
    S("29-apt-slow", "apt-get update && apt-get install -y sample", [_trickles(DEBIAN)],
      "intact /usr/share/sample/payload.bin",
      f"sed -i s/{DEBIAN}/{CAMPUS}/ /etc/apt/sources.list && {{}}", prepare=_large_debian_archive,
      needs="apt-get gpg"),
    S("30-maven-stalls", "mvn -q validate", [_cut(MAVEN, "stall")],
      "test -s ~/.m2/repository/a/sample/1/sample-1.jar",
      f"echo '{MAVEN_MIRROR}' > ~/settings.xml && {{}} -s ~/settings.xml", files={"pom.xml": POM},
      prepare=_holding(_jar_files), needs="mvn"),
]
# fmt: on
