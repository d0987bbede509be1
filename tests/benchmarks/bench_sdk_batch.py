"""Batches with a journal: time beside the workers' ideal, memory, and a rerun."""

import time

import psutil

from lingxi_sdk import Lingxi
from lingxi_sdk.testing import Pause, text

from .row import Row
from .sdk_rig import remote

RUN_SECONDS = 0.1
ANSWER = "答案 " * 500


def answer_slowly(stand_in):
    stand_in.script(Pause(RUN_SECONDS), text(ANSWER), repeat=True)


def rows():
    for count, workers in [(200, 4), (10_000, 16)]:
        with remote(answer_slowly):
            seconds, growth = run_batch(count, workers)
            rerun_seconds, _ = run_batch(count, workers)
        work, ideal = f"{count:,} prompts on {workers} workers", count * RUN_SECONDS / workers
        extra = seconds / ideal - 1
        yield Row(work, f"{seconds:.1f} s", f"{ideal:.1f} s", f"{extra:+.0%}", "+10%", extra <= 0.1)
        yield Row(f"{work}: memory added", f"{growth:.0f} MB", "", "", "flat", growth < 10)
        rerun = f"{rerun_seconds:.2f} s"
        yield Row(f"{work}: rerun", rerun, "", "", "under a tenth", rerun_seconds < seconds / 10)


def run_batch(count, workers):
    """Seconds, and the megabytes added after the first tenth."""
    prompts, began = (f"Prompt {number}" for number in range(count)), time.perf_counter()
    for number, result in enumerate(Lingxi().batch(prompts, "journal", workers=workers)):
        assert result.text == ANSWER
        if number == count // 10:
            warm = psutil.Process().memory_info().rss
    return time.perf_counter() - began, (psutil.Process().memory_info().rss - warm) / 1e6
