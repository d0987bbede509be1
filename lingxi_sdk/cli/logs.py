"""`lingxi logs`, and when the command line keeps its history."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from .. import History, LingxiError, PastRun, say
from .output import harmless, note, one_line, to_json

LISTED_RUNS = 20
ON = ("New runs are recorded.", "新的运行会记入历史。")
OFF = ("The history is off: new runs are not recorded.", "历史记录已关闭，新的运行不会记入。")


def history_is_on() -> bool:
    variable = os.environ.get("LINGXI_HISTORY", "").strip().lower()
    return variable not in ("0", "off", "no", "false") and not _off_marker().exists()


def require_history(option: str) -> None:
    """With the history off, its last run is not the user's last run."""
    if not history_is_on():
        raise LingxiError(
            say(
                f"{option} needs the history, which is turned off. See `lingxi logs --help`.",
                f"{option} 需要历史记录，但它已关闭。参见 `lingxi logs --help`。",
            )
        )


@contextmanager
def writing_history() -> Iterator[History]:
    """A full disk must not cost the user an answer, so a failure is only a note."""
    try:
        yield History()
    except OSError as error:
        note(say("A run was not recorded. ", "运行未能记入历史。") + str(error))


def _off_marker() -> Path:
    return History().path.with_suffix(".off")


@click.command()
@click.argument("words", metavar="[WORDS]", nargs=-1)
@click.option("-q", "--search", "searches", metavar="WORDS", multiple=True, help="Same as WORDS.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(0),
    metavar="N",
    help=f"The last N runs; 0 for all.  [default: {LISTED_RUNS}; with --json, all]",
)
@click.option("--full", is_flag=True, help="Print whole prompts and answers.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of runs.")
@click.option("--clear", is_flag=True, help="Delete the history.")
@click.option("--on/--off", "turn_on", default=None, help="Start or stop keeping a history.")
def logs(
    words: tuple[str, ...],
    searches: tuple[str, ...],
    count: int | None,
    full: bool,
    as_json: bool,
    clear: bool,
    turn_on: bool | None,
) -> None:
    """List past runs, or those that contain WORDS, and total their credits.

    LINGXI_HISTORY=off also turns the history off.
    """
    history, search = History(), " ".join(words + searches)
    if clear or turn_on is not None:
        if search or count is not None:  # Or `logs --clear secret` would delete more than it says.
            raise click.UsageError(
                say("This applies to the whole history.", "该操作作用于全部历史记录。")
            )
        _manage(history, clear, turn_on)
    elif as_json:
        _print_list(to_json(run._asdict()) for run in history.runs(search, count or None))
    else:
        _list(history, search, LISTED_RUNS if count is None else count or None, full)


def _print_list(items: Iterable[str]) -> None:
    """A JSON list with an item on each line, so that a long one is never held as one text."""
    sys.stdout.write("[")
    sys.stdout.writelines(f"{',' if number else ''}\n{item}" for number, item in enumerate(items))
    sys.stdout.write("\n]\n")


def _manage(history: History, clear: bool, turn_on: bool | None) -> None:
    if clear:
        history.clear()
        click.echo(say("The history is deleted.", "历史记录已删除。"))
    if turn_on:
        _off_marker().unlink(missing_ok=True)
    elif turn_on is not None:
        history.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _off_marker().touch(mode=0o600)
    click.echo(say(*ON) if history_is_on() else say(*OFF))


def _list(history: History, search: str, limit: int | None, full: bool) -> None:
    runs = history.runs(search, limit)
    for run in runs:
        click.echo(harmless(_full(run) if full else _brief(run)))
    if len(runs) == limit:
        count, credits = history.totals(search)
    else:  # These are all of them, so a second search is not needed.
        count, credits = len(runs), sum(run.credits or 0 for run in runs)
    spent = f"{round(credits, 4):,}".removesuffix(".0")
    click.echo(
        say(f"Runs: {count:,}. Credits: {spent}.", f"共 {count:,} 次运行，消耗 {spent} 智点。")
    )
    if not history_is_on():
        note(say(*OFF))


def _heading(run: PastRun) -> str:
    minute = run.time[: len("2027-01-02T15:04")].replace("T", " ")
    cost = "" if run.credits is None else say(f"credits: {run.credits:g}", f"{run.credits:g} 智点")
    failed = say("FAILED", "失败") if run.error else ""
    return "  ".join(filter(None, [minute, run.session_id, cost, failed]))


def _brief(run: PastRun) -> str:
    return f"{_heading(run)}\n  > {one_line(run.prompt)}\n  {one_line(run.error or run.text)}"


def _full(run: PastRun) -> str:
    blocks = [_heading(run), f"> {run.prompt}", run.text, run.error, "\n".join(run.files)]
    return "\n\n".join(filter(None, blocks)) + "\n"
