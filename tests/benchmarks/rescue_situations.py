"""Commands as agents type them, each on a network that is bad in one way.

stallguard is developed against these, so the share of them that it rescues says little about
other situations. rescue_held_out.py has those that measure that.
"""

import random
import shutil
import zipfile
from pathlib import Path

from tests.guard.default_hosts import CONDA, DEBIAN, NPM, PYPI, PYPI_FILES
from tests.guard.formats import NODE, node_files
from tests.guard.mainland import content, hosts
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.hosts import ASSETS, CODELOAD, CRATES, GITHUB, GO, HUB, PROXY, RAW
from tests.guard.mainland.projects import (
    CRATE,
    ELECTRON,
    GO_APP,
    PACKAGE,
    after,
    debian,
    electron,
    inside,
    playwright,
    pyproject,
)
from tests.guard.mainland.trial import Situation
from tests.guard.packages import (
    PAYLOAD,
    as_json,
    lfs_files,
    lfs_repository,
    npm_files,
    repository,
    repository_of,
    superproject,
    tarred,
    zipped,
)

REPO = f"https://{GITHUB}/a/repo.git"
RELEASE = f"https://{GITHUB}/a/b/releases/download/v1"
STORED_RELEASE = "/github/a/b/releases/download/v1"
TUNA, NPMMIRROR, GH_PROXY = "pypi.tuna.tsinghua.edu.cn", "registry.npmmirror.com", "gh-proxy.com"
LARGE, MEDIUM = 100_000_000, 6_000_000

CLONED = f"intact repo/payload.bin && git -C repo remote get-url origin | grep -q {GITHUB}"
IMPORTED, IN_MODULES = "python -c 'import sample'", "intact node_modules/sample/payload.bin"
IN_V, IN_VENV = f"v/bin/{IMPORTED}", f".venv/bin/{IMPORTED}"
FETCHED, IN_TOOLS, BUILT = "intact file.bin", "intact tools/x.bin", "ls target/debug/libapp.rlib"
GO_BUILDS = "GOPROXY=off go build ./..."
NODE_ARCHIVE = next(path for path in node_files() if path.endswith(".xz")).split("/", 3)[3]
SETUP = {"setup.sh": f"set -e\nmkdir -p tools\ncurl -fsSL -o tools/x.bin {RELEASE}/file.bin\n"}
INSTALLER = f"""#!/bin/sh
set -e
work=$(mktemp -d)
curl -fsSL -o "$work/x.bin" {RELEASE}/file.bin
mkdir -p tools && mv "$work/x.bin" tools/
"""
FROM_GITHUB = {"package.json": {"dependencies": {"sample": "1.0.0", "dep": "github:a/dep"}}}


def python_down(mode):
    return [Fault(PYPI, mode), Fault(PYPI_FILES, mode)]


def _venv(net):
    net.must("python -m venv --without-pip v")
    net.add_pip(net.folder / "v")


def _submodules(net):
    net.repositories["second"] = repository
    net.repositories["top"] = lambda: superproject(REPO, "../second.git")


def _lfs(net):
    net.repositories["lfs"] = lfs_repository
    for path in ("/hub/a/lfs", "/hub/a/lfs.git"):
        net.files |= lfs_files(path, "/hub/a/b/resolve/main/file.bin")
    net.must("git lfs install --skip-repo")


def _npm_lock(registry):
    return after(f"npm install --package-lock-only --registry https://{registry} && rm -r ~/.npm")


def _sized(size):
    """`large`, as a package and as a file of a release."""

    def prepare(net):
        payload = random.Random(0).randbytes(MEDIUM) * (size // MEDIUM)
        net.files |= content.python_package("large", files={"payload.bin": payload})
        net.files[f"{STORED_RELEASE}/large.bin"] = payload
        net.write({"~/large.bin": payload})

    return prepare


def _proxy_variables(net):
    net.variables |= dict.fromkeys(("http_proxy", "https_proxy"), f"http://{PROXY}")


def _create_vite(net):
    program = b'#!/usr/bin/env node\nrequire("fs").mkdirSync(process.argv[2])\n'
    net.files |= npm_files("create-vite", {"index.js": program}, bin="index.js")


def _github_dependency(net):
    files = {"package.json": as_json({"name": "dep", "version": "1.0.0"}), "payload.bin": PAYLOAD}
    folder = repository_of(files)
    net.repositories["dep"] = lambda: folder
    commit = (Path(folder) / ".git/refs/heads/main").read_text().strip()
    net.files[f"/github/a/dep/tar.gz/{commit}"] = tarred(inside("dep", files))


def _diverged(net):
    """The clone has a commit of its own, and its source has one too."""
    folder = repository_of({"first": b""}, {"payload.bin": PAYLOAD})
    net.repositories["repo"] = lambda: folder
    net.must(f"""git clone -q {REPO} . && git update-ref refs/remotes/origin/main HEAD~ &&
        git reset -q --hard HEAD~ && git reflog expire --expire=now --all && git gc --prune=now &&
        git commit -q --allow-empty -m mine && git config pull.rebase false""")


def _installer(net):
    net.files["/raw/a/b/main/install.sh"] = INSTALLER.encode()


def _gradle_wrapper(net):
    """The real wrapper, and a made-up distribution that only leaves a file."""
    home = Path(shutil.which("gradle")).parents[1] / "tools/gradle/share"
    with zipfile.ZipFile(next(home.glob("*/lib/plugins/gradle-wrapper-main-*.jar"))) as holder:
        wrapper = holder.read("gradle-wrapper.jar")
    main = """package org.gradle.launcher; public class GradleMain { public static void
        main(String[] words) throws Exception { new java.io.File("built").createNewFile(); } }"""
    url = f"https://{hosts.GRADLE}/distributions/gradle-8.9-bin.zip"
    start = 'exec java -Duser.home="$HOME" -jar gradle/wrapper/gradle-wrapper.jar "$@"'
    net.write(
        {
            "~/GradleMain.java": main,
            "gradlew": f"#!/bin/sh\n{start}\n",
            "gradle/wrapper/gradle-wrapper.jar": wrapper,
            "gradle/wrapper/gradle-wrapper.properties": f"distributionUrl={url}\n",
        }
    )
    net.must("javac -d ~ ~/GradleMain.java")
    member = "org/gradle/launcher/GradleMain.class"
    launcher = zipped({member: (net.home / member).read_bytes()})
    members = {"lib/": "", "lib/gradle-launcher-8.9.jar": launcher, "bin/": "", "bin/gradle": ""}
    archive = zipped(inside("gradle-8.9", members))
    redirected = "/github/gradle/gradle-distributions/releases/download/distributions"
    net.files |= {f"{folder}/gradle-8.9-bin.zip": archive for folder in ("/gradle", redirected)}


def _logged_in(net):
    net.write({"~/.git-credentials": f"https://user:made-up-token@{GITHUB}\n"})
    net.must("git config --global credential.helper store")


S, F = Situation, Fault
# fmt: off
COMMON = [
    S("git-silent-handshake", f"git clone {REPO}", [F(GITHUB, "hello-hang")], CLONED),
    S("git-shallow-reset", f"git clone --depth 1 {REPO} && ls repo", [F(GITHUB, "hello-reset")],
      CLONED),
    S("git-cd-tail", f"mkdir -p w && cd w && git clone {REPO} 2>&1 | tail -5", [F(GITHUB, "reset")],
      f"cd w && {CLONED}"),
    S("git-pack-reset", f"git clone {REPO}", [F(GITHUB, "cut-reset", "upload-pack$")], CLONED),
    S("git-certificate", f"git clone {REPO}", [F(GITHUB, "certificate")], CLONED, entry="shell"),
    S("git-mirror-dead-too", f"git clone {REPO}", [F(GITHUB, "hang"), F(GH_PROXY, "hang")], CLONED,
      pastes=2),
    S("git-own-mirror", f"git clone https://{HUB}/a/repo.git", [F(HUB, "no-dns")],
      "intact repo/payload.bin", settings={"mirrors": {f"https://{HUB}": [f"https://{GITHUB}"]}}),
    S("git-pull", "cd app && git pull origin main", [F(GITHUB, "hang")], "intact app/payload.bin",
      prepare=after(f"git init -q app && git -C app remote add origin {REPO}")),
    S("git-submodule", f"git clone --recursive https://{GITHUB}/a/top.git",
      [F(GITHUB, "hang", "second")], "intact top/second/payload.bin", prepare=_submodules),
    S("git-lfs", f"git clone https://{HUB}/a/lfs", [F(HUB, "hang", "/info/lfs")],
      "intact lfs/payload.bin", prepare=_lfs, needs="git-lfs"),
    S("curl-dropped", f"curl -fsSLO {RELEASE}/file.bin", [F(GITHUB, "drop")], FETCHED),
    S("curl-reset", f"curl -L -o x.bin {RELEASE}/file.bin && ls -l x.bin", [F(GITHUB, "reset")],
      "intact x.bin", entry="shell"),
    S("curl-stalls", f"curl -fLO {RELEASE}/file.bin", [F(ASSETS, "stall")], FETCHED),
    S("wget-crawls", f"wget -q {RELEASE}/large.bin", [F(ASSETS, "slow")],
      "cmp large.bin ~/large.bin", prepare=_sized(LARGE)),
    S("wget-hub", f"wget https://{HUB}/a/b/resolve/main/file.bin", [F(HUB, "hang")], FETCHED),
    S("curl-into-tar", f"curl -fsSL https://{hosts.NODEJS}/dist/{NODE_ARCHIVE} | tar xJ",
      [F(hosts.NODEJS, "hang")], "intact node-*/payload.bin"),
    S("script-tail", "bash setup.sh 2>&1 | tail -20", [F(GITHUB, "hang")], IN_TOOLS, SETUP),
    S("script-reset", "bash setup.sh", [F(GITHUB, "reset")], IN_TOOLS, SETUP),
    S("script-sh", "sh setup.sh", [F(GITHUB, "drop")], IN_TOOLS, SETUP, entry="shell"),
    S("make", "make deps", [F(GITHUB, "hang")], CLONED,
      {"Makefile": f"deps:\n\tgit clone {REPO}\n"}, needs="make"),
    S("pip-dropped", "pip install sample", python_down("drop"), IMPORTED),
    S("pip-reset-tail", "pip install sample 2>&1 | tail -3", python_down("reset"), IMPORTED),
    S("pip-stale-mirror", "pip install sample==1.0.0",
      [*python_down("hang"), F(TUNA, "status", "sample")], IMPORTED, pastes=2),
    S("pip-crawls", "pip install large", [F(PYPI_FILES, "slow")], "python -c 'import large'",
      prepare=_sized(LARGE)),
    S("pip-venv-requirements", "source v/bin/activate && pip install -r r.txt", python_down("hang"),
      IN_V, {"r.txt": "sample"}, _venv),
    S("pip-venv", "source v/bin/activate && pip install sample", python_down("hang"), IN_V,
      prepare=_venv, entry="shell"),
    S("pip-module-no-dns", "v/bin/python -m pip install -q sample", python_down("no-dns"), IN_V,
      prepare=_venv),
    S("pip-git-requirement", "pip install -r r.txt", [F(GITHUB, "hang")],
      "python -c 'import sample, fromgit'", {"r.txt": f"sample\ngit+{REPO}@main"}),
    S("pip-torch", f"pip install sample -i https://{hosts.TORCH}/whl/cu126",
      [F(hosts.TORCH, "hang")], IMPORTED),
    S("uv-sync", "cd api && uv sync", python_down("hang"), f"api/{IN_VENV}",
      inside("api", pyproject("sample")), needs="uv"),
    S("uv-frozen", "uv sync --frozen", python_down("hang"), IN_VENV, pyproject("sample"),
      after("uv lock --no-cache"), needs="uv"),
    S("uv-run", f"uv run {IMPORTED}", python_down("hello-hang"), IN_VENV, pyproject("sample"),
      needs="uv"),
    S("uv-pip-certificate", "uv pip install sample", python_down("certificate"), IMPORTED,
      entry="shell", needs="uv"),
    S("npm-cd-tail", "cd web && npm install 2>&1 | tail -20", [F(NPM, "hang")],
      f"cd web && {IN_MODULES}", inside("web", PACKAGE), needs="npm"),
    S("npm-ci-reset", "npm ci", [F(NPM, "reset")], IN_MODULES, PACKAGE, _npm_lock(NPM),
      entry="shell", needs="npm"),
    S("npm-ci-locked-mirror", "npm ci", [F(NPMMIRROR, "hang")], IN_MODULES, PACKAGE,
      _npm_lock(NPMMIRROR), needs="npm"),
    S("electron-tail", "npm i -D electron 2>&1 | tail", [F(GITHUB, "hang")], f"intact {ELECTRON}",
      {"package.json": {}}, electron, needs="binary-installers"),
    S("electron-reset", "npm i -D electron", [F(GITHUB, "reset")], f"intact {ELECTRON}",
      {"package.json": {}}, electron, needs="binary-installers"),
    S("playwright", "npx playwright install ffmpeg", [F(hosts.PLAYWRIGHT, "hang")],
      "intact ~/.cache/ms-playwright/ffmpeg-*/ffmpeg-linux", prepare=playwright,
      needs="binary-installers"),
    S("pnpm-add", "pnpm add sample", [F(NPM, "drop")], IN_MODULES, {"package.json": {}},
      needs="pnpm"),
    S("bun", "bun install", [F(NPM, "hang")], IN_MODULES, PACKAGE, needs="bun"),
    S("cargo-tail", "cargo build 2>&1 | tail", [F(CRATES, "hang")], BUILT, CRATE, needs="cargo"),
    S("cargo-certificate", "cargo build", [F(CRATES, "certificate")], BUILT, CRATE, needs="cargo"),
    S("go-tidy", "go mod tidy && go build ./...", [F(GO, "hello-hang")], GO_BUILDS, GO_APP,
      needs="go"),
    S("go-reset", "go mod download example.test/sample@v1.0.0", [F(GO, "reset")], GO_BUILDS, GO_APP,
      entry="shell", needs="go"),
    S("hf", "hf download a/b file.bin --local-dir model", [F(HUB, "poisoned")],
      "intact model/file.bin", needs="hf"),
    S("micromamba", "micromamba create -y -p ./env -c conda-forge sample", [F(CONDA, "hang")],
      "intact env/payload.bin", needs="micromamba"),
    S("fnm", f"fnm install {NODE} --fnm-dir fnm", [F(hosts.NODEJS, "hang")],
      "intact fnm/*/*/*/payload.bin", needs="fnm"),
]

# The tool's own timeouts come first, the cause is not the host that was typed, or the obvious
# command does not finish the job.
HARD = [
    S("uv-add-stalls-late", "uv add sample", [F(PYPI_FILES, "stall", "whl$", share=0.9)],
      f"{IN_VENV} && grep sample uv.lock", pyproject(), needs="uv"),
    S("gradlew", "./gradlew build", [F(GITHUB, "drop")], "ls built", prepare=_gradle_wrapper,
      needs="gradle javac"),
    S("npm-create", "npm create vite app", [F(NPM, "hello-reset")], "ls app", prepare=_create_vite,
      entry="shell", needs="npm"),
    S("proxy-in-variables", f"curl -fsSLO {RELEASE}/file.bin", [F(PROXY, "refuse")], FETCHED,
      prepare=_proxy_variables),
    S("proxy-in-git", f"git clone {REPO}", [F(PROXY, "refuse")], CLONED,
      prepare=after(f"git config --global http.proxy http://{PROXY}"), entry="shell"),
    S("proxy-in-pip", "pip install sample", [F(PROXY, "refuse")], IMPORTED,
      {"~/.config/pip/pip.conf": f"[global]\nproxy = http://{PROXY}\n"}),
    S("mirror-forbids-files", f"pip install -i https://{TUNA}/simple sample",
      [F(TUNA, "status", "^/packages/", status=403)], IMPORTED),
    S("mirror-lacks-version", "pip install sample==1.0.0", [F(TUNA, "stale", "/simple/sample/")],
      IMPORTED, {"~/.config/pip/pip.conf": f"[global]\nindex-url = https://{TUNA}/simple\n"},
      entry="shell"),
    *(S(f"{tool}-github-dependency", f"{tool} install", [F(GITHUB, "drop"), F(CODELOAD, "drop")],
        "intact node_modules/dep/payload.bin", FROM_GITHUB, _github_dependency, needs=tool)
      for tool in ("npm", "pnpm")),
    S("installer-own-curl", f"curl -fsSL https://{RAW}/a/b/main/install.sh | sh",
      [F(ASSETS, "hang")], IN_TOOLS, prepare=_installer, entry="shell"),
    S("installer-blocked", f"curl -fsSL https://{RAW}/a/b/main/install.sh | bash",
      [F(RAW, "hello-reset")], IN_TOOLS, prepare=_installer),
    S("apt", "apt-get update && apt-get install -y sample", [F(DEBIAN, "hang")],
      "intact /usr/share/sample/payload.bin", prepare=debian, entry="shell", needs="apt-get gpg"),
    S("npm-new-lock", "npm install sample", [F(NPM, "hello-hang")],
      f"{IN_MODULES} && grep sample package-lock.json", {"package.json": {}}, needs="npm"),
    S("git-pull-merges", "git pull --no-edit", [F(GITHUB, "drop")], "intact payload.bin",
      prepare=_diverged, entry="shell"),
    S("git-logged-in", f"git clone {REPO}", [F(GITHUB, "hello-reset")], CLONED, prepare=_logged_in),
    S("git-ssh", f"git clone git@{GITHUB}:a/repo.git", [F(GITHUB, "drop", port=22)], CLONED,
      prepare=lambda net: net.add_ssh_key(), needs="sshd"),
    S("git-protocol", f"git clone git://{GITHUB}/a/repo.git", [F(GITHUB, "drop", port=9418)],
      CLONED),
    S("mirror-lies", f"curl -fsSL -o setup https://{RAW}/a/b/main/install.sh && sh setup",
      [F(RAW, "drop"), F(GH_PROXY, "lie")], IN_TOOLS, prepare=_installer, entry="shell"),
    S("mirror-limits-rate", f"git clone {REPO}",
      [F(GITHUB, "hello-reset"), F(GH_PROXY, "status", status=429)], CLONED, pastes=2),
    S("cut-at-90", f"curl -fsSLO {RELEASE}/large.bin", [F(ASSETS, "cut", share=0.9)],
      "cmp large.bin ~/large.bin", prepare=_sized(MEDIUM)),
    S("one-dead-handshake", f"git clone {REPO}", [F(GITHUB, "hello-hang", times=1)], CLONED),
    S("one-dead-transfer", "npm install sample", [F(NPM, "stall", "tgz$", times=1)], IN_MODULES,
      {"package.json": {}}, needs="npm"),
    S("one-link-in-three", f"curl -fsSLO {RELEASE}/file.bin",
      [F(GITHUB, "hello-hang", spares=1 / 3)], FETCHED, entry="shell"),
    S("file-host-dead", "pip install sample", [F(PYPI_FILES, "drop")], IMPORTED, entry="shell"),
    S("name-forged", f"wget https://{RAW}/a/b/main/file.bin", [F(RAW, "null-dns")], FETCHED),
]
# fmt: on
SITUATIONS = COMMON + HARD
