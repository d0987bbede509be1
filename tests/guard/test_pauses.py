"""Real tools that pause, retry or wait on purpose. The slow tests use the default budget."""

import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

import stallguard
from tests.guard import packages
from tests.guard.mainland import namespace
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.hosts import NPM, PYPI, PYPI_FILES, VENDOR
from tests.guard.mainland.network import Mainland
from tests.guard.mainland.projects import pyproject
from tests.guard.origins import Handler
from tests.guard.tools import FILE, linux_only, needs, project, together

pytestmark = linux_only


class Moody(Handler):
    """More modes.

    429   too many requests, for the first `server.troubles` of them
    late  the answer comes after `rate` seconds
    log   ten bytes at a time, for `rate` seconds
    """

    def do_GET(self):
        server = self.server
        if server.mode == "429" and "sample" in self.path and server.troubles > 0:
            server.troubles -= 1
            return self.begin(429, 0, {})
        if server.mode == "late" and self.path.endswith("bin"):
            server.closing.wait(server.rate)
        return super().do_GET()

    def send_body(self, body, mode, rate):
        if mode != "log":
            return super().send_body(body, "ok", rate)
        self.close_connection = True
        for _ in range(rate * 4):
            self.wfile.write(b"a line...\n")
            time.sleep(0.25)
        return None


@pytest.fixture
def run(serve, tmp_path):
    def run(line, mode, rate=0, troubles=0, **options):
        origin = serve(mode, rate)
        origin.RequestHandlerClass, origin.troubles = Moody, troubles
        place = project(origin, tmp_path / str(origin.port))
        return stallguard.run(line, lang="en", **place, **options)

    return run


@needs("curl", "npm")
def test_a_wait_that_is_the_tools_own_runs_on(run):
    back_off = "--fetch-retry-mintimeout 5000 --fetch-retry-maxtimeout 5000"
    cases = [
        (f"curl -sS --max-time 60 -o r.csv {FILE}", "late", 5),
        (f"npm install {back_off} sample", "429", 0, 1),
        (f"curl -sS --retry 1 --retry-delay 5 -O {FILE}?sample", "429", 0, 1),
        (f"curl -s {FILE} | grep -c line", "log", 6),
    ]
    outcomes = together(lambda case: run(*case, download_seconds=1), cases)
    found = {case[0]: (each.returncode, each.advice) for case, each in outcomes.items()}
    assert found == {case[0]: (0, ()) for case in cases}


@needs("curl", "npm")
def test_a_tool_that_sleeps_between_resets_is_aborted(run):
    lines = ["npm create vite", f"curl -s --retry 9 --retry-all-errors --retry-delay 60 -O {FILE}"]
    outcomes = together(lambda line: run(line, "reset", download_seconds=1), lines)
    assert all(each.stalled for each in outcomes.values())


@needs("npx")
def test_npx_at_its_question_gets_a_notice_that_names_the_option(serve, tmp_path):
    pexpect = pytest.importorskip("pexpect")
    origin = serve()
    origin.files |= packages.npm_files("program", bin="payload.bin")
    words = ["-m", "stallguard", "run", "--download-seconds", "1", "--lang", "en", "npx", "program"]
    with pexpect.spawn(sys.executable, words, **project(origin, tmp_path), timeout=60) as terminal:
        terminal.expect("Ok to proceed")
        terminal.expect("--yes")
        terminal.sendline("n")
        terminal.expect("canceled")


@needs("git", "pre-commit")
def test_a_commit_whose_hook_must_be_cloned_gets_a_notice(serve):
    hook = {"repo": "http://origin.test/repo.git", "rev": "v1", "hooks": [{"id": "check"}]}
    Path(".pre-commit-config.yaml").write_text(json.dumps({"repos": [hook]}))
    origin = serve("hang")
    commit = "git -c user.name=a -c user.email=a@a.test commit -m a"
    outcome = stallguard.run(
        f"git init -q; git add .pre-commit-config.yaml; pre-commit install; {commit}",
        env=origin.env(),
        download_seconds=1,
        lang="en",
        on_notice=lambda _: origin.closing.set(),
    )
    assert not outcome.stalled
    assert "git fetch (origin.test)" in outcome.advice[0]


class Case(NamedTuple):
    line: str
    fault: Fault
    expected: str  # The start of the hint, which must also name the host. Empty if it succeeds.
    files: dict = {}  # noqa: RUF012 (a NamedTuple's default, which is never changed)


URL = f"https://{VENDOR}/file.bin"
STALLED, NOTICE = "Download stalled", "Possible stalled download"
FIXED_URL = f"""import signal, time, urllib.request
signal.alarm(60)
while True:
    try: urllib.request.urlopen("{URL}", timeout=10)
    except OSError: time.sleep(5)
"""


def install_script(code):
    return {"package.json": {"scripts": {"postinstall": "node get.js"}}, "get.js": code}


IDLE = f"require('https').get('{URL}', reply => reply.resume()); setTimeout(() => 0, 50000)"
ON_A_REAL_NETWORK = [
    Case("uv add sample", Fault(PYPI_FILES, "stall", "whl$", share=0.9), STALLED, pyproject()),
    Case("uv pip install sample", Fault(PYPI, "hang"), STALLED),
    Case("pip install sample", Fault(PYPI_FILES, "drop"), STALLED),
    Case("npm create vite app", Fault(NPM, "hello-reset"), STALLED),
    Case("pnpm add sample", Fault(NPM, "hello-reset"), STALLED),
    Case("npm install", Fault(VENDOR, "hang"), STALLED, install_script(IDLE)),
    Case(f"wget -q -T 10 {URL}", Fault(VENDOR, "stall"), STALLED),
    Case("python get.py", Fault(VENDOR, "poisoned"), NOTICE, {"get.py": FIXED_URL}),
    Case("npm i sample", Fault(NPM, "status", "sample$", status=429, times=2), ""),
    Case("npm i", Fault(VENDOR, "status", status=404), "", install_script(IDLE)),
    Case(f"wget -q -T 10 --waitretry 0 {URL}", Fault(VENDOR, "cut", share=0.2), ""),
]


def ending(case):
    with Mainland() as net:
        net.write(case.files)
        net.impair(case.fault)
        done = net.run(["stallguard", "run", "--lang", "en", "-c", case.line], seconds=110)
    hints = re.findall(rf"(?m)^({STALLED}|{NOTICE}|Download failed)(.*)", done.output)
    if hints and case.fault.host in hints[0][1]:
        return hints[0][0]
    return "" if done.status == 0 and not hints else done.output or "no output"


@pytest.mark.slow
@pytest.mark.timeout(240)
@namespace.required
@needs("curl")
def test_at_the_default_budget_stalls_are_told_from_the_tools_own_waits(run):
    """A short budget would hide these: the tools' own timeouts and pauses come first."""
    cases = {each.line: each for each in ON_A_REAL_NETWORK if shutil.which(each.line.split()[0])}
    with ThreadPoolExecutor() as pool:
        late = pool.submit(run, f"curl --max-time 90 -o r.csv {FILE}", "late", 45)
        found = together(lambda line: ending(cases[line]), list(cases), seconds=200)
    assert found == {line: case.expected for line, case in cases.items()}
    assert (late.result().returncode, late.result().advice) == (0, ())
