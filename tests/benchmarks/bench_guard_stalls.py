"""Time lost to each hung tool, and whether a slow one survives, with every default left as it is.

All runs overlap, so this takes as long as CAP.
"""

import contextlib
import shutil
import subprocess
import tempfile
import time

import stallguard
from tests.benchmarks.row import Row
from tests.guard.origins import apart
from tests.guard.tools import TOOLS, project, together

BUDGET = 30
# A tool that is still waiting by then is ended.
CAP = 150
# 200 kB at this rate take 40 s.
SLOW_RATE = 5000
WAYS = ("guard", "defaults", "timeout")


def attempt(origin, tool, way):
    """The seconds that it took, from the start of the tool, and whether it fetched the package."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = project(origin, folder)
        start = time.monotonic()
        if way == "guard":
            status = stallguard.Guard({}).run(tool.line, **options).returncode
        else:
            limit = str(CAP if way == "defaults" else BUDGET)
            argv = ["timeout", "-k", "3", limit, *tool.line.split()]
            status = subprocess.run(argv, capture_output=True, **options).returncode
        return time.monotonic() - start, status == 0 and tool.fetched(folder)


def rows():
    tools = {name: tool for name, tool in TOOLS.items() if shutil.which(name)}
    archives = "|".join(tool.archive for tool in tools.values())
    with contextlib.ExitStack() as stack:
        origins = {
            "hang": stack.enter_context(apart("hang")),
            "slow": stack.enter_context(apart("slow", SLOW_RATE, archives)),
        }
        cases = [(name, mode, way) for name in tools for mode in origins for way in WAYS]

        def run(case):
            name, mode, way = case
            time.sleep(cases.index(case) / 4)  # So that no tool's start waits for another's.
            return attempt(origins[mode], tools[name], way)

        results = together(run, cases, seconds=2 * CAP)

    for name in tools:
        ours, alone, cut = (results[name, "hang", way][0] for way in WAYS)
        more = "over " if alone >= CAP else ""
        yield Row(
            f"Time lost to a hung {name}",
            f"{ours:.1f} s",
            f"its defaults: {more}{min(alone, CAP):.0f} s; `timeout 30`: {cut:.1f} s",
            f"{more}{min(alone, CAP) / ours:.1f}x sooner than its defaults",
            "ended by budget + 1 s",
            BUDGET <= ours <= BUDGET + 1,
        )
    for name in tools:
        fetched = [results[name, "slow", way][1] for way in WAYS]
        ours, alone, cut = ("survives" if each else "killed" for each in fetched)
        peer = f"its defaults: {alone}; `timeout 30`: {cut}"
        yield Row(f"A slow {name} (40 s)", ours, peer, "", "survives", fetched[0])
