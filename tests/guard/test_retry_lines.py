"""With `retryMirrors`, a step of a line or a script is retried where it stands."""

import json
import signal
import subprocess
import sys

import pytest

from tests.guard.origins import PAYLOAD
from tests.guard.tools import FILE, REPO, TOOLS, eventually, needs, posix_only, survivors
from tests.guard.world import MIRROR, OTHER, world

__all__ = ["world"]
pytestmark = [posix_only, needs("git", "curl")]

CLONE = f"git clone -q {REPO}"


@pytest.fixture
def broken(world):
    """The source fails at once, so that no test here waits for a stall."""
    world.origin.mode = "reset"
    return world


def test_a_stalled_step_is_retried_and_every_other_step_runs_once(world):
    line = f"echo before >> log && cd src && {CLONE} 2>&1 | tail -3 && echo after >> ../log; exit 7"
    heard = []
    outcome = world.run(line, on_notice=heard.append)
    assert (outcome.returncode, outcome.mirror, outcome.stalled) == (7, MIRROR, False)
    assert world.read("log") == "before\nafter\n"
    assert f"url = {REPO}" in (settings := world.read("src/repo/.git/config"))
    assert "mirror" not in settings
    assert heard == list(outcome.advice) != []
    assert [(each.action, each.command) for each in world.guard.history] == [("recovered", line)]


@pytest.mark.parametrize(
    "line",
    [
        f"{CLONE}; echo on",
        f"U={REPO}; git clone -q $U && echo on",
        f'for name in repo; do git clone -q "$(echo x >> log; echo {REPO})" $name; done; echo on',
        f"set -euo pipefail\nsource env.sh\n{CLONE} |& tee -a out >/dev/null\necho $WORD",
        f"if ! A=1 {CLONE}; then exit 1; fi; echo on$A",
        f"(cd . && timeout 20 {CLONE}) 2>&1 | grep -v . ; echo on",
        f"echo '中文' >/dev/null; $(command -v git) clone -q {REPO} && echo on",
        f"set -ex; {CLONE}; echo on",
        f"get() {{ time {CLONE}; }}; get && echo on",
        ["sh", "-c", f"{CLONE} && echo on"],
        "bash setup.sh",
        "./setup.sh",
        ["bash", "-c", f"{CLONE} && echo on"],
    ],
)
def test_the_line_goes_on_as_if_the_source_had_worked(broken, line):
    broken.write("env.sh", "WORD=on")
    broken.write("setup.sh", f"#!/bin/sh\nset -e\n{CLONE}\necho on")
    (broken.folder / "setup.sh").chmod(0o755)
    outcome = broken.run(line)
    assert (outcome.returncode, outcome.stdout, outcome.mirror) == (0, "on\n", MIRROR), outcome
    assert TOOLS["git"].fetched(broken.folder)
    assert "$(echo x" not in line or broken.read("log") == "x\n"


@needs("go")
def test_later_steps_do_not_get_the_mirror(broken):
    outcome = broken.run(f"A=1; export B=2; {TOOLS['go'].line} && echo $A $B $GOPROXY")
    assert (outcome.stdout, outcome.mirror) == ("1 2 http://origin.test/go\n", MIRROR)


@needs("zsh")
def test_zsh_does_the_same(broken):
    outcome = broken.run(f"A=1 {CLONE} 2>&1 | tail -0 && cd repo && git fetch -q", shell="zsh")
    assert (outcome.returncode, len(outcome.advice)) == (0, 2), outcome


def test_each_step_of_a_line_is_recovered(broken):
    outcome = broken.run(f"{CLONE} && echo x >> log && curl -sO {FILE}; echo done")
    assert (outcome.returncode, outcome.stdout, len(outcome.advice)) == (0, "done\n", 2)
    assert all(TOOLS[name].fetched(broken.folder) for name in ("git", "curl"))


@pytest.mark.parametrize(
    "shape", ["{}; touch later", "set -e; ({}; touch later) 2>&1 | tail -5 || true; touch later"]
)
def test_an_abort_ends_the_line_and_its_hint_names_the_line(world, shape):
    world.other.mode = "reset"
    line = shape.format(f"git clone {REPO}")
    outcome = world.run(line, world.settings([OTHER]), download_seconds=1)
    assert (outcome.returncode, outcome.stalled) == (124, True)
    assert "Cloning into" in outcome.stdout + outcome.stderr
    assert line in outcome.hint
    assert not (world.folder / "later").exists()


@pytest.mark.parametrize("ending", ["> copy", "| dd of=copy 2>/dev/null; true"])
@pytest.mark.parametrize("mode", ["reset", "drop"])
def test_output_is_filled_from_a_mirror_only_if_none_of_it_was_written(world, mode, ending):
    world.origin.mode = mode
    outcome = world.run(f"curl -fs {FILE} {ending}")
    copy = (world.folder / "copy").read_bytes()
    if mode == "reset":
        assert (outcome.mirror, copy) == (MIRROR, PAYLOAD)
    else:
        assert (world.mirror.requests, PAYLOAD.startswith(copy)) == ([], True)
        assert outcome.hint


@needs("pip")
def test_ctrl_c_is_not_taken_for_a_network_failure(broken):
    broken.write("config.json", json.dumps(broken.settings()))
    env = broken.env | {"STALLGUARD_CONFIG": "config.json"}
    argv = [sys.executable, "-m", "stallguard", "run", "--", *TOOLS["pip"].line.split()]
    broken.origin.mode = "hang"
    with subprocess.Popen(argv, cwd=broken.folder, env=env, stderr=subprocess.PIPE) as guard:
        eventually(lambda: broken.origin.requests)
        broken.origin.mode = "reset"
        guard.send_signal(signal.SIGINT)
        said = guard.stderr.read()
    assert (guard.returncode, b"mirror.test" in said) == (1, False)


def test_a_line_runs_even_if_there_is_no_temporary_folder(world, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(world.folder / "absent"))
    world.origin.mode = "ok"
    assert world.run(f"curl -sO {FILE}; echo on").stdout == "on\n"


def test_an_api_call_is_not_taken_for_a_download(world):
    poll = "curl -s $WAIT http://origin.test/poll"
    outcome = world.run(f'WAIT="--max-time 3"; {poll} >/dev/null; echo $?', download_seconds=1)
    assert (outcome.stdout, outcome.stalled, world.mirror.requests) == ("28\n", False, [])


@pytest.mark.parametrize("options", [[], ["--retry-mirrors"]])
def test_a_signal_still_reaches_the_last_step(world, options):
    argv = [sys.executable, "-m", "stallguard", "run", *options, "-c", f"true && curl -sO {FILE}"]
    with subprocess.Popen(argv, cwd=world.folder, env=world.env) as guard:
        eventually(lambda: world.origin.requests)
        guard.terminate()
    assert guard.returncode == -signal.SIGTERM
    eventually(lambda: not survivors(world.folder), 10)


@pytest.mark.parametrize("retries", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "pip() { echo mine; return 5; }; pip install a; echo $?",
        "shopt -s expand_aliases; alias pip='/bin/echo mine'\npip install a; echo $?",
        "PATH=/absent; pip install \\\n a\necho $? $LINENO",
    ],
)
def test_a_function_an_alias_or_a_missing_tool_acts_as_without_the_guard(world, line, retries):
    bare, outcome = world.bash(line), world.run(line, retry_mirrors=retries)
    assert outcome.stdout == bare.stdout
    assert outcome.stderr.rpartition("bash")[2] == bare.stderr.rpartition("bash")[2]
