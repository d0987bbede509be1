"""What `stallguard shell` costs an agent, beside the same agent with no guard.

It uses only the installed command, so the same file can measure another release.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

from tests.benchmarks.row import Row
from tests.guard.load import busy_cores
from tests.guard.origins import Origin
from tests.guard.tools import FILE, together

SHELL = ["stallguard", "shell", "--"]
ROUNDS = 60
BUDGET = 30
IDLE_CHILDREN, IDLE_SECONDS = 50, 30
LOOP = "for ((i = 0; i < 200000; i++)); do :; done"
SCRIPT = "http://origin.test/install.sh"
# For each argv that it reads, it runs that command and reports on it.
AGENT = """
import json, os, subprocess, sys, time
print(os.getpid(), flush=True)
for line in sys.stdin:
    began = time.monotonic()
    done = subprocess.run(json.loads(line), input="", capture_output=True, errors="replace")
    print(json.dumps([began, time.monotonic() - began, done.returncode, done.stderr]), flush=True)
"""


class Done(NamedTuple):
    began: float
    seconds: float
    status: int
    errors: str


class Agent:
    """A stand-in for a coding agent, which is started after the words in `guard`."""

    def __init__(self, origin, guard=()):
        self.origin, self.guard = origin, guard

    def __enter__(self):
        self.process = subprocess.Popen(
            [*self.guard, sys.executable, "-c", AGENT],
            env=self.origin.env(),
            cwd=self.origin.home.name,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = int(self.process.stdout.readline())
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def run(self, argv):
        print(json.dumps(argv), file=self.process.stdin, flush=True)
        return Done(*json.loads(self.process.stdout.readline()))

    def seconds(self, argv):
        done = self.run(argv)
        assert done.status == 0, done.errors
        return done.seconds

    def seconds_to_request(self, argv):
        self.origin.requests.clear()
        done = self.run(argv)
        assert done.status == 0, done.errors
        return self.origin.requests.first_at - done.began


class TimedRequests(list):
    def append(self, request):
        if not self:
            self.first_at = time.monotonic()
        super().append(request)


def medians(measure, argv, agents, rounds=ROUNDS):
    """In milliseconds. The agents take turns, so that a busy moment falls on both."""
    times = [[measure(agent, argv) * 1000 for agent in agents] for _ in range(rounds)]
    return [statistics.median(taken) for taken in zip(*times, strict=True)]


def added(work, times, limit):
    ours, peer = times
    cells = f"{ours:.1f} ms", f"{peer:.1f} ms bare", f"adds {ours - peer:.1f} ms"
    return Row(work, *cells, f"under {limit} ms", ours - peer < limit)


def command_rows():
    with Origin() as origin, Agent(origin, SHELL) as guarded, Agent(origin) as bare:
        agents, origin.requests = (guarded, bare), TimedRequests()
        origin.files["/install.sh"] = b"echo line\n" * 20_000
        bare.seconds(["git", "init", "-q"])
        calls = [
            ("`git status`", ["git", "status"], 5),
            ("`git status` with 1,000 paths", ["git", "status", *map(str, range(1000))], 5),
            ("`curl` to localhost", ["curl", "-s", f"{origin.url}/file.bin"], 5),
            ("`python -c pass`", ["python", "-c", "pass"], 5),
            ("`bash -c true`", ["bash", "-c", "true"], 5),
            ("A 200 kB `curl` download", ["curl", "-sO", FILE], 25),
            ("The same, piped into `sh -n`", ["sh", "-c", f"curl -s {SCRIPT} | sh -n"], 30),
        ]
        for work, argv, limit in calls:
            yield added(work, medians(Agent.seconds, argv, agents), limit)

        for tool, line in (
            ("curl", f"curl -sO {FILE}"),
            ("git", "git clone -q http://origin.test/repo.git && rm -rf repo"),
        ):
            times = medians(Agent.seconds_to_request, ["bash", "-c", line], agents)
            yield added(f"Until a healthy `{tool}` sends its first request", times, 25)

        ours, peer = medians(Agent.seconds, ["bash", "-c", LOOP], agents, rounds=5)
        cells = f"{ours:.0f} ms", f"{peer:.0f} ms bare", f"{ours / peer:.2f}x"
        yield Row("A bash loop of 200,000 turns", *cells, "at most 1.1x", ours <= 1.1 * peer)


def idle_row():
    """The children are started through a shell, so the supervisor cannot leave any of them out."""
    sleepers = f"for i in $(seq {IDLE_CHILDREN}); do sleep {IDLE_SECONDS + 10} & done; wait"
    with Origin() as origin, Agent(origin, SHELL) as agent:
        print(json.dumps(["bash", "-c", sleepers]), file=agent.process.stdin, flush=True)
        time.sleep(5)  # They start.
        launched, itself = psutil.Process(agent.process.pid), psutil.Process(agent.pid)
        work = {itself, *itself.children(recursive=True)}
        assert len(work) > IDLE_CHILDREN
        ours = {launched, *launched.children(recursive=True)} - work

        def cpu_seconds():
            return sum(sum(process.cpu_times()) for process in ours)

        before = cpu_seconds()
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds() - before) / IDLE_SECONDS
    work = f"Supervising an idle agent with {IDLE_CHILDREN} children"
    return Row(work, f"{share:.2%} of a core", "", "", "at most 0.5%", share <= 0.005)


def stall_rows():
    """The time includes the start of the tool and of its shim, and the abort."""
    curl = f"curl -sO {FILE}"
    cases = {
        "by name": (SHELL, curl),
        "by its path": (SHELL, f"{shutil.which('curl')} -sO {FILE}"),
        "with retry on": (["stallguard", "shell", "--retry-mirrors", "--"], curl),
        "under `run`": ((), f"stallguard run -- {curl}"),
    }
    with contextlib.ExitStack() as stack:
        origin = stack.enter_context(Origin("hang"))
        agents = {name: stack.enter_context(Agent(origin, cases[name][0])) for name in cases}
        stack.enter_context(busy_cores())

        def run(name):
            return agents[name].run(["timeout", str(2 * BUDGET), "bash", "-c", cases[name][1]])

        results = together(run, cases, seconds=3 * BUDGET)
    for name, done in results.items():
        is_told, late = "Download stalled" in done.errors, done.seconds - BUDGET
        ours = f"ended after {done.seconds:.1f} s" if is_told else "no hint"
        work = f"A hung `curl` {name}, with every core busy"
        cells = ours, f"budget {BUDGET} s", f"{late:+.1f} s", "at most +3 s"
        yield Row(work, *cells, is_told and late <= 3)


def rows():
    if os.name == "posix":
        yield from command_rows()
        yield idle_row()
        yield from stall_rows()
