"""What a shim adds to a call, beside the same call with no shims."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

from stallguard.shims.folder import install
from tests.benchmarks.row import Row
from tests.guard.origins import Origin
from tests.guard.tools import FILE

ROUNDS = 60
SCRIPT = "http://origin.test/install.sh"


def medians(command, environments, cwd):
    """In milliseconds. The environments take turns, so that a busy moment falls on both."""
    times = [[] for _ in environments]
    for _ in range(ROUNDS):
        for env, taken in zip(environments, times, strict=True):
            started = time.perf_counter()
            subprocess.run(command, env=env, cwd=cwd, stdout=subprocess.DEVNULL, check=True)
            taken.append((time.perf_counter() - started) * 1000)
    return [statistics.median(taken) for taken in times]


def rows():
    if sys.platform == "win32":
        return
    with Origin() as origin, tempfile.TemporaryDirectory() as folder:
        plain = origin.env()
        origin.files["/install.sh"] = b"echo line\n" * 20_000
        with mock.patch.dict(os.environ, plain, clear=True):
            shimmed = install().applied_to(plain)
        # Through the shell's hook, which puts the shims in front again.
        moved = f"export PATH={os.path.dirname(shutil.which('git'))}:$PATH; git status"
        subprocess.run(["git", "init", "-q"], env=plain, cwd=folder, check=True)
        calls = [
            ("`git status`", ["git", "status"], 5),
            ("`git status` with 1,000 paths", ["git", "status", *map(str, range(1000))], 5),
            ("`curl` to localhost", ["curl", "-s", f"{origin.url}/file.bin"], 5),
            ("`python -c pass`", ["python", "-c", "pass"], 5),
            ("`bash -c true`", ["bash", "-c", "true"], 5),
            ("`git status` after a change of `PATH`", ["bash", "-c", moved], 5),
            ("a 200 kB `curl` download", ["curl", "-sO", FILE], 25),
            ("the same, piped into `sh -n`", ["sh", "-c", f"curl -s {SCRIPT} | sh -n"], 30),
        ]
        for work, command, limit in calls:
            ours, peer = medians(command, (shimmed, plain), folder)
            yield Row(
                f"Under shims: {work}",
                f"{ours:.1f} ms",
                f"{peer:.1f} ms without",
                f"adds {ours - peer:.1f} ms",
                f"under {limit} ms",
                ours - peer < limit,
            )
