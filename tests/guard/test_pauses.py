"""Real tools that pause, retry or wait on purpose. The slow tests use the default budget."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest

import stallguard
from tests.guard import packages
from tests.guard.origins import PAYLOAD, Handler
from tests.guard.tools import FILE, TOOLS, linux_only, needs, project, together

pytestmark = linux_only

ARCHIVES = "|".join(each.archive for each in TOOLS.values())
UV = "uv pip install --target lib sample"


class Moody(Handler):
    """More modes. Those that refuse or cut do so for the first `server.troubles` requests.

    429     too many requests           late    the answer comes after `rate` seconds
    log     ten bytes at a time         resume  a fifth of the file, then silence; it has Range
    """

    def do_GET(self):
        server = self.server
        if server.mode == "429" and "sample" in self.path and server.troubles > 0:
            server.troubles -= 1
            return self.begin(429, 0, {})
        if server.mode == "late" and self.path.endswith("bin"):
            server.closing.wait(server.rate)
        if server.mode == "resume" and self.path.endswith("bin"):
            return self.send_part(int(self.headers.get("Range", "bytes=0-")[6:-1]))
        return super().do_GET()

    def send_part(self, start):
        size = len(PAYLOAD)
        self.begin(206, size - start, {"Content-Range": f"bytes {start}-{size - 1}/{size}"})
        self.wfile.write(PAYLOAD[start : start + size // 5])
        if start + size // 5 < size:
            self.hang()

    def send_body(self, body, mode, rate):
        if mode != "log":
            return super().send_body(body, mode if mode == "cut" else "ok", rate)
        self.close_connection = True
        for _ in range(rate * 4):
            self.wfile.write(b"a line...\n")
            time.sleep(0.25)
        return None


@pytest.fixture
def run(serve, tmp_path):
    def run(line, mode, rate=0, only="", troubles=0, **options):
        origin = serve(mode, rate, only)
        origin.RequestHandlerClass, origin.troubles = Moody, troubles
        place = project(origin, tmp_path / str(origin.port))
        place["env"] |= {"UV_PYTHON": sys.executable, "YARN_REGISTRY": "http://origin.test/npm/"}
        return stallguard.run(line, lang="en", **place, **options)

    return run


def present(cases):
    return [case for case in cases if shutil.which(case[0].split()[0])]


@needs("curl", "npm")
def test_a_wait_that_is_the_tools_own_runs_on(run):
    back_off = "--fetch-retry-mintimeout 5000 --fetch-retry-maxtimeout 5000"
    cases = [
        (f"curl -sS --max-time 60 -o r.csv {FILE}", "late", 5),
        (f"npm install {back_off} sample", "429", 0, "", 1),
        (f"curl -sS --retry 1 --retry-delay 5 -O {FILE}?sample", "429", 0, "", 1),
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


@needs("git")
def test_a_commit_whose_hook_must_clone_gets_a_notice(serve):
    Path("pre-commit").write_text("#!/bin/sh\ngit clone -q http://origin.test/repo.git 2>log")
    Path("pre-commit").chmod(0o755)
    origin = serve("hang")
    settings = "-c core.hooksPath=$PWD -c user.name=a -c user.email=a@a.test"
    outcome = stallguard.run(
        f"git init -q; git {settings} commit --allow-empty -m a",
        env=origin.env(),
        download_seconds=1,
        lang="en",
        on_notice=lambda _: origin.closing.set(),
    )
    assert not outcome.stalled
    assert "git clone" in outcome.advice[0]


@pytest.mark.slow
def test_at_the_default_budget_silence_adds_up_across_the_tools_own_timeouts(run):
    lines = [UV, *(TOOLS[name].line for name in ("pip", "cargo", "go", "npm"))]
    lines += [f"wget -T 10 {FILE}", "yarn add sample", "pnpm add sample", "bun add sample"]
    cases = present([(line, "cut", 0, ARCHIVES) for line in lines])
    cases += present([(line, "hang") for line in lines])
    cases += present([("npm create vite", "reset"), ("pnpm add sample", "reset")])
    outcomes = together(lambda case: run(*case, timeout=100), cases, seconds=150)
    print(json.dumps({str(c[:2]): (o.stalled, round(o.elapsed)) for c, o in outcomes.items()}, indent=1))
    assert [case for case, each in outcomes.items() if not each.stalled] == []


@pytest.mark.slow
def test_at_the_default_budget_back_offs_and_resumes_run_on(run):
    cases = present(
        [
            *((f"{tool} add sample", "429", 0, "", 2) for tool in ("npm", "pnpm")),
            (f"wget -T 10 --waitretry 0 {FILE}", "resume"),
            (f"curl --max-time 60 -o r.csv {FILE}", "late", 50),
        ]
    )
    outcomes = together(lambda case: run(*case), cases, seconds=150)
    found = {case[0]: (each.returncode, each.advice) for case, each in outcomes.items()}
    assert found == {case[0]: (0, ()) for case in cases}
