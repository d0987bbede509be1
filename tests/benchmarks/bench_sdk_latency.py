"""Round trips, files, memory and start-up."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from timeit import timeit

import requests

from lingxi_sdk import Lingxi

from ..sdk.helpers import A_TOOL
from .row import Row, faster
from .sdk_rig import COOKIE, OFFICE, answer, medians, our_text, peer_text, remote

ROUND_TRIP = 0.05
PULL_AND_WEIGH = """
import psutil, lingxi_sdk
process = psutil.Process()
before = peak = process.memory_info().rss
def weigh(*counts):
    global peak
    peak = max(peak, process.memory_info().rss)
[file] = lingxi_sdk.Lingxi().ask("hi", progress=weigh).files
print(file.size, peak - before)
"""


def rows():
    yield first_event()
    yield from map(many_files, [50, 500])
    yield one_gigabyte()
    # The SDK imports its network libraries at the first request, so that is measured too.
    ready = "import lingxi_sdk.transport.websocket"
    programs = ("from lingxi_sdk import Lingxi", ready, "import openai", "pass")
    starts = [lambda p=p: subprocess.run([sys.executable, "-c", p], check=True) for p in programs]
    ours, with_libraries, peer, bare = medians(*starts, rounds=21)
    yield faster("Import, beside `import openai`", ours - bare, peer - bare, 4)
    yield faster("The same, with the network libraries", with_libraries - bare, peer - bare, 4)


def first_event():
    def round_trips(read):
        began = time.perf_counter()
        next(stream := read(url))
        taken = time.perf_counter() - began
        stream.close()
        return taken / ROUND_TRIP

    with remote(answer, 10, tls=True, round_trip=ROUND_TRIP) as url:
        ours, peer = (median(round_trips(r) for _ in range(5)) for r in (our_text, peer_text))
    counts = f"{ours:.1f} round trips", f"{peer:.1f}"
    return Row("First event over TLS at 50 ms", *counts, "", "5 round trips", round(ours) <= 5)


def with_files(stand_in, count, size):
    stand_in.script(A_TOOL, files={f"{n}.bin": bytes(size) for n in range(count)}, repeat=True)


def many_files(count):
    def ours():
        assert len(Lingxi().pull(session_id, tempfile.mkdtemp(dir=".")).files) == count

    def one_by_one():
        with requests.Session() as http:
            listing = f"{url}{OFFICE}/sandbox/sessions/{session_id}/files"
            query = {"path": "/home/lingxi/workspace/output"}
            for item in http.get(listing, params=query, headers=COOKIE).json()["data"]["items"]:
                body = {"key": item["key"], "session_id": session_id}
                link = http.post(f"{url}{OFFICE}/sandbox/file/preview", json=body, headers=COOKIE)
                Path(item["name"]).write_bytes(http.get(link.json()["data"]["url"]).content)

    with remote(with_files, count, 20_000, tls=True, round_trip=ROUND_TRIP) as url:
        session_id = Lingxi().ask("hi", output_dir=None).session_id
        times = [timeit(work, number=1) for work in (ours, one_by_one)]
    return faster(f"{count} files over TLS at 50 ms, beside one by one", *times, 5)


def one_gigabyte():
    with remote(with_files, 1, 2**30):
        size, added = map(
            int, subprocess.check_output([sys.executable, "-c", PULL_AND_WEIGH]).split()
        )
    assert size == 2**30
    return Row(
        "Memory added by a 1 GB file", f"{added / 1e6:.0f} MB", "", "", "under 50 MB", added < 50e6
    )
