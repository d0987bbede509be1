"""What the guard costs a command that does not stall."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import stallguard
from tests.benchmarks.row import Row
from tests.guard.origins import apart
from tests.guard.tools import TOOLS, project

GUARD = [sys.executable, "-m", "stallguard", "run"]
ONE_GB = "head -c 1000000000 /dev/zero"


def medians(turns, *functions):
    """Taken in turns, so that a change in the machine's load falls on all alike."""
    times = [[] for _ in functions]
    for _ in range(turns):
        for function, taken in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def compared(work, peer_name, limit, turns, ours, peer):
    ours, peer = medians(turns, ours, peer)
    return Row(
        work,
        f"{ours * 1000:.2f} ms",
        f"{peer_name}: {peer * 1000:.2f} ms",
        f"{ours / peer:.2f}x",
        f"at most {limit}x",
        ours <= limit * peer,
    )


def plain(argv):
    return subprocess.run(argv, capture_output=True, text=True)


def at_once(function, argv):
    with ThreadPoolExecutor(100) as pool:
        assert not any(done.returncode for done in pool.map(function, [argv] * 100))


def watching(name):
    """Our own CPU time, once the modules are loaded, while a real tool downloads for 10 s."""
    tool = TOOLS[name]
    with apart("slow", 20_000, tool.archive) as origin, tempfile.TemporaryDirectory() as folder:
        options = project(origin, folder)
        start = time.process_time()
        outcome = stallguard.run(tool.line, **options)
        share = (time.process_time() - start) / outcome.elapsed
        assert tool.fetched(folder)
    work = f"Watching a slow {name} download"
    return Row(work, f"{share:.2%} of a core", "", "", "under 1%", share < 0.01)


def peak_megabytes(size):
    tracemalloc.start()
    stallguard.run(["head", "-c", str(size), "/dev/zero"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows():
    yield compared(
        '`run("true")`',
        "`subprocess.run` of `bash -c true`",
        2,
        300,
        lambda: stallguard.run("true"),
        lambda: plain(["bash", "-c", "true"]),
    )
    yield compared(
        '`run(["true"])`',
        "`subprocess.run`",
        2,
        300,
        lambda: stallguard.run(["true"]),
        lambda: plain(["true"]),
    )
    yield compared(
        "`stallguard run -- true`",
        "`python -c pass`",
        4,
        40,
        lambda: plain([*GUARD, "--", "true"]),
        lambda: plain([sys.executable, "-c", "pass"]),
    )
    for argv in (["true"], ["sleep", "2"]):
        yield compared(
            f"100 of `{' '.join(argv)}` at once",
            "unguarded",
            2,
            3,
            lambda argv=argv: at_once(stallguard.run, argv),
            lambda argv=argv: at_once(plain, argv),
        )
    yield from (watching(name) for name in ("git", "npm") if shutil.which(name))
    yield compared(
        "1 GB of output through `stallguard run`",
        "unguarded",
        2,
        3,
        lambda: plain(["bash", "-c", f'"$@" {ONE_GB} | wc -c', "-", *GUARD]),
        lambda: plain(["bash", "-c", f"{ONE_GB} | wc -c"]),
    )
    small, large = peak_megabytes(10**8), peak_megabytes(10**9)
    yield Row(
        "Memory to capture 1 GB of output",
        f"{large:.0f} MB",
        f"100 MB of output: {small:.0f} MB",
        f"{large / small:.2f}x",
        "flat",
        large < 1.1 * small,
    )
