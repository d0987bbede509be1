"""Hundreds of downloads at once on a machine whose every core is busy, and thousands of calls."""

import shutil
import statistics
import threading

import psutil
import pytest

import stallguard
from tests.guard.load import busy_cores
from tests.guard.origins import apart
from tests.guard.tools import TOOLS, linux_only, project, survivors, together

pytestmark = [linux_only, pytest.mark.timeout(600)]

COUNT = 200
BUDGET = 3
# Mostly the light tools: 200 of npm at once would measure the machine's memory.
MIX = [*["curl", "wget", "git"] * 5, "go", "go", "cargo", "pip", "npm"]


def download_all(folder, *origins):
    tools = [TOOLS[name] for name in MIX if shutil.which(name)]

    def run(number):
        tool, origin = tools[number % len(tools)], origins[number // len(tools) % len(origins)]
        options = project(origin, folder / str(number))
        outcome = stallguard.run(tool.line, download_seconds=BUDGET, **options)
        return outcome, tool.fetched(options["cwd"])

    with busy_cores():
        return list(together(run, range(COUNT), seconds=500).values())


def test_no_slow_download_is_aborted(tmp_path):
    with apart("slow", 10_000, "|".join(tool.archive for tool in TOOLS.values())) as origin:
        results = download_all(tmp_path, origin)

    aborted = [outcome.hint for outcome, _ in results if outcome.stalled]
    shortest = min(outcome.elapsed for outcome, _ in results)
    print(f"\n{COUNT} slow downloads of {shortest:.0f} s or more, budget {BUDGET} s:", end=" ")
    print(f"{len(aborted)} aborted")
    assert not aborted
    assert all(fetched for _, fetched in results)


def test_every_hung_download_is_caught(tmp_path):
    with apart("hang") as silent, apart("cut") as cut:
        outcomes = [outcome for outcome, _ in download_all(tmp_path / "work", silent, cut)]
        left = survivors(tmp_path / "work")

    times = [outcome.elapsed for outcome in outcomes if outcome.stalled]
    print(f"\n{COUNT} hung downloads, budget {BUDGET} s: {len(times)} caught,", end=" ")
    print(f"{len(left)} survivors; ended after {statistics.median(times):.1f} s (median),", end=" ")
    print(f"{max(times):.1f} s at most, the tools' own start included")
    missed = [outcome for outcome in outcomes if not outcome.stalled]
    assert not missed, [(each.elapsed, each.returncode, each.stderr[-200:]) for each in missed]
    assert not left


def test_threads_descriptors_and_memory_stay_flat():
    guard, process = stallguard.Guard({}), psutil.Process()

    def usage(calls):
        for _ in range(calls):
            guard.run("cat; echo >&2", input="text")
            guard.call("web_fetch", str, "url")
        guard.run(["sleep", "1"])
        return threading.active_count(), process.num_fds(), process.memory_info().rss >> 20

    before, after = usage(500), usage(5000)
    print(f"\nThreads, descriptors and MB after 1,000 calls: {before}; after 10,000 more: {after}")
    assert after[0] <= before[0]
    assert after[1] <= before[1]
    assert after[2] <= before[2] + 5
