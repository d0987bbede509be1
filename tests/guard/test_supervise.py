"""Timeouts, notices and slow samples, on real commands."""

import subprocess
import sys
import threading

import pytest

import stallguard
from stallguard import sampling
from stallguard.command import supervise
from stallguard.process.start import MARKER
from stallguard.process.tree import Tree
from stallguard.sampling.sampler import Sampler
from tests.guard.default_hosts import PYPI
from tests.guard.internet import Internet
from tests.guard.tools import FILE, REPO, eventually, linux_only, needs, posix_only, survivors


@posix_only
class TestTimeout:
    def test_the_output_so_far_is_returned_and_nothing_is_left(self, tmp_path):
        guard = stallguard.Guard({}, lang="en")
        line = "echo 一; echo two >&2; sleep 100 & (echo held; sleep 100) | tail; touch ran"
        outcome = guard.run(line, timeout=2)

        assert (outcome.returncode, outcome.timed_out, outcome.stalled) == (124, True, False)
        assert outcome.stdout == "一\nheld\n"
        assert outcome.stderr.startswith("two\n")
        assert "time limit of 2 s" in outcome.tool_result
        assert [event.cause for event in guard.history] == ["timeout"]
        assert not (tmp_path / "ran").exists()
        assert not survivors(tmp_path)

    def test_it_applies_when_the_guard_is_off(self):
        assert stallguard.Guard({"enabled": False}).run("sleep 100", timeout=0.3).timed_out

    def test_a_command_that_ends_in_time_keeps_its_status(self):
        outcome = stallguard.run("sleep 0.4; exit 3", timeout=60)
        assert (outcome.returncode, outcome.timed_out, outcome.notices) == (3, False, ())

    @linux_only
    @needs("curl")
    def test_a_silent_download_is_explained_although_its_budget_was_not_spent(
        self, serve, monkeypatch
    ):
        monkeypatch.setattr(supervise, "QUIET_AT_TIMEOUT", 0.1)
        outcome = stallguard.run(f"curl -sO {FILE}", env=serve("hang").env(), timeout=3, lang="en")
        assert "curl (origin.test) made no progress" in outcome.advice[0]

    @pytest.mark.parametrize("timeout", [0, -1, "5", float("nan")])
    def test_a_bad_one_is_refused(self, timeout):
        with pytest.raises(ValueError, match="timeout"):
            stallguard.run("true", timeout=timeout)


@linux_only
@needs("curl")
def test_a_crawl_is_noticed_only_where_a_mirror_is_known():
    with Internet() as net:
        for host in ("github.com", PYPI):
            net.hosts[host].mode, net.hosts[host].rate = "slow", 50_000
        net.hosts["other.test"] = net.hosts.pop(PYPI)
        guard = stallguard.Guard({"downloadSeconds": 1}, lang="en")
        known, other = "https://github.com/a/b/releases/download/v1", "https://other.test"
        line = f"curl -so a {known}/file.bin & curl -so b {other}/file.bin; wait"
        outcome = guard.run(line, env=net.env())

    (event,) = guard.history
    assert (outcome.returncode, outcome.advice) == (0, (event.text,))
    assert (event.cause, event.host) == ("crawl", "github.com")
    assert 0 < event.rate < 100_000
    assert net.mirror_requests() == []


@linux_only
@needs("curl")
def test_a_sample_that_hangs_holds_up_neither_other_commands_nor_its_own(serve, monkeypatch):
    read, is_stuck, release = sampling.read, threading.Event(), threading.Event()

    def stuck(process):
        if process.name() == "sleep":
            is_stuck.set()
            release.wait()
        return read(process)

    monkeypatch.setattr(sampling, "read", stuck)
    outcomes = []
    other = threading.Thread(target=lambda: outcomes.append(stallguard.run("sleep 100", timeout=3)))
    try:
        other.start()
        eventually(is_stuck.is_set)
        assert stallguard.run(
            f"curl -sO {FILE}", env=serve("hang").env(), download_seconds=1
        ).stalled
        assert eventually(lambda: outcomes)[0].timed_out
    finally:
        release.set()


@linux_only
@needs("git")
def test_a_login_prompt_in_an_agents_terminal_is_explained(serve):
    pexpect = pytest.importorskip("pexpect")
    words = ["run", "--download-seconds", "0.5", "--lang", "en", "git", "clone", REPO]
    with pexpect.spawn(
        sys.executable, ["-m", "stallguard", *words], env=serve("login").env(), timeout=60
    ) as terminal:
        terminal.expect("Username for")
        terminal.expect("Waiting for credentials")
        terminal.sendline("someone")
        terminal.expect("Password for")


INNER_GUARD = """
import os, sys
if not os.fork():
    print(flush=True)
    input()
    os.execve(sys.executable, [sys.executable, "-c", "print(flush=True); input()"], {%r: "inner"})
os.wait()
"""


@linux_only
def test_an_inner_guard_and_its_child_are_left_alone_though_first_seen_before_the_exec():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    argv = [sys.executable, "-c", INNER_GUARD % MARKER]
    with subprocess.Popen(argv, env={MARKER: "outer"}, **pipes) as guard:
        sampler = Sampler(Tree(guard.pid, "outer"))
        for is_guarded in (False, True):
            guard.stdout.readline()
            seen = sampler.sample(0, with_readings=False).processes
            guard.stdin.write(b"\n")
            assert [each.has_own_guard for each in seen] == [is_guarded] * 2
