"""What a retry on a mirror adds to the abort and the transfer, with the first mirror dead too."""

import shutil
import subprocess
import tempfile
import time

from stallguard import Guard
from tests.benchmarks.row import Row
from tests.guard.origins import Origin
from tests.guard.tools import TOOLS, project

PATHS = {
    "git": "/",
    "http": "/",
    "pip": "/simple/",
    "npm": "/npm/",
    "cargo": "/cargo/",
    "go": "/go",
}


def timed(tool, mode, run):
    with Origin(mode) as origin, Origin() as mirror, tempfile.TemporaryDirectory() as folder:
        origin.hosts = {"mirror.test": mirror}  # Every other host is as the origin is.
        options = project(origin, folder)
        started = time.perf_counter()
        outcome = run(tool.line, **options)
        return time.perf_counter() - started, outcome.returncode


def unguarded(line, **options):
    return subprocess.run(line.split(), capture_output=True, **options)


def rows():
    mirrors = {
        c: [f"http://{h}.test{path}" for h in ("dead", "mirror")] for c, path in PATHS.items()
    }
    settings = {"downloadSeconds": 2, "mirrors": mirrors}
    for name, tool in TOOLS.items():
        if shutil.which(name):
            transfer, _ = timed(tool, "ok", unguarded)
            abort, _ = timed(tool, "hang", Guard(settings).run)
            whole, status = timed(tool, "hang", Guard({**settings, "retryMirrors": True}).run)
            added = whole - abort - transfer
            peer = f"abort {abort:.2f} s + transfer {transfer:.2f} s"
            work, met = f"Recover a hung {name}", status == 0 and added <= 3
            yield Row(work, f"{whole:.2f} s", peer, f"{added:+.2f} s", "at most +3 s", met)
