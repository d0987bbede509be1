"""The classifier on typical lines and on long scripts."""

import json
import statistics
import timeit
from pathlib import Path

from stallguard import classify
from tests.benchmarks.row import Row

DATA = Path(__file__).parents[1] / "guard" / "data"


def seconds(line, shell, repeat):
    return min(timeit.repeat(lambda: classify(line, shell), number=1, repeat=repeat))


def script(lines, size):
    text = "\n".join(lines) + "\n"
    return text * round(size / len(text))


def rows():
    labelled = [
        json.loads(line)
        for path in sorted(DATA.glob("commands*.jsonl"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]
    for shell in ("posix", "powershell"):
        lines = [row["command"] for row in labelled if row["shell"] == shell]
        times = [seconds(line, shell, 5) * 1000 for line in lines]
        median, slowest = statistics.median(times), max(times)
        result = f"slowest {slowest:.2f} ms"
        work = f"Classify a line ({shell}, median of {len(lines)})"
        yield Row(work, f"{median:.2f} ms", "none", result, "under 1 ms", median < 1)

        small, large = script(lines, 100_000), script(lines, 1_000_000)
        short, long = seconds(small, shell, 3), seconds(large, shell, 2)
        growth = (long / len(large)) / (short / len(small))
        peer, result = f"{short:.2f} s for 100 kB", f"{growth:.2f}x the time per byte"
        work = f"Classify a 1 MB script ({shell})"
        yield Row(work, f"{long:.2f} s", peer, result, "linear", growth < 1.5)
