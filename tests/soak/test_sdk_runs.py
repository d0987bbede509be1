"""The SDK under cuts, races and long use."""

import gc
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lingxi_sdk import Lingxi, Result
from lingxi_sdk.accounts.pool import Account
from lingxi_sdk.testing import Cut, Pause, StandIn, error, frame, reasoning, text
from lingxi_sdk.testing.player import encode

from ..benchmarks.sdk_rig import remote
from ..sdk.helpers import A_TOOL, descriptors, leaving_nothing, sdk_threads, wait_for

pytestmark = pytest.mark.timeout(900)
ANSWER = "和是 55。"
RUN = [frame("run.start"), *reasoning("想", "想"), *A_TOOL, *text(*ANSWER), frame("run.end")]


@pytest.mark.parametrize("fault", [Cut(), Cut(reset=True), Pause()], ids=repr)
def test_a_fault_at_every_byte(fault):
    wire = b"".join(map(encode, RUN))
    with StandIn() as stand_in, leaving_nothing(stand_in), ThreadPoolExecutor(25) as threads:
        for length in range(len(wire)):
            stand_in.script(wire[:length], fault, bare=True)
        clients = (stand_in.client(["one", "two"], idle_timeout=2) for _ in wire)
        for failure in threads.map(lambda lingxi: lingxi.stream("hi").outcome(), clients):
            assert failure.state == "transport"
            assert ANSWER.startswith(failure.partial.text)
        stand_in.script(wire, Pause(0.1), fault, bare=True)
        assert stand_in.client().ask("hi", output_dir=None).text == ANSWER
        assert len(stand_in.prompts) == len(wire) + 1
    print(f"\n{fault}: {len(wire):,} positions in {len(RUN)} frames, each an error")


def test_endings_race_and_finish_acts_once(monkeypatch):
    runs, moment, chance = 10_000, 0.03, random.Random(0)
    verdicts = Counter()
    for name in ("failed", "succeeded"):
        monkeypatch.setattr(Account, name, lambda account, *_: verdicts.update([account]))

    def race(delay):
        lingxi = stand_in.client()
        stream = lingxi.stream("hi")
        next(stream.__enter__())
        # Set only now, so that opening is not part of the race.
        stream._run._limits._idle_timeout = moment
        closers = [threading.Timer(delay, stream.close) for _ in range(2)]
        for closer in closers:
            closer.start()
        first = stream.outcome()
        for closer in closers:
            closer.join()
        assert stream.outcome() is first
        kind = next((word for word in ("idle", "boom", "closed") if word in str(first)), "whole")
        assert isinstance(first, Result) == (kind == "whole")
        assert first.text == "ab" if kind == "whole" else "ab".startswith(first.partial.text)
        assert verdicts[lingxi._connector.pool.accounts[0]] == (kind != "closed")
        return kind

    def jitter():
        return moment * chance.uniform(0.9, 1.1)

    with StandIn() as stand_in, leaving_nothing(stand_in), ThreadPoolExecutor(8) as threads:
        for _ in range(runs):
            ending = chance.choice([frame("run.end"), error("boom")])
            stand_in.script(text("a", Pause(0.005), "b"), Pause(jitter()), ending, bare=True)
        kinds = Counter(threads.map(race, [jitter() + 0.005 for _ in range(runs)]))
        assert len(stand_in.prompts) == runs
    print(f"\n{runs:,} races, won by: {dict(kinds)}")
    assert len(kinds) == 4


def mixed(stand_in, runs):
    kinds = [[A_TOOL, text("a")], [text("a"), Cut()], [text("a"), error("boom")], [text("a")]]
    for number in range(runs):
        stand_in.script(kinds[number % 4], files={"a.txt": "a"})


@pytest.mark.filterwarnings("ignore::lingxi_sdk.MissingFilesWarning")
def test_threads_descriptors_and_memory_stay_flat():
    def use(number):
        stream = lingxi.stream("hi")
        if number % 3 == 0:
            stream.outcome()
        elif next(stream) and number % 3 == 1:
            stream.close()

    def weigh(thousands):
        with ThreadPoolExecutor(8) as threads:
            for _ in range(thousands):
                list(threads.map(use, range(1000)))
        wait_for(lambda: not sdk_threads())
        gc.collect()
        return threading.active_count(), descriptors(), psutil.Process().memory_info().rss / 1e6

    with remote(mixed, 12_000):
        lingxi, began = Lingxi(), time.monotonic()
        before, after = weigh(2), weigh(10)
    print(f"\n(threads, descriptors, MB) {before} -> {after}, {time.monotonic() - began:.0f} s")
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 5
