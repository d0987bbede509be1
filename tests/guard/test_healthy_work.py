"""The sampler, on real programs that look stalled and are not. test_replay has many more."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

import stallguard
from stallguard import sampling
from stallguard.process.tree import Tree
from stallguard.sampling.sampler import Sampler
from tests.guard import situations
from tests.guard.situations import DEAD, SITUATIONS
from tests.guard.tools import FILE, eventually, linux_only, needs, together

pytestmark = linux_only

BUDGET = 1


class Enough(BaseException):
    """Raised from a callback, it ends the command."""


def events_of(name, folder):
    """What the guard records of a situation in four budgets."""
    guard, samples = stallguard.Guard({}), []

    def watch(_watched, _limits, snapshot):
        samples.append(snapshot.time)

    situations.run(
        SITUATIONS[name],
        folder / name,
        guard,
        download_seconds=BUDGET,
        timeout=4,
        on_snapshot=watch,
    )
    assert samples, "it was never sampled"
    return [(event.action, event.cause) for event in guard.history]


@needs("curl", "wget", "git", "flock")
@pytest.mark.parametrize(
    "names",
    [
        "slow-reader waits-for-input waits-for-urls wget-fifo stopped curl-lock git-quiet-hook",
        "curl-discards wget-limited wget-paced step-after python-idle curl-upload git-push",
        "event-stream long-poll lan-call",
        pytest.param("cargo-lock go-lock npm-script-sleeps", marks=needs("cargo", "go", "npm")),
    ],
    ids=["waits", "quiet work", "API calls", "package managers"],
)
def test_it_runs_on_in_silence(names, tmp_path):
    events = together(lambda name: events_of(name, tmp_path), names.split())
    assert events == {name: [("aborted", "timeout")] for name in names.split()}


@needs("curl")
def test_what_may_not_be_aborted_gets_a_notice(tmp_path):
    def first_action(name):
        def stop(_):
            raise Enough

        guard = stallguard.Guard({"downloadSeconds": 1})
        with contextlib.suppress(Enough):
            situations.run(SITUATIONS[name], tmp_path / name, guard, on_notice=stop)
        return [event.action for event in guard.history]

    names = ["python-cut", "test-script", "orphan", "beside-an-upload", "beside-a-piped-script"]
    assert together(first_action, names) == {name: ["notice"] for name in names}


@needs("curl")
def test_a_downloads_time_is_not_charged_to_the_commands_timer(serve):
    def events(line):
        guard = stallguard.Guard({"timers": {"exec": 4}})
        assert guard.run(line, env=serve("slow", rate=35_000).env()).returncode == 0
        return [event.cause for event in guard.history]

    download, work = f"curl -s {FILE} -o a && sleep 0.5", "sleep 7"
    assert together(events, [download, work]) == {download: [], work: ["overrun"]}


@needs("curl")
def test_suspending_the_guard_is_charged_to_no_budget(serve):
    origin = serve("hang")
    command = ["run", "--download-seconds", "3", "--", "curl", "-sO", DEAD]
    guard = subprocess.Popen(
        [sys.executable, "-m", "stallguard", *command],
        env=origin.env(STALLGUARD_LANG="en"),
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    eventually(lambda: origin.requests)
    time.sleep(0.7)
    os.killpg(guard.pid, signal.SIGSTOP)
    time.sleep(3)
    resumed = time.monotonic()
    os.killpg(guard.pid, signal.SIGCONT)

    assert b"Download stalled" in guard.communicate(timeout=60)[1]
    assert time.monotonic() - resumed > 1


def test_a_process_is_read_again_only_once_it_has_run(monkeypatch):
    """This is what makes an idle agent with many children cheap to watch."""
    read, was_read = sampling.read, []
    monkeypatch.setattr(sampling, "read", lambda process: was_read.append(process) or read(process))

    def is_read():
        was_read.clear()
        assert sampler.sample(0).processes[0].reading
        return bool(was_read)

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        sampler = Sampler(Tree(cat.pid, "marker"))
        sampler.sample(0, with_readings=False)  # A shared list of processes may predate it.
        eventually(lambda: not is_read())
        cat.stdin.write(b"a")
        cat.stdout.read(1)
        assert is_read()
