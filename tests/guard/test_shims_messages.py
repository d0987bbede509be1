"""Under shims, what the guard has to say reaches the agent."""

import re
from pathlib import Path

import pytest

from stallguard.process.messages import fit
from tests.guard.agents import STALLED, Agent, script
from tests.guard.default_hosts import HUB
from tests.guard.internet import Internet
from tests.guard.tools import FILE, linux_only, needs, together

pytestmark = [linux_only, needs("bash", "curl")]

RELEASE = "https://github.com/a/b/releases/download/v1/file.bin"


@pytest.fixture
def net():
    with Internet() as net:
        net.hosts["github.com"].mode = net.hosts[HUB].mode = "hang"
        yield net


def test_the_cause_and_a_working_suggestion_survive_tail(net):
    script("setup.sh", f"curl -sO {RELEASE} || echo failed")
    get = f"curl -sO {RELEASE} 2>&1"
    lines = [f"{get} | tail -2", f"{get} | grep . | tail -n 5", "./setup.sh 2>&1 | tail --lines=3"]
    results = together(Agent(net.env()), [*lines, f"{get} | tail -1"])
    for line, done in results.items():
        assert STALLED in done.stdout, line
        assert re.search(
            r"(?m)^1\. (curl|\S*stallguard run)" if line in lines else r" 1\. curl .*\n$",
            done.stdout,
        )
    suggestion = re.search(r"(?m)^1\. (.*)", results[lines[0]].stdout)[1]
    assert Agent(net.env(), "bare")(suggestion).returncode == 0
    assert Path("file.bin").stat().st_size == 200_000


def test_a_suggestion_works_in_a_new_shell_after_cd(net):
    Path("sub").mkdir()
    done = Agent(net.env())(f"cd sub && curl -sO {RELEASE}")
    suggestion = re.search(r"(?m)^1\. (.*)", done.stderr)[1]
    assert Agent(net.env())(suggestion).returncode == 0
    assert Path("sub/file.bin").stat().st_size == 200_000


def test_a_suggestion_moves_every_url_that_the_mirror_has(net):
    line = f"curl -s -o a {RELEASE} -o b {RELEASE}?b"
    suggestion = re.search(r"(?m)^1\. (.*)", Agent(net.env())(line).stderr)[1]
    assert Agent(net.env(), "bare")(suggestion).returncode == 0
    assert Path("a").stat().st_size == Path("b").stat().st_size == 200_000


def test_a_hint_is_folded_only_if_it_would_be_cut():
    hint = "Stalled.\nTry:\n1. first\n2. second\nNote."
    assert fit(hint, 20) == hint
    assert fit(hint, 5) == "Stalled. Note. Try:\n1. first"
    assert fit("Stalled.\nAt a prompt.", 2) == "Stalled. At a prompt."


def test_a_hint_gets_past_other_filters_once(serve):
    get = f"curl -O {FILE}"
    lines = [f"{get} 2> /dev/null", f"{get} 2>&1 | head -c 9", f"{get} 2>&1 | grep -c done"]
    script("get.sh", f"trap '' PIPE; echo line; {get} -s; true")
    lines.append("./get.sh 2>&1 | head -n 1")
    for line, done in together(Agent(serve("hang").env()), [*lines, f"{get} 2>&1 | cat"]).items():
        assert done.stderr.count(STALLED) == lines.count(line), line
        assert (done.stdout + done.stderr).count(STALLED) == 1, line


def test_a_hint_reaches_an_agent_that_collects_output_in_a_file(serve):
    with Path("log").open("a") as log:
        streams = {"capture_output": False, "stdout": log, "stderr": log}
        Agent(serve("hang").env())(f"curl -O {FILE} 2> /dev/null; echo next", **streams)
    assert re.fullmatch(f"(?s)\n{STALLED}.*\nnext\n", Path("log").read_text())
