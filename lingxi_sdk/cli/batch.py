"""`lingxi batch`."""

import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from .. import (
    Batch,
    History,
    Lingxi,
    LingxiError,
    PromptRow,
    Result,
    Table,
    TableFile,
    read_table,
    say,
)
from .batch_paths import check_paths, default_journal, is_own_file, is_same_file
from .logs import writing_history
from .options import run_options, sdk_options
from .output import FAILED, FILES_MISSING, error_fields, harmless, note, to_json

RESULT_FIELDS = ("text", "parsed", "credits", "session_id", "files", "missing_files", "other_files")
SHOWN_CHARACTERS = 5000
RECORD_EVERY_SECONDS = 2

Outcome = Result | LingxiError


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("-t", "--template", help='Build each prompt from columns: "Translate: {title}".')
@click.option(
    "--to",
    metavar="OUT",
    help="Write the rows with the answers as new columns, to an xlsx or csv file. "
    "Equal prompts then share one answer.",
)
@click.option(
    "--sheet", metavar="NAME", help="The sheet to read.  [default: the one that has the columns]"
)
@click.option(
    "--rows-per-prompt",
    type=int,
    default=1,
    metavar="N",
    help="Send N rows in each prompt, to pay less. Check on a few rows first that the answers "
    "stay as good.  [default: 1]",
)
@click.option("--dry-run", is_flag=True, help="Count the prompts, show the first, send nothing.")
@click.option(
    "--journal",
    metavar="PATH",
    help="The record of what has been sent and answered. Delete it to pay for new answers.  "
    "[default: FILE.journal]",
)
@click.option(
    "-w", "--workers", type=int, default=4, metavar="N", help="Runs at once.  [default: 4]"
)
@click.option("--max-credits", type=float, metavar="N", help="Stop sending at this cost.")
@click.option("--resend-failed", is_flag=True, help="Pay again for runs that failed or were cut.")
@click.option(
    "--ignore-unmatched",
    is_flag=True,
    help="Go on although a journal from release 0.2.0 has prompts that match none of these.",
)
@run_options
def batch(
    file: str,
    template: str | None,
    to: str | None,
    sheet: str | None,
    dry_run: bool,
    journal: str | None,
    workers: int,
    max_credits: float | None,
    no_history: bool,
    **given: Any,
) -> int:
    """Send a prompt for each row of an xlsx, CSV, JSONL or text file.

    Blank rows are skipped. Run the same command again to continue: no prompt is paid for twice.
    Without -t, the prompts are the column "prompt" (or 提示词), or a text file's lines. FILE may
    be - for stdin. The status is 1 if a row failed or was not sent.

    \b
    lingxi batch reviews.xlsx -t "Rate: {review}" --schema "score int" --to out.xlsx

    Without --to, each row prints one JSON line with line, prompt and input (its other columns).
    An answer adds text, parsed, credits, session_id, files, missing_files and other_files. A
    failure adds error, and partial with those fields, or null if it was never sent.
    """
    journal = journal or default_journal(file)
    check_paths(file, to, journal, given["output_dir"])
    notes: list[str] = []
    with click.open_file(file, "rb") as opened:
        table = read_table(opened, file, template, notes.append, given["encoding"], sheet)
    options = sdk_options(**given)
    # On a rerun, `-f *.csv` would match the file that the first run wrote.
    attached = [path for path in options.pop("attachments", ()) if not is_same_file(path, to)]
    with Batch(
        table.prompts,
        journal,
        share_answers=to is not None,
        dry_run=dry_run,
        is_own_file=lambda path: is_own_file(path, file, to),
        attachments=attached,
        **options,
    ) as planned:
        output = None if to is None else TableFile(to, table, planned)
        plan = str(planned.plan) + say(" Journal: ", "批处理日志：") + journal
        if dry_run:
            _show_dry_run(plan, planned.plan.first_prompt, notes + planned.notes)
            return 0
        names = [Path(path).name for path in (file, to, *attached) if path]
        keeper = _Keeper(output, names, records_history=not no_history and History().is_on())
        outcomes = Lingxi().send_batch(
            planned, workers, max_credits, on_run=keeper.add_run, on_tick=keeper.save_if_due
        )
        note("\n".join([plan, *notes, *planned.notes]))
        try:
            _follow(outcomes, to_print=None if output else table)
            note(str(planned.summary))
        except KeyboardInterrupt:
            again = say("Run the same command again to continue.", "再次运行同一命令即可继续。")
            note(f"{planned.summary.cost} {again}")
            raise
        finally:
            keeper.save()
    summary = planned.summary
    if summary.failed or summary.not_sent:
        return FAILED
    return FILES_MISSING if summary.lacking_files else 0


def _show_dry_run(plan: str, first_prompt: str, notes: list[str]) -> None:
    try:
        balance = Lingxi().credits()
        credits = say("not given", "未提供") if balance is None else f"{balance:,}"
    except LingxiError as error:
        credits = say("not known. ", "未知。") + str(error)
    lines = [plan, *notes, say("Balance: ", "智点余额：") + credits]
    if first_prompt:
        lines += [say("The first prompt:", "第一条提示词："), "", _shortened(first_prompt), ""]
    click.echo(harmless("\n".join([*lines, say("Nothing was sent.", "未发送任何提示词。")])))


def _shortened(text: str) -> str:
    """Its start and its end, since attachments come between the prompt and the schema."""
    if (hidden := len(text) - 2 * SHOWN_CHARACTERS) <= 0:
        return text
    gap = say(f"[{hidden:,} characters are not shown]", f"[省略 {hidden:,} 个字符]")
    return "\n".join([text[:SHOWN_CHARACTERS], gap, text[-SHOWN_CHARACTERS:]])


def _follow(outcomes: Generator[Outcome, None, None], to_print: Table | None) -> None:
    rows = to_print.prompt_rows() if to_print else None
    with closing(outcomes):  # This stops the spending, and waits for the runs that are paid for.
        for outcome in outcomes:
            if rows:
                click.echo(to_json(_fields(next(rows), outcome)))


def _fields(row: PromptRow, outcome: Outcome) -> dict[str, Any]:
    fields = {"line": row.line, "prompt": row.prompt, "input": row.fields}
    if isinstance(outcome, Result):
        return fields | _result_fields(outcome)
    partial = outcome.partial and _result_fields(outcome.partial)
    return fields | {"error": error_fields(outcome), "partial": partial}


def _result_fields(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in RESULT_FIELDS}


class _Keeper:
    """Writes the history and the table now and then. No run starts during a write."""

    def __init__(self, output: TableFile | None, names: list[str], records_history: bool) -> None:
        self._output = output
        self._names = names
        self._records_history = records_history
        self._runs: list[tuple[str, Outcome]] = []
        self._next_record = 0.0

    def add_run(self, prompt: str, outcome: Outcome) -> None:
        self._runs.append((prompt, outcome))

    def save_if_due(self) -> None:
        if self._runs and time.monotonic() >= self._next_record:
            self._record()
        if self._output:
            self._output.save_if_due()

    def save(self) -> None:
        self._record()
        if not self._output:
            return
        if (path := self._output.save()) != self._output.path:
            name = self._output.path.name
            note(
                say(
                    f"{name} was edited or is open, so it is kept.",
                    f"{name} 已被修改或正被打开，保持不变。",
                )
            )
        note(say("Wrote ", "已写入 ") + str(path))

    def _record(self) -> None:
        if self._records_history and self._runs:
            with writing_history() as history:
                history.record_batch(self._runs, self._names)
        self._runs, self._next_record = [], time.monotonic() + RECORD_EVERY_SECONDS
