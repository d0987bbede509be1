"""Batches that are killed again and again, or meet a full disk."""

import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from lingxi_sdk import Result
from lingxi_sdk.testing import Pause, text

from ..sdk.helpers import wait_for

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
