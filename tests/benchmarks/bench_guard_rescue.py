"""The share of bad-network situations that end with the job done, and the seconds that each loses.

An agent gives a command 60 s, as DSH does. With the guard at its default settings, the agent then
pastes suggestion 1. With `retryMirrors` it does nothing. Seconds lost are those beyond the same
command on a healthy network. It needs root: see tests/guard/mainland.

    python -m tests.benchmarks.bench_guard_rescue --help
"""

import argparse
import importlib
import statistics
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.row import Row
from tests.guard.mainland import namespace
from tests.guard.mainland.trial import MODES, PATIENCE, Result, attempt

GUARDED = ("guarded", "retry")
MEASURED = ("healthy", "retry", "guarded", "bare", "timeout")
# Runs mostly wait, so they overlap. They start at intervals, so that they seldom share a core.
START_EVERY = {"healthy": 1.5, "retry": 2, "guarded": 2, "bare": 1, "timeout": 1, "by-hand": 1}
HINT_WITHIN = 45
HINT_TOKENS = 325
# The low end of what hints have in the cl100k_base encoding, so the estimate errs upwards.
CHARACTERS_PER_TOKEN = 3.6
TIMER = 30
# The faults of a source that is dead, and gives no sign of it.
SILENT = ("drop", "poisoned", "hello-hang", "hang")


def measure(situations, modes, patience=PATIENCE, on_result=lambda *_: None):
    """For each mode, each situation's result by its name."""

    def run(situation, mode):
        try:
            result = attempt(situation, mode, patience)
        except Exception:  # One broken preparation must not cost the results of all the others.
            result = Result("the rig failed", traceback.format_exc())
        on_result(situation, mode, result)
        return result

    futures = {mode: {} for mode in modes}
    with ThreadPoolExecutor(len(situations) * len(modes)) as pool:
        for mode in modes:
            for situation in situations:
                futures[mode][situation.name] = pool.submit(run, situation, mode)
                time.sleep(START_EVERY[mode])
    return {mode: {name: each.result() for name, each in futures[mode].items()} for mode in modes}


def share_rows(results):
    total = len(results["healthy"])
    done = {mode: sum(each.is_finished for each in results[mode].values()) for mode in results}
    peer = f"bare {done['bare']}, `timeout {TIMER}` {done['timeout']}"
    for mode, work, target in (
        ("guarded", "suggestion 1", 0.85),
        ("retry", "`retryMirrors`", 0.75),
    ):
        share = done[mode] / total
        ours = f"{done[mode]} of {total}"
        yield Row(
            f"Finished by {work}", ours, peer, f"{share:.0%}", f"{target:.0%}", share >= target
        )


def hint_rows(guarded):
    causes = [each.cause for each in guarded.values()]
    counts = ", ".join(f"{causes.count(cause)} {cause}" for cause in sorted(set(causes)))
    wrong = causes.count("wrong")
    yield Row("Hints that name a wrong cause", counts, "", str(wrong), "0", not wrong)
    if times := [each.hint_seconds for each in guarded.values() if each.hint_seconds]:
        ours, target = _spread(times), f"at most {HINT_WITHIN} s"
        yield Row("Time to the hint", ours, "", "", target, max(times) <= HINT_WITHIN)
    if sizes := [tokens(each.hint) for each in guarded.values() if each.hint]:
        ours = f"median {statistics.median(sizes):.0f}, most {max(sizes)}"
        target = f"about {HINT_TOKENS}"
        yield Row("Tokens in a hint, estimated", ours, "", "", target, max(sizes) <= HINT_TOKENS)
    leaks = sum(bool(each.mirrors_contacted) for each in guarded.values())
    yield Row("Mirrors contacted without `retryMirrors`", str(leaks), "", "", "0", not leaks)


def loss_rows(situations, results):
    dead, dying = [], []
    for situation in situations:
        retry, healthy = (results[mode][situation.name] for mode in ("retry", "healthy"))
        fault = situation.faults[0]
        if retry.is_finished and (fault.times or fault.spares or fault.mode == "cut"):
            dying.append(retry.seconds - healthy.seconds)
        elif retry.is_finished and fault.mode in SILENT and not fault.only:
            dead.append(retry.seconds - healthy.seconds)
    if dead:
        is_met = statistics.median(dead) <= 3 and max(dead) <= 6
        ratio, target = f"{TIMER / statistics.median(dead):.1f}x", "median 3 s, worst 6 s"
        yield Row("Lost to a dead source", _spread(dead), f"{TIMER} s", ratio, target, is_met)
    if dying:
        work = "Lost to a dead connection of a live host"
        yield Row(work, _spread(dying), f"{TIMER} s", "", "worst 10 s", max(dying) <= 10)


def summary(situations, results):
    broken = [name for name, each in results["healthy"].items() if each.problem]
    yield Row("Fail on a healthy network", ", ".join(broken) or "0", "", "", "0", not broken)
    yield from share_rows(results)
    yield from hint_rows(results["guarded"])
    left = sum(bool(each.mirrors_left) for mode in GUARDED for each in results[mode].values())
    yield Row("Runs that leave a mirror in the project", str(left), "", "", "0", not left)
    yield from loss_rows(situations, results)


def details(name, results):
    """One situation's cells, by their headings."""
    healthy, retry, guarded, bare, _ = (results[mode][name] for mode in MEASURED)

    def ending(result):
        return result.problem or f"finished, {result.seconds - healthy.seconds:.1f} s lost"

    return {
        "Situation": name,
        "Bare": ending(bare),
        "Suggestion 1": ending(guarded),
        "`retryMirrors`": ending(retry),
        "Cause": guarded.cause,
        "Tokens": str(tokens(guarded.hint) or ""),
        "Hint at": f"{guarded.hint_seconds:.1f} s" if guarded.hint else "",
        "Mirror left": ", ".join(guarded.mirrors_left | retry.mirrors_left) or "no",
        "Bytes of a retry": f"{retry.bytes_fetched / max(healthy.bytes_fetched, 1):.1f}x",
    }


def report(situations, results):
    each = [details(situation.name, results) for situation in situations]
    totals = [[*cells, "yes" if met else "**no**"] for *cells, met in summary(situations, results)]
    headings = [field.title() for field in Row._fields]
    return f"{_table(each[0], [row.values() for row in each])}\n{_table(headings, totals)}"


def hints_to_audit(situations, results):
    """Each hint under the true fault. `cause` judges only the host, so a reader checks the rest."""
    for situation in situations:
        faults = ", ".join(f"{fault.host} {fault.mode}" for fault in situation.faults)
        yield f"## {situation.name}\n$ {situation.line}\nThe true fault: {faults}\n"
        for mode in GUARDED:
            if mode in results and (result := results[mode][situation.name]).hint:
                yield f"[{mode}, cause {result.cause}]\n{result.hint}\n"


def tokens(hint):
    return round(len(hint) / CHARACTERS_PER_TOKEN)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _spread(seconds):
    return f"median {statistics.median(seconds):.1f} s, worst {max(seconds):.1f} s"


def chosen(module="rescue_situations", words=()):
    """A word is a situation's name, or else a part of several."""
    every = importlib.import_module(f"tests.benchmarks.{module}").SITUATIONS
    names = {each.name for each in every}
    wanted = {name for name in names for word in words if word not in names and word in name}
    return [s for s in every if s.is_possible and (not words or s.name in wanted | set(words))]


def rows():
    if not namespace.is_possible():
        print("This needs Linux, root, nftables and iproute2.")
        return
    situations = chosen()
    yield from summary(situations, measure(situations, MEASURED))


def main():
    parser = argparse.ArgumentParser(description="Run situations, and print each result.")
    parser.add_argument("words", nargs="*", metavar="NAME", help="a name, or a part of several")
    parser.add_argument("--set", default="rescue_situations", help="the module of the situations")
    parser.add_argument("-m", "--mode", action="append", choices=MODES, help="only this mode")
    parser.add_argument("--entry", choices=("run", "shell"), help="guard every line with this")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds for a command")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep hints and output there")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each transcript")
    options = parser.parse_args()

    def show(situation, mode, result):
        facts = [
            result.problem or "finished",
            f"{result.seconds:.1f} s",
            f"{result.bytes_fetched} B",
        ]
        if result.hint_seconds:
            facts.append(f"hint at {result.hint_seconds:.1f} s, cause {result.cause}")
        if mode == "guarded" and result.mirrors_contacted:
            facts.append(f"contacted {', '.join(result.mirrors_contacted)}")
        heading = f"{situation.name} [{mode}]: {'; '.join(facts)}\n"
        print(heading + (result.transcript if options.verbose else ""), end="", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{situation.name}.{mode}.txt").write_text(heading + result.transcript)

    situations = chosen(options.set, options.words)
    situations = [each._replace(entry=options.entry or each.entry) for each in situations]
    results = measure(situations, options.mode or MEASURED, options.patience, show)
    if options.save:
        (options.save / "hints.txt").write_text("\n".join(hints_to_audit(situations, results)))
    if not options.mode:
        print(f"\n{report(situations, results)}")


if __name__ == "__main__":
    main()
