"""`lingxi batch`."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from .. import (
    DEFAULT_OUTPUT_DIR,
    History,
    Lingxi,
    LingxiError,
    PromptRow,
    Result,
    read_attachments,
    read_prompts,
    say,
)
from .logs import writing_history
from .options import run_options, sdk_options
from .output import FAILED, error_fields, exit_status, note, to_json

RESULT_FIELDS = ("text", "parsed", "credits", "session_id", "files", "missing_files", "other_files")
REPORTED_ERRORS = 3
RECORD_EVERY_SECONDS = 2


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("-t", "--template", help='Build each prompt from columns: "Translate: {title}".')
@click.option("--journal", metavar="PATH", help="What has been sent.  [default: FILE.journal]")
@click.option("-w", "--workers", type=int, metavar="N", help="Runs at once.  [default: 4]")
@click.option("--max-credits", type=float, metavar="N", help="Stop sending at this cost.")
@click.option("--resend-failed", is_flag=True, help="Pay again for runs that failed or were cut.")
@run_options
def batch(
    file: str, template: str | None, journal: str | None, no_history: bool, **given: Any
) -> int:
    """Send each prompt in a text, JSONL, CSV or xlsx file. Prints one JSON line for each.

    Run the same command again to continue: finished prompts are not paid for twice.
    """
    if journal is None and not os.path.isfile(file):
        raise click.UsageError(
            say(
                "Prompts from a pipe need --journal PATH.", "从管道读取提示词时，请指定 --journal。"
            )
        )
    with click.open_file(file, "rb") as opened:
        rows = read_prompts(opened, file, template, note, given["encoding"])
    options, journal = sdk_options(**given), journal or f"{file}.journal"
    _check_output_dir(options)
    attachments = read_attachments(
        options.get("attachments"), given["sample_rows"], given["encoding"]
    )
    options["attachments"] = attachments
    plan = say(f"Prompts: {len(rows):,}. Journal: ", f"提示词 {len(rows):,} 条，批处理日志：")
    note("\n".join([*attachments.notes, plan + journal]))
    outcomes = Lingxi().batch([row.prompt for row in rows], journal, **options)
    recorder = _Recorder(is_on=not no_history and History().is_on())
    try:
        return _report(zip(rows, outcomes, strict=True), recorder)
    except KeyboardInterrupt:
        note(say("Run the same command again to continue.", "再次运行同一命令即可继续。"))
        raise
    finally:
        outcomes.close()  # First, since it stops the spending.
        recorder.write()


def _check_output_dir(options: dict[str, Any]) -> None:
    """The journal knows a prompt by its attachments too, so the batch must not change them."""
    if (output_dir := options.get("output_dir", DEFAULT_OUTPUT_DIR)) is None:
        return
    for attached in options.get("attachments", ()):
        if Path(output_dir).resolve().is_relative_to(Path(attached).resolve()):
            raise click.UsageError(
                say(
                    f"The agent's files would go into the attached folder {attached}, so a rerun "
                    "would pay for every prompt again. Give -o a folder outside it, or --no-files.",
                    f"生成的文件会写入已附加的文件夹 {attached}，再次运行时每条提示词都会重新扣费。"
                    "请用 -o 指定其外的文件夹，或使用 --no-files。",
                )
            )


def _report(
    outcomes: Iterable[tuple[PromptRow, Result | LingxiError]], recorder: "_Recorder"
) -> int:
    """Print each outcome and then a summary. Returns the exit status."""
    status, answered, errors = 0, 0, Counter[str]()
    for row, outcome in outcomes:
        click.echo(to_json(_fields(row, outcome)))
        recorder.add(row.prompt, outcome)
        if isinstance(outcome, LingxiError):
            errors[str(outcome)] += 1
        else:
            status, answered = exit_status(outcome) or status, answered + 1
    for message, count in errors.most_common(REPORTED_ERRORS):
        note(f"{count} × {message}")
    failed = errors.total()
    note(
        say(
            f"{answered:,} answered, {failed:,} failed.",
            f"{answered:,} 条完成，{failed:,} 条失败。",
        )
    )
    return FAILED if failed else status


def _fields(row: PromptRow, outcome: Result | LingxiError) -> dict[str, Any]:
    fields = {"line": row.line, "prompt": row.prompt, "input": row.fields}
    if isinstance(outcome, Result):
        return fields | _result_fields(outcome)
    partial = outcome.partial and _result_fields(outcome.partial)
    return fields | {"error": error_fields(outcome), "partial": partial}


def _result_fields(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in RESULT_FIELDS}


class _Recorder:
    """Writes the history in groups. A write waits for the disk, and no run starts meanwhile."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._waiting: list[tuple[str, Result | LingxiError]] = []
        self._next_write = 0.0

    def add(self, prompt: str, outcome: Result | LingxiError) -> None:
        self._waiting.append((prompt, outcome))
        if time.monotonic() >= self._next_write:
            self.write()

    def write(self) -> None:
        """Write what is waiting. After `kill -9`, the rerun records it from the journal."""
        if self._is_on and self._waiting:
            with writing_history() as history:
                history.record_batch(self._waiting)
        self._waiting, self._next_write = [], time.monotonic() + RECORD_EVERY_SECONDS
