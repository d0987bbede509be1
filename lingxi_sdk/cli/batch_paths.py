"""The files of `lingxi batch`: checking their names, and keeping them out of attached folders."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import click

from .. import say

TABLE_SUFFIXES = (".xlsx", ".xls", ".et", ".csv", ".tsv", ".jsonl", ".json")
REDIRECT_SUFFIXES = (".jsonl", ".json", ".txt", ".log")
OUR_JSON_LINE = re.compile(rb'\{"line": \d+, "prompt": "')
BYTE_ORDER_MARKS = b"\xff\xfe\xef\xbb\xbf"
SNIFFED_BYTES = 100


def default_journal(file: str) -> str:
    if not os.path.isfile(file):
        raise click.UsageError(
            say(
                "Prompts from a pipe need --journal PATH.", "从管道读取提示词时，请指定 --journal。"
            )
        )
    return f"{file}.journal"


def check_paths(file: str, to: str | None, journal: str, output_dir: str | None) -> None:
    if output_dir and output_dir.lower().endswith(TABLE_SUFFIXES) and not os.path.isdir(output_dir):
        raise click.UsageError(
            say(
                f"-o is the folder for the agent's files. To write the answers to a table, use "
                f"--to {output_dir} (xlsx or csv).",
                f"-o 指定的是存放生成文件的文件夹。"
                f"要把回答写入表格，请用 --to {output_dir}（xlsx 或 csv）。",
            )
        )
    if is_same_file(file, to) or is_same_file(journal, to):
        raise click.UsageError(
            say(
                "--to needs a name of its own: the input and the journal are never overwritten.",
                "--to 需要另一个文件名：输入文件和日志不会被覆盖。",
            )
        )


def is_same_file(one: str | Path, other: str | None) -> bool:
    if other is None:
        return False
    one, other = (os.path.realpath(os.path.expanduser(path)) for path in (one, other))
    with suppress(OSError):
        return os.path.samefile(one, other)
    return one == other


def is_own_file(path: Path, file: str, to: str | None) -> bool:
    """Whether a file in an attached folder holds a batch's prompts, answers or messages."""
    if is_same_file(path, file) or is_same_file(path, to):
        return True
    return _is_a_standard_stream(path) or _holds_our_output(path)


def _is_a_standard_stream(path: Path) -> bool:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # It may be closed, or have no file.
            if os.path.samestat(os.fstat(stream.fileno()), path.stat()):
                return True
    return False


def _holds_our_output(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in REDIRECT_SUFFIXES:
        return False
    try:
        with path.open("rb") as opened:
            start = opened.read(SNIFFED_BYTES)
    except OSError:
        return False
    as_ascii = start.replace(b"\0", b"").lstrip(BYTE_ORDER_MARKS)  # PowerShell's > writes UTF-16.
    # An empty file counts, because `| tee answers.jsonl` has just emptied it.
    return not start or bool(OUR_JSON_LINE.match(as_ascii))
