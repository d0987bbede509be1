"""The share of bad-network situations that end with the job done, and the seconds that each loses.

An agent gives a command 60 s, as DSH does. With the guard at its default settings, the agent then
pastes suggestion 1, or suggestion 2 if that fails too. With `retryMirrors` it does nothing. Seconds
lost are those beyond the same command on a healthy network.

`python -m tests.benchmarks.bench_guard_rescue WORD...` runs only the situations that contain a
WORD, and prints the output of each run that was not rescued.
"""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.benchmarks.rescue_situations import CRAWL_RATE, GITHUB, SITUATIONS, is_possible
from tests.benchmarks.row import Row
from tests.guard.internet import NO_SUCH_HOST, Site, is_loopback_only
from tests.guard.registries import Blocked, further_files, suggestions

PATIENCE = 60
HINT_WITHIN = 45
TARGET_LOST = 6
# Runs that are timed overlap only a little. The others mostly wait, and start at intervals.
TIMED_AT_ONCE = 3
START_EVERY = 0.7
STALLGUARD = [sys.executable, "-m", "stallguard"]


class Result(NamedTuple):
    is_done: bool
    seconds: float  # Until the job was done. For the default guard, until the hint.
    output: str


def shell(net, argv):
    """Its status, its output, and when a suggestion first showed in that."""
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        began, hinted = time.monotonic(), None
        process = subprocess.Popen(
            argv, cwd=net.folder, env=net.variables, start_new_session=True, **streams
        )
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            seconds = time.monotonic() - began
            output = os.pread(log.fileno(), 1 << 20, 0).decode(errors="replace")
            hinted = hinted or (suggestions(output) and seconds)
            if process.returncode is not None or seconds > PATIENCE:
                break
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return process.wait(), output, hinted or seconds


def argv_of(situation, line, way):
    if way in ("healthy", "bare", "timeout"):
        return [*(["timeout", "30"] if way == "timeout" else []), "bash", "-c", line]
    if situation.shims:
        return [*STALLGUARD, "shell", "--", "bash", "-c", line]
    return [*STALLGUARD, "run", "-c", line]


def attempt(situation, way):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Blocked(folder) as net:
        net.settings = {"retryMirrors": way == "retry"}
        for site in net.hosts.values():
            site.mode, site.files = "ok", site.files | further_files()
        net.write(situation.files)
        if situation.prepare:
            situation.prepare(net)
        net.variables["STALLGUARD_CONFIG"] = f"{net.home.name}/config.json"
        net.write({"~/config.json": json.dumps(net.settings)})
        line = situation.line
        if way == "healthy":
            line = line.replace(NO_SUCH_HOST, GITHUB)
        else:
            site = net.hosts.get(situation.host, Site())
            site.mode, site.only, site.rate = situation.mode, situation.only, CRAWL_RATE

        def is_done(status):
            return status == 0 and any(net.folder.glob(situation.result))

        status, output, seconds = shell(net, argv_of(situation, line, way))
        if way == "guarded" and not is_done(status) and seconds <= HINT_WITHIN:
            # The second is for the situations in which the first mirror is part of the trouble.
            first, *others = suggestions(output) or [""]
            is_mirror_bad = situation.note in ("stale mirror", "and a mirror")
            for text in [first, *others[:1]] if is_mirror_bad else [first]:
                command = as_command(text, first)
                status, more, _ = shell(net, argv_of(situation, command, way))
                output += f"\n$ {command}\n{more}"
        return Result(is_done(status), seconds, output)


def as_command(suggestion, first):
    """A later suggestion may only name its mirror, which then takes the place of the first's."""
    if not (same := re.fullmatch(r"The same, with (\S+)", suggestion)):
        return suggestion
    return re.sub(r"https://[^/]+(/simple|/)", same[1], first, count=1)


def measured(situations):
    results = {}
    with ThreadPoolExecutor(TIMED_AT_ONCE) as pool:
        for way in ("healthy", "retry"):
            results[way] = list(pool.map(attempt, situations, [way] * len(situations)))
            assert not (broken := [r for r in results["healthy"] if not r.is_done]), broken
    with ThreadPoolExecutor(3 * len(situations)) as pool:
        waiting = {"guarded": [], "bare": [], "timeout": []}
        for way, futures in waiting.items():
            for situation in situations:
                futures.append(pool.submit(attempt, situation, way))
                time.sleep(START_EVERY)
    return results | {way: [each.result() for each in futures] for way, futures in waiting.items()}


def rows(words=()):
    if not is_loopback_only:
        print("Some installers ignore proxies, so run this in a loopback-only network: unshare -n")
        return
    named = [s for s in SITUATIONS if not words or any(word in s.title for word in words)]
    situations = list(filter(is_possible, named))
    results = measured(situations)
    lost = []
    for index, situation in enumerate(situations):
        healthy, retry, guarded, bare, timeout = (each[index] for each in results.values())
        if words:
            for each in (retry, guarded):
                print("" if each.is_done else f"{situation.title}\n{each.output[-3000:]}\n", end="")
        lost.append(retry.seconds - healthy.seconds if retry.is_done else None)
        by_retry = f"{lost[-1]:.1f} s lost" if retry.is_done else "not rescued"
        by_hint = f"hint at {guarded.seconds:.0f} s" if guarded.is_done else "not rescued"
        peers = ", ".join("done" if each.is_done else "lost" for each in (bare, timeout))
        is_met = retry.is_done and guarded.is_done
        yield Row(situation.title, f"{by_hint}; {by_retry}", peers, "", "rescued", is_met)

    shares = {way: sum(each.is_done for each in found) for way, found in results.items()}
    total, peer = len(situations), f"bare {shares['bare']}, `timeout 30` {shares['timeout']}"
    for way, work in (("guarded", "by the suggestion"), ("retry", "by `retryMirrors`")):
        done = shares[way]
        yield Row(
            f"Rescued {work}",
            f"{done} of {total}",
            peer,
            f"{done / total:.0%}",
            "all",
            done == total,
        )
    dead = [
        seconds
        for situation, seconds in zip(situations, lost, strict=True)
        if seconds is not None and situation.mode in ("hang", "blackhole") and not situation.only
    ]
    if dead:
        median, target = statistics.median(dead), f"at most {TARGET_LOST} s"
        ours = f"median {median:.1f} s, worst {max(dead):.1f} s"
        yield Row(
            "Lost to a silent source",
            ours,
            "30 s",
            f"{30 / median:.1f}x",
            target,
            median <= TARGET_LOST,
        )


if __name__ == "__main__":
    for row in rows(sys.argv[1:] or [""]):
        print(*row, sep=" | ", flush=True)
