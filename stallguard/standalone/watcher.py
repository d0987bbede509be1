"""Watch a Python program that uses a download library, from a process beside it.

Under shims, no guard is the parent of `python train.py`. So sitecustomize starts this when the
program imports such a library. It gives notices, and never ends anything.
"""

import contextlib
import json
import os
import sys
import time
from collections import deque
from typing import NoReturn

import psutil

from stallguard import config, locales, policy, shims, watchdog
from stallguard.command.monitor import Monitor
from stallguard.command.report import record_notice, stall_of
from stallguard.history import Call
from stallguard.process.tree import Entry, ForeignTree
from stallguard.sampling.sampler import Sampler
from stallguard.sampling.snapshot import Watched
from stallguard.standalone.messages import say

TOOL = "bash"
# We hold the program's stderr, whose reader waits for us too. So we must notice its end soon.
POLL = 0.05


def main(pid: int) -> NoReturn:
    with contextlib.suppress(psutil.Error, config.ConfigError):  # It has ended; bad settings.
        _watch(Entry(pid))
    sys.exit()


def _watch(program: Entry) -> None:
    options = json.loads(os.environ.get(shims.OPTIONS) or "{}")
    settings = policy.LiveConfig(None, TOOL, options.get("download_seconds"))
    argv = program.process.cmdline()
    lang = locales.language(options.get("lang"))
    call = Call(deque(), TOOL, policy.rule(TOOL, settings.config), argv, os.environ, lang)
    sampler = Sampler(ForeignTree(program), marker=None, has_terminal=False)
    monitor = Monitor(sampler, Watched(argv, program.pid, tuple(argv)), settings)
    with watchdog.watching(monitor.check, 0):
        while program.is_alive():
            time.sleep(POLL)
            while monitor.verdicts:
                verdict = monitor.verdicts.popleft()
                stall = stall_of(verdict, monitor.detector.limits, None, os.environ)
                # A download tool that the program starts has a guard of its own.
                if not stall.aborted and (notice := record_notice(call, stall, settings.config)):
                    say(notice.text, is_final=False, is_stall=True, pid=program.pid)
