"""The seconds that `retryMirrors` loses to a dead source: the first time, and once it is known."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

from tests.benchmarks.row import Row
from tests.guard.origins import Origin
from tests.guard.tools import TOOLS, project

# The first mirror is dead too.
SETTINGS = {
    "retryMirrors": True,
    "mirrors": {"http://origin.test": ["http://dead.test", "http://mirror.test"]},
}
TARGETS = {"a dead source": 6, "a source that is known to be dead": 1}


def timed(line, mode, home):
    """Through `stallguard run`, so that nothing but the memory's file carries over."""
    with Origin(mode) as origin, Origin() as mirror, tempfile.TemporaryDirectory() as folder:
        origin.hosts = {"mirror.test": mirror}
        options = project(origin, folder)
        options["env"] |= {"HOME": home, "STALLGUARD_CONFIG": os.path.join(home, "config.json")}
        started = time.perf_counter()
        guarded = [sys.executable, "-m", "stallguard", "run", "-c", line]
        subprocess.run(guarded, capture_output=True, check=True, **options)
        return time.perf_counter() - started


def rows():
    for name, tool in TOOLS.items():
        if not shutil.which(name):
            continue
        with tempfile.TemporaryDirectory() as home:
            with open(os.path.join(home, "config.json"), "w") as file:
                json.dump(SETTINGS, file)
            line = f"{tool.line} --no-cache-dir" if name == "pip" else tool.line
            healthy = timed(line, "ok", home)
            for what, target in TARGETS.items():
                seconds = timed(line, "hang", home)
                lost, peer = seconds - healthy, f"healthy {healthy:.2f} s"
                times = f"{seconds:.2f} s", peer, f"{lost:+.2f} s"
                yield Row(f"{name} from {what}", *times, f"at most +{target} s", lost <= target)
