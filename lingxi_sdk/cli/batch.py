"""`lingxi batch`."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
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
from .logs import writing_history
from .options import run_options, sdk_options
from .output import FAILED, FILES_MISSING, error_fields, harmless, note, to_json

RESULT_FIELDS = ("text", "parsed", "credits", "session_id", "files", "missing_files", "other_files")
TABLE_SUFFIXES = (".xlsx", ".xls", ".et", ".csv", ".tsv", ".jsonl", ".json")
OUR_JSON_LINE = re.compile(rb'\{"line": \d+, "prompt": "')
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
@click.option("--sheet", metavar="NAME", help="[default: the sheet that has the columns]")
@click.option(
    "--rows-per-prompt",
    type=int,
    default=1,
    metavar="N",
    help="Send N rows in each prompt, to pay less. Check on a few rows first that the answers "
    "stay as good.  [default: 1]",
)
@click.option("--dry-run", is_flag=True, help="Count the prompts, show the first, send nothing.")
@click.option("--journal", metavar="PATH", help="What has been sent.  [default: FILE.journal]")
@click.option(
    "-w", "--workers", type=int, default=4, metavar="N", help="Runs at once.  [default: 4]"
)
@click.option("--max-credits", type=float, metavar="N", help="Stop sending at this cost.")
@click.option("--resend-failed", is_flag=True, help="Pay again for runs that failed or were cut.")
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

    Prints one JSON line for each, or with --to adds the answers to a copy of the table. Blank rows
    are skipped. Run the same command again to continue: no prompt is paid for twice.
    """
    journal = journal or _default_journal(file)
    _check_paths(file, to, journal, given["output_dir"])
    notes: list[str] = []
    with click.open_file(file, "rb") as opened:
        table = read_table(opened, file, template, notes.append, given["encoding"], sheet)
    options = sdk_options(**given)
    # On a rerun, `-f *.csv` would match the file that the first run wrote.
    attached = [path for path in options.pop("attachments", ()) if not _is_same_file(path, to)]
    with Batch(
        table.prompts,
        journal,
        share_answers=to is not None,
        dry_run=dry_run,
        is_own_file=lambda path: _is_own_file(path, file, to),
        attachments=attached,
        **options,
    ) as planned:
        output = None if to is None else TableFile(to, table, planned)
        plan = f"{planned.plan} " + say("Journal: ", "批处理日志：") + journal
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
            try:
                _follow(outcomes, None if output else table)
            finally:
                outcomes.close()  # First, since it stops the spending.
        except KeyboardInterrupt:
            again = say("Run the same command again to continue.", "再次运行同一命令即可继续。")
            note(f"{planned.summary.cost} {again}")
            raise
        else:
            note(str(planned.summary))
        finally:
            keeper.save()
    summary = planned.summary
    if summary.failed or summary.not_sent:
        return FAILED
    return FILES_MISSING if summary.lacking_files else 0


def _default_journal(file: str) -> str:
    if not os.path.isfile(file):
        raise click.UsageError(
            say(
                "Prompts from a pipe need --journal PATH.", "从管道读取提示词时，请指定 --journal。"
            )
        )
    return f"{file}.journal"


def _check_paths(file: str, to: str | None, journal: str, output_dir: str | None) -> None:
    if output_dir and output_dir.lower().endswith(TABLE_SUFFIXES) and not os.path.isdir(output_dir):
        raise click.UsageError(
            say(
                f"-o is the folder for the agent's files. To write the answers to a table, use "
                f"--to {output_dir} (xlsx or csv).",
                f"-o 指定的是存放生成文件的文件夹。"
                f"要把回答写入表格，请用 --to {output_dir}（xlsx 或 csv）。",
            )
        )
    if _is_same_file(file, to) or _is_same_file(journal, to):
        raise click.UsageError(
            say(
                "--to needs a name of its own: the input and the journal are never overwritten.",
                "--to 需要另一个文件名：输入文件和日志不会被覆盖。",
            )
        )


def _is_same_file(one: str | Path, other: str | None) -> bool:
    if other is None:
        return False
    one, other = (os.path.realpath(os.path.expanduser(path)) for path in (one, other))
    with suppress(OSError):
        return os.path.samefile(one, other)
    return one == other


def _is_own_file(path: Path, file: str, to: str | None) -> bool:
    """Whether a file in an attached folder holds a batch's prompts, answers or messages."""
    if _is_same_file(path, file) or _is_same_file(path, to):
        return True
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # It may be closed, or have no file.
            if os.path.samestat(os.fstat(stream.fileno()), path.stat()):
                return True
    if not path.is_file() or path.suffix.lower() not in (".jsonl", ".json", ".txt", ".log"):
        return False
    with suppress(OSError), path.open("rb") as opened:
        start = opened.read(SHOWN_CHARACTERS)
        # `| tee answers.jsonl` has just emptied it. PowerShell's `>` writes UTF-16.
        return not start or bool(
            OUR_JSON_LINE.match(start.replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf"))
        )
    return False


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


def _follow(outcomes: Iterable[Outcome], to_print: Table | None) -> None:
    rows = to_print.prompt_rows() if to_print else None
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
