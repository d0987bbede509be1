"""`lingxi logs`, and when the command line keeps its history."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta

import click

from .. import History, LingxiError, PastRun, say
from .output import harmless, note, one_line, to_json

LISTED_RUNS = 20
MOMENTS = "2027-01-02, '2027-01-02 15:04', today, yesterday, 30m, 12h, 7d, 2w"
DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
ON = ("New runs are recorded.", "新的运行会记入历史。")
OFF = ("The history is off: new runs are not recorded.", "历史记录已关闭，新的运行不会记入。")


def require_history(option: str) -> None:
    """With the history off, its last run is not the user's last run."""
    if not History().is_on():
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


def _moment(given: str) -> datetime:
    """A date, a time, or how long ago."""
    text, now = given.strip().lower(), datetime.now().astimezone()
    try:
        if text in DAYS_AGO:
            return datetime.combine(now.date() - timedelta(DAYS_AGO[text]), time.min).astimezone()
        if ago := re.fullmatch(r"(\d+) ?([mhdw])", text):
            return now - timedelta(**{UNITS[ago[2]]: int(ago[1])})
        padded = re.sub(r"(?<![\d.])\d(?!\d)", r"0\g<0>", text.replace("/", "-"))
        return datetime.fromisoformat(padded.upper().replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError, OSError):
        wrong = say(f"{given!r} is not like any of: ", f"{given!r} 不是以下格式：")
        raise click.BadParameter(wrong + MOMENTS) from None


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
@click.option(
    "--since", type=_moment, metavar="WHEN", help=f"Runs from this time on, such as {MOMENTS}."
)
@click.option("--full", is_flag=True, help="Print whole prompts and answers.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of runs.")
@click.option("--clear", is_flag=True, help="Delete the history, even a damaged one.")
@click.option("--on/--off", "turn_on", default=None, help="Start or stop keeping a history.")
def logs(
    words: tuple[str, ...],
    searches: tuple[str, ...],
    count: int | None,
    since: datetime | None,
    full: bool,
    as_json: bool,
    clear: bool,
    turn_on: bool | None,
) -> None:
    """List past runs, and total their credits.

    With WORDS, only the runs that have each word in the prompt, the answer or the name of a file.
    Each run is listed with its id, which `ask --cid` takes. LINGXI_HISTORY=off turns the history
    off for one shell.
    """
    history, search = History(), " ".join(words + searches)
    if clear or turn_on is not None:
        # Or `logs --clear secret` would delete more than it says.
        if search or since or count is not None:
            raise click.UsageError(
                say("This applies to the whole history.", "该操作作用于全部历史记录。")
            )
        _manage(history, clear, turn_on)
    elif as_json:
        runs = history.runs(search, count or None, since=since)
        _print_list(to_json(run._asdict()) for run in runs)
    else:
        _list(history, search, since, LISTED_RUNS if count is None else count or None, full)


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
        history.turn_on()
    elif turn_on is not None:
        history.turn_off()
    click.echo(say(*ON) if history.is_on() else say(*OFF))


def _list(
    history: History, search: str, since: datetime | None, limit: int | None, full: bool
) -> None:
    runs = history.runs(search, limit, since=since)
    for run in runs:
        click.echo(harmless(_full(run) if full else _brief(run)))
    if len(runs) == limit:
        count, credits = history.totals(search, since=since)
    else:  # These are all of them, so a second search is not needed.
        count, credits = len(runs), sum(run.credits or 0 for run in runs)
    spent = f"{round(credits, 4):,}".removesuffix(".0")
    click.echo(
        say(f"Runs: {count:,}. Credits: {spent}.", f"共 {count:,} 次运行，消耗 {spent} 智点。")
    )
    if not history.is_on():
        note(say(*OFF))


def _heading(run: PastRun) -> str:
    minute = run.time[: len("2027-01-02T15:04")].replace("T", " ")
    cost = "" if run.credits is None else say(f"credits: {run.credits:g}", f"{run.credits:g} 智点")
    failed = say("FAILED", "失败") if run.error else ""
    return "  ".join(
        filter(None, [f"id {run.id}", minute, run.session_id, cost, failed, run.folder])
    )


def _brief(run: PastRun) -> str:
    lines = [f"> {one_line(run.prompt)}", one_line(run.error or run.text)]
    if names := [*run.attachments, *map(os.path.basename, run.files)]:
        lines.append(say("files: ", "文件：") + one_line(", ".join(names)))
    return "\n  ".join([_heading(run), *lines])


def _full(run: PastRun) -> str:
    attachments, files = "\n".join(run.attachments), "\n".join(run.files)
    blocks = [_heading(run), f"> {run.prompt}", attachments, run.text, run.error, files]
    return "\n\n".join(filter(None, blocks)) + "\n"
