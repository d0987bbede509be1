"""A shim assumes nothing of its sandbox: it does what it still can, and the tool runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from stallguard import shims
from tests.guard.agents import Agent, assert_aborted_once, script
from tests.guard.origins import PAYLOAD
from tests.guard.sandboxes import sandbox
from tests.guard.tools import FILE, linux_only, needs, together

pytestmark = [linux_only, needs("bash", "curl")]

BLIND = ["no /proc", "the host's /proc", "no stallguard"]
CHILDLESS = ["no child", "no child or thread"]
SEEING = ["own processes", "no netlink", "no write", "no write at all"]


def run(denial, env, *argv, **options):
    env = Agent(env).environment() | {shims.OPTIONS: json.dumps(options)}
    return subprocess.run([*sandbox(denial), *argv], env=env, capture_output=True, timeout=100)


@pytest.mark.parametrize("denial", [*BLIND, *CHILDLESS, *SEEING, "no psutil"])
@pytest.mark.slow
def test_a_healthy_download_runs_once_and_as_it_would_bare(serve, denial):
    """It lasts long enough to be watched."""
    origin = serve("slow", rate=len(PAYLOAD))
    fetch = f"import urllib.request as r; open(1, 'wb').write(r.urlopen('{FILE}').read())"
    script("pip", fetch, sys.executable)
    calls = [("curl", "-s", FILE), ("bash", "-c", f"curl -s {FILE}"), ("./pip", "install", "x")]
    for retries in (False, True):
        for call in calls:
            origin.requests.clear()
            done = run(denial, origin.env(), *call, retry_mirrors=retries)
            assert (done.returncode, done.stderr, done.stdout == PAYLOAD) == (0, b"", True), call
            assert len([each for each in origin.requests if "Range" not in each[2]]) == 1


@pytest.mark.parametrize("denial", BLIND + CHILDLESS)
def test_a_shim_that_cannot_watch_gives_its_place_to_the_tool(serve, denial):
    """A supervisor outside the sandbox leaves a download alone for as long as its shim is there."""
    script("bin/git", "echo $$")
    env = serve().env()
    env["PATH"] = f"{Path('bin').absolute()}:{env['PATH']}"
    done = run(denial, env, "bash", "-c", "echo $$; exec git pull")
    shell, tool = done.stdout.split()
    assert (tool, done.stderr) == (shell, b"")


@pytest.mark.parametrize("denial", ["own processes", "no write", "no write at all"])
def test_a_shim_that_can_see_aborts_and_retries(serve, denial):
    origin = serve("hang")
    origin.hosts["mirror.test"] = mirror = serve()
    mirror.files["/i.sh"] = b"echo installed\n"
    Path("config.json").write_text('{"mirrors": {"http://origin.test": ["http://mirror.test"]}}')
    env = origin.env(STALLGUARD_CONFIG="config.json")
    argv = ["bash", "-c", "curl -s http://origin.test/i.sh | sh"]
    Agent(env).environment(), sandbox(denial)
    done = together(
        lambda retries: run(denial, env, *argv, download_seconds=2, retry_mirrors=retries),
        [False, True],
    )
    done[False].stderr = done[False].stderr.decode()
    assert_aborted_once(done[False])
    assert (done[True].returncode, done[True].stdout) == (0, b"installed\n"), done[True].stderr


def test_without_a_network_the_tool_fails_as_it_would_bare(serve):
    done = run("no socket", serve().env(), "curl", "-sO", FILE)
    assert (done.returncode, b"Traceback" in done.stderr) == (7, False)
