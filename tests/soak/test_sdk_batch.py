"""Batches that are killed again and again, or meet a full disk."""

import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from lingxi_sdk import Result
from lingxi_sdk.testing import Pause, text

from ..sdk.helpers import wait_for
from ..sdk.packed import tasks_in
from ..sdk.reviews import SCHEMA, TEMPLATE, analysing, review_rows, write_reviews

pytestmark = [pytest.mark.timeout(600), pytest.mark.skipif(sys.platform != "linux", reason="Linux")]
COUNT, WORKERS = 2000, 8
PROGRAM = f"""if True:
    import lingxi_sdk
    prompts = map(str, range({COUNT}))
    batch = lingxi_sdk.Lingxi().batch
    for one in batch(prompts, "disk/journal", workers={WORKERS}, output_dir=None):
        print("answer" if isinstance(one, lingxi_sdk.Result) else one)
"""
BATCH = [sys.executable, "-c", PROGRAM]


@pytest.fixture
def stand_in(lingxi_stand_in):
    lingxi_stand_in.respond(lambda prompt: [Pause(0.01), text(prompt)])
    return lingxi_stand_in


def test_many_kills(stand_in):
    kills, chance = 30, random.Random(0)
    for _ in range(kills):
        before = len(stand_in.prompts)
        with subprocess.Popen(BATCH, stdout=subprocess.DEVNULL) as process:
            wait_for(lambda before=before: len(stand_in.prompts) > before)
            time.sleep(chance.uniform(0, 0.1))
            process.kill()
    outcomes = list(
        stand_in.client().batch(map(str, range(COUNT)), "disk/journal", output_dir=None)
    )
    assert max(Counter(prompt["text"] for prompt in stand_in.prompts).values()) == 1
    assert all(one.text == str(n) for n, one in enumerate(outcomes) if isinstance(one, Result))
    lost = [one for one in outcomes if not isinstance(one, Result)]
    assert all("in flight" in str(one) for one in lost)
    assert len(lost) <= kills * WORKERS
    print(f"\n{kills} kills: none sent twice, {len(lost)} of {COUNT:,} reported as in flight")


def test_a_sheet_that_is_stopped_at_any_point(stand_in):
    rows, chance = review_rows(3000, repeated_share=1 / 3), random.Random(0)
    write_reviews("reviews.xlsx", rows)
    stand_in.respond(lambda prompt: [Pause(0.2), analysing(prompt)])
    command = [sys.executable, "-m", "lingxi_sdk", "batch", "reviews.xlsx", "-t", TEMPLATE]
    command += ["--schema", SCHEMA, "--to", "out.xlsx", "--rows-per-prompt", "5"]

    def answers():
        _, *written = openpyxl.load_workbook("out.xlsx", read_only=True).active.values
        assert len(written) == len(rows)
        assert all(summary in (review, None) for *_, review, _, _, summary, _ in written)
        return [(summary, error) for *_, summary, error in written]

    for stop in [signal.SIGINT, signal.SIGKILL, signal.SIGTERM] * 5:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr.readline()  # The plan, after which it sends and saves.
            time.sleep(chance.uniform(0, 1.5))
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        if Path("out.xlsx").exists():
            answers()
    subprocess.run(command)
    sent = Counter(
        task["prompt"] for prompt in stand_in.prompts for task in tasks_in(prompt["text"])
    )
    assert max(sent.values()) == 1
    subprocess.run([*command, "--resend-failed"], check=True)
    assert answers() == [(row[-1], None) for row in rows]


def test_a_full_disk(stand_in):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    line = """mkdir disk; mount -t tmpfs -o size=200k none disk; "$@" > first
        mount -o remount,size=50m disk; "$@" > second"""
    subprocess.run(["unshare", "-rm", "sh", "-ec", line, "sh", *BATCH], check=True)
    first, second = (Path(name).read_text().splitlines() for name in ("first", "second"))
    assert (first[0], "disk is full" in first[-1]) == ("answer", True)
    assert second.count("answer") >= COUNT - WORKERS
    assert Counter(prompt["text"] for prompt in stand_in.prompts) == Counter(map(str, range(COUNT)))
