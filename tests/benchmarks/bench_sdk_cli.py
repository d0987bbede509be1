"""The command line: a history of 100,000 runs, and `lingxi batch` beside its workers' ideal."""

import random
import sqlite3
import subprocess
import sys
import timeit
from contextlib import closing
from pathlib import Path

from lingxi_sdk import History, Result

from .bench_sdk_batch import RUN_SECONDS, answer_slowly
from .row import Row
from .sdk_rig import medians, remote

WORDS = ["销量", "增长", "北京", "上海", "the", "quick", "brown", "fox", "report", "total"]
INSTANT_SECONDS = 0.3
"""Added to the command's own start."""


def lingxi(*arguments):
    command = [sys.executable, "-m", "lingxi_sdk", *map(str, arguments)]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    return lambda: subprocess.run(command, check=True, **quiet)


def fill_history(count):
    """With about 1.4 kB of text a run."""
    History().record("first", Result("1"))
    choose = random.Random(0).choices
    runs = (
        (" ".join(choose(WORDS, k=20)), " ".join(choose(WORDS, k=200)), n) for n in range(count)
    )
    with closing(sqlite3.connect(History().path)) as db, db:
        db.executemany(
            "INSERT INTO runs (time, prompt, text, credits, session_id, files) "
            "VALUES ('2027-01-02T15:04:05+08:00', ?, ?, 1, ?, '[]')",
            runs,
        )


def rows():
    with remote(answer_slowly):
        commands = [
            ["logs"],
            ["logs", "北京"],
            ["logs", "absent"],
            ["ask", "hi"],
            ["ask", "-c", "hi"],
        ]
        when_empty = medians(*(lingxi(*command) for command in commands))
        fill_history(100_000)
        when_full = medians(*(lingxi(*command) for command in commands))
        for command, full, empty in zip(commands, when_full, when_empty, strict=True):
            work = f"`lingxi {' '.join(command)}` with 100,000 runs, beside none"
            times = (
                f"{full * 1000:.0f} ms",
                f"{empty * 1000:.0f} ms",
                f"{(full - empty) * 1000:+.0f} ms",
            )
            yield Row(
                work, *times, f"+{INSTANT_SECONDS * 1000:.0f} ms", full - empty < INSTANT_SECONDS
            )

        count, workers = 2000, 8
        Path("prompts.txt").write_text("".join(f"Prompt {n}\n" for n in range(count)))
        seconds = timeit.timeit(lingxi("batch", "prompts.txt", "-w", workers), number=1)
        ideal = count * RUN_SECONDS / workers
        work, extra = f"`lingxi batch`: {count:,} prompts on {workers} workers", seconds / ideal - 1
        yield Row(work, f"{seconds:.1f} s", f"{ideal:.1f} s", f"{extra:+.0%}", "+10%", extra <= 0.1)
