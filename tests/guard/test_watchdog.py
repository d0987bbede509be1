import contextlib
import os
import subprocess
import sys
import threading
import time

import psutil

from stallguard import watchdog
from stallguard.watchdog import Watchdog
from tests.guard.tools import eventually, linux_only, posix_only


def test_one_thread_serves_every_timer_and_none_fires_early():
    dog, fired = Watchdog(), {}

    def check(delay):
        return lambda elapsed: fired.update({delay: (elapsed, threading.current_thread())})

    delays = [n / 500 for n in range(100, 0, -1)]
    with contextlib.ExitStack() as stack:
        for delay in delays:
            stack.enter_context(dog.watching(check(delay), delay))
        eventually(lambda: len(fired) == len(delays))

    assert all(elapsed >= delay - 1e-9 for delay, (elapsed, _) in fired.items())
    assert len({thread for _, thread in fired.values()}) == 1


def test_a_check_that_raises_is_logged_once_and_tried_again(caplog):
    turns = []

    def check(_):
        turns.append(1)
        if len(turns) < 3:
            raise SystemExit

    with Watchdog().watching(check, 0):
        eventually(lambda: len(turns) == 3)
    assert len(caplog.records) == 1


def test_leaving_the_block_waits_for_a_running_check_and_stops_the_rest(monkeypatch):
    monkeypatch.setattr(watchdog, "STUCK", 60)
    steps = []

    def check(_):
        steps.append("begun")
        time.sleep(0.2)
        steps.append("ended")
        return 0

    with Watchdog().watching(check, 0):
        eventually(lambda: steps)
    seen = list(steps)
    time.sleep(0.3)
    assert steps == seen
    assert seen[-1] == "ended"


def test_a_stuck_check_keeps_its_thread_and_the_other_timers_get_another():
    dog, release, threads, turns = Watchdog(), threading.Event(), [], []

    def stuck(_):
        threads.append(threading.current_thread())
        release.wait()
        return 0

    with dog.watching(stuck, 0):
        eventually(lambda: threads)
        with dog.watching(turns.append, 0):
            eventually(lambda: dog.relieve() or turns)
        assert len(threads) == 1
        release.set()
        eventually(lambda: len(threads) > 1 and not threads[0].is_alive())


def test_a_jump_of_the_clock_is_not_charged(monkeypatch):
    seen, monotonic = [], time.monotonic
    with Watchdog().watching(lambda elapsed: seen.append(elapsed) or 0.01, 0):
        monkeypatch.setattr(watchdog.time, "monotonic", lambda: monotonic() + 3600)
        count = len(seen)
        eventually(lambda: len(seen) > count + 2)
    assert seen[-1] < 60


@linux_only
def test_it_sleeps_without_timers():
    threads = []
    with Watchdog().watching(lambda _: threads.append(threading.get_native_id()), 0):
        eventually(lambda: threads)
    time.sleep(0.2)
    thread = psutil.Process(threads[0])
    before = thread.num_ctx_switches()
    time.sleep(2 * watchdog.BEAT)
    assert thread.num_ctx_switches() == before


@posix_only
def test_a_child_forked_during_a_check_gets_a_watchdog_of_its_own():
    code = """import os, threading
from stallguard.watchdog import watching
begun, release, fired = threading.Event(), threading.Event(), threading.Event()
with watching(lambda _: begun.set() or release.wait() and None, 0):
    begun.wait()
    if not (pid := os.fork()):
        with watching(lambda _: fired.set(), 0):
            os._exit(7 if fired.wait(30) else 1)
    release.set()
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"7" + os.linesep.encode()
