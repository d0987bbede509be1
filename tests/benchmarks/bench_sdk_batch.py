"""Batches: time beside the workers' ideal, packed rows beside single ones, and our own work."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas
import polars
import psutil

from lingxi_sdk import Lingxi
from lingxi_sdk.testing import Pause, text

from ..sdk.reviews import HEADER, SCHEMA, TEMPLATE, analysing, review_rows, write_reviews
from .row import Row
from .sdk_rig import remote

RUN_SECONDS = 0.1
ANSWER = "答案 " * 500
ROWS_PER_PROMPT = 20
SMALL, LARGE = 10_000, 100_000
MOST_SECONDS, MOST_GROWTH = 30, 1.25
"""For the large table. Growth is its time for a row over that of the small one."""


def answer_slowly(stand_in):
    stand_in.script(Pause(RUN_SECONDS), text(ANSWER), repeat=True)


def analyse(stand_in, seconds):
    stand_in.respond(lambda prompt: [Pause(seconds), analysing(prompt)])


def rows():
    yield from packing()
    yield from own_work()
    yield from prompts_in_parallel()


def packing():
    """The peer is `Lingxi.batch`, with one prompt for each row that is not blank."""
    reviews = review_rows(3000, repeated_share=1 / 3)
    prompts = [TEMPLATE.format(评论=row[-1]) for row in reviews if row[-1]]
    with remote(analyse, RUN_SECONDS):
        began = time.perf_counter()
        peer_prompts = sum(one.credits for one in Lingxi().batch(prompts, "peer", schema=SCHEMA))
        peer_seconds = time.perf_counter() - began
        write_reviews("in.xlsx", reviews)
        began = time.perf_counter()
        summary = command("in.xlsx", "out.xlsx")
        seconds = time.perf_counter() - began
    our_prompts = int(summary.partition("Spent ")[2].split()[0])  # A run costs one credit.
    work = f"3,000 reviews, {ROWS_PER_PROMPT} rows a prompt beside one"
    for what, ours, peer, target in [
        ("prompts", our_prompts, peer_prompts, 15),
        ("seconds", seconds, peer_seconds, 10),
    ]:
        ratio = peer / ours
        figures = f"{ours:,.4g}", f"{peer:,.4g}", f"{ratio:.1f}x", f"{target}x"
        yield Row(f"{work}: {what}", *figures, ratio >= target)


def own_work():
    """CPU time, with no row repeated. The stand-in answers at once, from another process."""
    for name, prepare in [
        ("command, xlsx", lambda reviews: through_command(reviews, "xlsx")),
        ("command, csv", lambda reviews: through_command(reviews, "csv")),
        ("map, pandas", lambda reviews: through_map(pandas.DataFrame(reviews, columns=HEADER))),
        (
            "map, polars",
            lambda reviews: through_map(polars.DataFrame(reviews, HEADER, orient="row")),
        ),
    ]:
        with remote(analyse, 0):
            small = cpu_seconds(prepare(review_rows(SMALL)))
        with remote(analyse, 0):
            work = prepare(review_rows(LARGE))
            large, rerun = cpu_seconds(work), cpu_seconds(work)
        title, limit = f"{LARGE:,} rows, {name}", f"{MOST_SECONDS} s"
        growth = (large / LARGE) / (small / SMALL)
        yield Row(title, f"{large:.1f} s", "", "", limit, large < MOST_SECONDS)
        yield Row(f"{title}: rerun", f"{rerun:.1f} s", "", "", limit, rerun < MOST_SECONDS)
        figures = f"{large:.1f} s", f"{small:.1f} s", f"{growth:.2f}x a row", f"{MOST_GROWTH}x"
        yield Row(f"{title}: beside {SMALL:,}", *figures, growth <= MOST_GROWTH)


def through_command(reviews, kind):
    write_reviews(f"in.{kind}", reviews)
    return lambda: command(f"in.{kind}", f"out.{kind}")


def command(file, to):
    """Its messages. It fails unless every row is answered."""
    arguments = [file, "-t", TEMPLATE, "--schema", SCHEMA, "--to", to]
    arguments += ["--rows-per-prompt", str(ROWS_PER_PROMPT)]
    program = [sys.executable, "-m", "lingxi_sdk", "batch", *arguments]
    environment = os.environ | {"LINGXI_LANG": "en"}
    done = subprocess.run(program, env=environment, capture_output=True, check=True)
    assert Path(to).exists()
    return done.stderr.decode()


def through_map(frame):
    def work():
        options = {"schema": SCHEMA, "journal": "journal", "rows_per_prompt": ROWS_PER_PROMPT}
        assert Lingxi().map(frame, TEMPLATE, **options)["评分"].count() == frame["评论"].count()

    return work


def cpu_seconds(work):
    """Of this process and of the children that end meanwhile."""

    def so_far():
        times = os.times()
        return times.user + times.system + times.children_user + times.children_system

    began = so_far()
    work()
    return so_far() - began


def prompts_in_parallel():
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
