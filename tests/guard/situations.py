"""Commands with real tools on a bad network, and what the guard must do about each.

The recordings in data/traces are made from these, so that the tests can replay them at once:

    python -m tests.guard.situations [NAME ...]
"""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import stallguard
from stallguard.sampling import trace
from tests.guard import packages
from tests.guard.origins import Origin
from tests.guard.tools import FILE, REPO, TOOLS, project, together

TRACES = Path(__file__).parent / "data" / "traces"
BUDGET = 2
# Long enough for four budgets, after a slow start.
RECORDED_SECONDS = 14
DEAD, CUT, SLOW = (f"http://{host}.test/file.bin" for host in ("dead", "cut", "slow"))
LONG = "100"

# Node's own client ignores proxy variables, so an installer has to go through the proxy itself.
NODE_GET = """const proxy = new URL(process.env.http_proxy), fs = require("fs");
const get = (url, then) => require("http").get(
    {host: proxy.hostname, port: proxy.port, path: url, headers: {Host: new URL(url).host}}, then);
"""
PYTHON_GET = "from urllib.request import urlretrieve as get\n"
RUST_GET = """use std::io::{Read, Write};
fn get() {
    let proxy = std::env::var("http_proxy").unwrap();
    let mut stream = std::net::TcpStream::connect(&proxy[7..]).unwrap();
    stream.write_all(b"GET http://dead.test/a HTTP/1.1\\r\\nHost: dead.test\\r\\n\\r\\n").unwrap();
    let _ = stream.read(&mut [0]);
}
"""
CRATE = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
GO_GET = f'package main\nimport "net/http"\nfunc main() {{ http.Get("{DEAD}") }}\n'
GO_TEST = f"""package app
import ("net/http"; "testing")
func TestGet(t *testing.T) {{ http.Get("{DEAD}") }}
"""
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>a</groupId><artifactId>app</artifactId><version>1</version></project>"""
GRADLE_PLUGIN = """buildscript {
    repositories { maven { url = "http://dead.test/maven"; allowInsecureProtocol = true } }
    dependencies { classpath "a:plugin:1" }
}"""
UV_PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = [%s]\n'


class Situation(NamedTuple):
    line: str
    expected: str  # "abort", "abort in script", "notice" or "nothing"
    fetcher: str | None = None  # The program that the guard must blame.
    files: dict = {}  # noqa: RUF012 (a NamedTuple's default, which is never changed)
    mode: str = "ok"  # Of origin.test.
    needs: str = ""
    budget: float = BUDGET
    start: float = 0  # Seconds that its tool may take to start, if that is long.

    @property
    def programs(self):
        return [word for word in self.line.split() if word in PROGRAMS] + self.needs.split()


PROGRAMS = (
    "git",
    "pip",
    "npm",
    "npx",
    "curl",
    "wget",
    "cargo",
    "go",
    "mvn",
    "gradle",
    "uv",
    "make",
)


def postinstall(command, expected, fetcher=None, code="", line="npm install", **files):
    manifest = json.dumps({"scripts": {"postinstall": command, "test": command}})
    files = {"package.json": manifest, "install.js": NODE_GET + code, **files}
    return Situation(line, expected, fetcher, files)


def script(text, expected, fetcher=None):
    return Situation("sh setup.sh; echo after", expected, fetcher, {"setup.sh": text}, needs="curl")


def maven(goal, expected, host="dead"):
    mirror = f"<id>m</id><mirrorOf>*</mirrorOf><url>http://{host}.test/maven</url>"
    proxy = "<id>p</id><protocol>http</protocol><host>127.0.0.1</host><port>{port}</port>"
    settings = f"""<settings><mirrors><mirror>{mirror}</mirror></mirrors>
        <proxies><proxy>{proxy}</proxy></proxies></settings>"""
    files = {"pom.xml": POM, "settings.xml": settings}
    line = f"mvn -B -s settings.xml -Dmaven.repo.local=m2 {goal}"
    return Situation(line, expected, "mvn" if expected != "nothing" else None, files)


def behind_lock(lock, line):
    holder = f"mkdir -p $(dirname {lock}); flock {lock} sleep {LONG} &"
    return Situation(f"{holder} sleep 0.5; {line}", "nothing")


WRITE_BIN = f"printf '#!/bin/sh\\ncurl -sO {DEAD}; true' > payload.bin"
GO_CACHE = "go/pkg/mod/cache/download"
GET_SH = {"get.sh": f"curl -sO {DEAD}; true"}
OWN_BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
SAVE = 'reply => reply.pipe(fs.createWriteStream("binary.zip"))'
IDLE = f"setTimeout(() => {{}}, {LONG}000)"
ASK = {"ask": f"#!/bin/sh\nsleep {LONG}\n"}

SITUATIONS = {
    **{
        f"{name}-{mode}": Situation(tool.line, expected, name, mode=mode)
        for name, tool in TOOLS.items()
        for mode, expected in (("cut", "abort"), ("slow", "nothing"))
    },
    "git-trickle": Situation(TOOLS["git"].line, "abort", "git", mode="trickle"),
    "git-prompt": Situation(f"GIT_ASKPASS=./ask git clone {REPO}", "abort", "git", ASK, "login"),
    "pip-git-dependency": Situation(
        "pip install --target lib -r requirements.txt",
        "abort",
        "git",
        {"requirements.txt": "git+http://dead.test/repo.git"},
    ),
    "npm-script-no-reply": postinstall("node install.js", "abort", "node", f'get("{DEAD}")'),
    "npm-script-cut": postinstall("node install.js", "abort", "node", f'get("{CUT}", {SAVE})'),
    "npm-script-slow": postinstall("node install.js", "nothing", code=f'get("{SLOW}", {SAVE})'),
    "npm-script-idle-connection": postinstall(
        "node install.js", "nothing", code=f'get("{FILE}", {SAVE}); {IDLE}'
    ),
    "npm-script-in-memory": postinstall(
        "node install.js", "notice", "node", f'get("{CUT}", reply => reply.resume())'
    ),
    "npm-script-curl": postinstall(f"curl -sO {DEAD} && true", "abort", "curl"),
    "npm-script-sleeps": postinstall(f"sleep {LONG}", "nothing"),
    "npx-install-script": Situation("npx -y fetching", "abort", "curl"),
    "npx-program": Situation("npx -y program", "notice", "curl"),
    "npm-test": postinstall("node install.js", "notice", "node", f'get("{DEAD}")', "npm test"),
    "npm-test-curl": postinstall(f"curl -sO {DEAD}", "notice", "curl", line="npm test"),
    "cargo-build": Situation("cargo build", "abort", "cargo", mode="cut"),
    "cargo-build-script": Situation(
        "cargo build",
        "abort",
        "build-script-build",
        {"Cargo.toml": CRATE, "build.rs": RUST_GET + "fn main() { get() }"},
    ),
    "cargo-test": Situation(
        "cargo test",
        "notice",
        None,
        {"Cargo.toml": CRATE, "src/lib.rs": RUST_GET + "#[test] fn fetches() { get() }"},
    ),
    "go-build": Situation(
        "go build -mod=mod",
        "abort",
        "go",
        {"main.go": 'package main\nimport _ "example.test/sample"\nfunc main() {}\n'},
        "cut",
    ),
    "go-run": Situation("go run main.go", "notice", "main", {"main.go": GO_GET}),
    "go-test": Situation("go test", "notice", "app.test", {"app_test.go": GO_TEST}),
    "mvn-package": maven("package", "abort"),
    "gradle": Situation(
        "gradle --no-daemon -g home -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} build",
        "abort",
        "java",
        {"settings.gradle": "", "build.gradle": GRADLE_PLUGIN},
        start=15,
    ),
    "mvn-exec": maven("exec:java", "notice"),
    "mvn-deploy": maven("deploy", "nothing"),
    "uv-run-fetching": Situation(
        "uv run main.py", "abort", "uv", {"pyproject.toml": UV_PROJECT % '"sample"'}, "cut"
    ),
    "uv-run-program": Situation(
        "uv run main.py",
        "notice",
        "python",
        {"pyproject.toml": UV_PROJECT % '"sample"', "main.py": f"{PYTHON_GET}get('{DEAD}', 'a')"},
    ),
    "python-cut": Situation(
        "python main.py", "notice", "python", {"main.py": f"{PYTHON_GET}get('{CUT}', 'a')"}
    ),
    "script-curl": script(f"curl -sO {DEAD}; echo next", "abort in script", "curl"),
    "script-pipe": script(f"curl -s {CUT} | wc -c | sh", "abort in script", "curl"),
    "make-curl": Situation(
        "make", "abort in script", "curl", {"Makefile": f"all:\n\tcurl -sO {DEAD}"}, needs="curl"
    ),
    "git-hook": Situation(
        f"git -c core.hooksPath=$PWD clone {REPO}",
        "notice",
        "curl",
        {"post-checkout": f"#!/bin/sh\ncurl -sO {DEAD}; true"},
    ),
    "slow-reader": Situation(f"curl -s {FILE} | (sleep {LONG}; wc -c)", "nothing"),
    "beside-a-slow-download": Situation(f"curl -sO {SLOW} & curl -so b {DEAD}; wait", "notice"),
    "beside-an-upload": Situation(f"curl -sd a {DEAD} & curl -sO {DEAD}; wait", "notice"),
    "in-the-background": Situation(f"curl -sO {DEAD} & sleep {LONG}", "notice"),
    "beside-a-busy-job": Situation(f"(while :; do :; done) & curl -sO {DEAD}; wait", "notice"),
    "beside-a-piped-script": Situation(
        f"(echo sleep {LONG}; curl -s {DEAD}) | sh", "notice", "curl"
    ),
    "orphan": Situation(f"sh -c 'sh get.sh &'; sleep {LONG}", "notice", "curl", GET_SH),
    "test-script": Situation(
        "sh run_tests.sh", "notice", "curl", {"run_tests.sh": GET_SH["get.sh"]}
    ),
    "stopped": Situation(f"curl -sO {DEAD} & sleep 0.5; kill -STOP $!; sleep {LONG}", "nothing"),
    "cargo-lock": behind_lock("cargo/.package-cache", "cargo fetch"),
    "curl-lock": behind_lock("./lock", f"flock lock curl -sO {FILE}"),
    # go has a connection open by then, and idle.
    "go-lock": behind_lock(f"{GO_CACHE}/example.test/sample/@v/v1.0.0.lock", TOOLS["go"].line),
    "step-after": Situation(f"git clone {REPO} && sleep {LONG}", "nothing"),
    "waits-for-input": Situation(f"sleep {LONG} | curl -s -K - {FILE}", "nothing"),
    "waits-for-urls": Situation(f"sleep {LONG} | xargs curl -sO", "nothing"),
    "python-idle": Situation(
        "python main.py",
        "nothing",
        files={"main.py": f"{PYTHON_GET}get('{FILE}', 'a'); import time; time.sleep({LONG})"},
    ),
    "curl-discards": Situation(f"curl -so /dev/null {SLOW}", "nothing"),
    "curl-small-files": Situation(
        "curl -s -H 'Connection: close' 'http://origin.test/simple/sample/?[1-999999]' | wc -c",
        "nothing",
    ),
    "curl-paced": Situation(f"curl -s --rate 1/m -O {FILE} -O {FILE}", "nothing"),
    "curl-own-timeouts": Situation(f"while :; do curl -sO -m 1.5 {DEAD}; done", "nothing"),
    "wget-limited": Situation(f"wget -q --limit-rate 10k -O a {FILE}", "nothing"),
    "wget-paced": Situation(f"wget -q --wait {LONG} {FILE} {FILE}", "nothing"),
    "wget-fifo": Situation(f"mkfifo pipe; wget -q -O pipe {FILE}", "nothing"),
    "curl-upload": Situation(f"curl -sT package.json {DEAD}", "nothing"),
    "git-push": Situation(f"git clone -q {REPO} && git -C repo push http://dead.test/a", "nothing"),
    "git-quiet-hook": Situation(
        f"git -c core.hooksPath=$PWD clone {REPO}", "nothing", files={"post-checkout": ASK["ask"]}
    ),
    "event-stream": Situation("curl --no-buffer -s http://dead.test/events", "nothing"),
    "long-poll": Situation("curl -s --max-time 300 http://dead.test/poll", "nothing"),
    "retry-is-no-limit": script("curl -s --retry 30 http://dead.test/health", "abort in script"),
    "lan-call": Situation("curl -s http://192.168.0.9/report", "nothing", mode="hang"),
    "stream-into-shell": Situation(f"curl -sN {DEAD} | sh", "abort", "curl"),
    "git-ssh-script": Situation(
        "GIT_SSH=./tunnel git clone origin.test:repo.git",
        "abort",
        "git",
        {"tunnel": f'#!/bin/sh\n[ "$1" = -G ] || sleep {LONG}\n'},
    ),
    "pip-build-backend": Situation(
        "pip install --target lib ./ sample",
        "abort",
        "python",
        {"pyproject.toml": OWN_BACKEND, "backend.py": f"{PYTHON_GET}get('{DEAD}', 'a')"},
    ),
    **{
        f"{name}-retry-loop": Situation(line, "abort", name, mode="greet", budget=3)
        for name, line in {
            "curl": f"curl -s --max-time 1 --retry 30 --retry-delay 1 -O {FILE}",
            "wget": f"wget -q --timeout 1 --waitretry 0 -O a {FILE}",
            "pip": "pip download -q --timeout 1 --retries 6 sample",
        }.items()
    },
}


@contextlib.contextmanager
def network(mode="ok", only=""):
    """origin.test, and a proxy that also knows dead.test, cut.test and slow.test."""
    rate = len(packages.PAYLOAD) // (RECORDED_SECONDS + BUDGET)
    with contextlib.ExitStack() as stack:
        origin = stack.enter_context(Origin(mode, rate, only))
        for host, mode in (("dead", "hang"), ("cut", "cut"), ("slow", "slow")):
            origin.hosts[f"{host}.test"] = other = stack.enter_context(Origin(mode, rate))
            other.files = origin.files
        get = f"curl -sO {DEAD}; true"
        origin.files |= packages.npm_files("fetching", bin="a", scripts={"postinstall": get})
        origin.files |= packages.npm_files(
            "program", bin="payload.bin", scripts={"install": WRITE_BIN}
        )
        yield origin


def run(situation, folder, guard=None, **options):
    """Set the situation up in `folder`, and run it."""
    archives = "|".join(each.archive for each in TOOLS.values())
    only = archives if situation.mode in ("cut", "slow", "trickle") else ""
    with network(situation.mode, only) as origin:
        place = project(origin, folder)
        place["env"]["UV_PYTHON"] = sys.executable
        place["env"]["GOCACHE"] = str(Path(tempfile.gettempdir(), "stallguard-tests-go"))
        for name, text in situation.files.items():
            Path(folder, name).write_text(text.replace("{port}", str(origin.port)))
            Path(folder, name).chmod(0o755)
        line = situation.line.replace("{port}", str(origin.port))
        return (guard or stallguard.Guard({})).run(line, lang="en", **place, **options)


def recorded(name):
    (recording,) = trace.loads((TRACES / f"{name}.json").read_bytes())
    return recording


def record(name):
    """With a budget that is never spent, so that a recording goes on past the abort."""
    recorder = trace.Recorder()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        seconds = RECORDED_SECONDS + SITUATIONS[name].start
        run(SITUATIONS[name], folder, timeout=seconds, on_snapshot=recorder.add)
    limits = recorder.trace.limits._replace(budget=SITUATIONS[name].budget)
    text = trace.dumps([recorder.trace._replace(limits=limits)])
    # Only the last parts of a path matter, and the rest would describe the recording machine.
    text = re.sub(
        r'(?:(?<=[" =:,])|(?<="-[A-Z]))/(?!/)(?:[\w.@+-]+/)+([\w.@+-]+/[\w.@+-]+)', r"/opt/\1", text
    )
    (TRACES / f"{name}.json").write_text(text.replace('{"time"', '\n{"time"') + "\n")


if __name__ == "__main__":
    TRACES.mkdir(exist_ok=True)
    names = sys.argv[1:] or list(SITUATIONS)
    if missing := {p for name in names for p in SITUATIONS[name].programs if not shutil.which(p)}:
        sys.exit(f"needs {', '.join(sorted(missing))}")
    at_once = 6
    for start in range(0, len(names), at_once):
        together(record, names[start : start + at_once])
