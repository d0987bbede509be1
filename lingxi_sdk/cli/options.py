"""The options that `ask`, `chat` and `batch` share."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import click

from .. import DEFAULT_MODEL, DEFAULT_OUTPUT_DIR, REASONING_EFFORTS, read_schema, say

FILE_FLAG = re.compile(r"(?:-c?f|--file(?==|$))=?(?P<path>.*)", re.DOTALL)
FILE_NAME = re.compile(r"\S+\.[A-Za-z][A-Za-z0-9]{0,4}")

output_dir_option = click.option(
    "-o",
    "--output-dir",
    metavar="FOLDER",
    help=f"Where the agent's files go.  [default: {DEFAULT_OUTPUT_DIR}]",
)
continue_option = click.option(
    "-c", "--continue", "resume", is_flag=True, help="Continue this folder's last conversation."
)
cid_option = click.option(
    "--cid",
    type=int,
    metavar="ID",
    help="Continue the conversation of the run with this id in `lingxi logs`.",
)
RUN_OPTIONS = (
    click.option(
        "-f",
        "--file",
        "attachments",
        metavar="PATH",
        multiple=True,
        help="Attach a text file, an Office file, a PDF, a folder or a pattern such as *.py.",
    ),
    click.option(
        "--sample-rows",
        type=click.IntRange(0),
        metavar="N",
        help="Send a table's first N rows only.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of text that is not UTF-8.  [default: detected]",
    ),
    click.option("-s", "--system", help="Instructions that the model follows throughout."),
    click.option(
        "--schema",
        metavar="FIELDS|JSON|FILE",
        help='The answer\'s shape: "mood good|bad, score int: 1 to 5, summary", or a JSON Schema.',
    ),
    click.option("-m", "--model", help=f"One of `lingxi models`.  [default: {DEFAULT_MODEL}]"),
    click.option(
        "-e",
        "--reasoning-effort",
        "--effort",
        type=click.Choice(REASONING_EFFORTS, case_sensitive=False),
        help="How much the model thinks.  [default: low]",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="A time limit on each run."),
    output_dir_option,
    click.option("--no-files", is_flag=True, help="Leave the agent's files in the sandbox."),
    click.option("--no-history", is_flag=True, help="Keep this out of `lingxi logs`."),
)


def run_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(RUN_OPTIONS):
        command = option(command)
    return command


def sdk_options(
    *, attachments: Iterable[str], schema: str | None, no_files: bool, **others: Any
) -> dict[str, Any]:
    """Only the options that were given, so that `-c` keeps the conversation's own for the rest."""
    options = {name: value for name, value in others.items() if value is not None}
    if attachments:
        options["attachments"] = expand_patterns(attachments)
    if schema is not None:
        options["schema"] = read_schema(schema)
    if no_files:
        options["output_dir"] = None
    return options


def expand_patterns(paths: Iterable[str]) -> list[str]:
    """Windows shells leave `*.py` to the program. A pattern with no match stays, to be reported."""

    def matches(path: str) -> list[str]:
        return [] if os.path.exists(path) else sorted(glob.glob(os.path.expanduser(path)))

    return [match for path in paths for match in matches(path) or [path]]


class AttachingCommand(click.Command):
    """A command whose `-f` takes all the paths that follow it, as a shell gives for `-f *.py`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest, flagged = list(args), []
        borders = []  # For each -f: the last of its further paths, and the word after them.
        while rest and rest[0] != "--":
            flagged.append(rest.pop(0))
            if not (flag := FILE_FLAG.fullmatch(flagged[-1])):
                continue
            if rest and not flag["path"]:
                flagged.append(rest.pop(0))
            paths = list(itertools.takewhile(_names_files, rest))
            del rest[: len(paths)]
            flagged += [f"--file={path}" for path in paths]
            next_word = rest[0] if rest and not rest[0].startswith("-") else ""
            borders.append((paths[-1] if paths else "", next_word))
        remaining = super().parse_args(ctx, flagged + rest)
        words = ctx.params.get("words")
        for path, word in borders:
            # In `-f a.py test this code`, a folder named `test` must not be sent by accident.
            if path and not os.path.splitext(path)[1] and (word or words == ()):
                raise _ambiguous(path)
            # In `review -f a.py mistyped.py`, the last word is not meant for the prompt.
            if FILE_NAME.fullmatch(word) and words and len(words) > 1:
                raise click.UsageError(
                    say(f"There is no file {word}.", f"没有名为 {word} 的文件。")
                )
        return remaining


def _names_files(argument: str) -> bool:
    return os.path.exists(argument) or (
        "*" in argument and expand_patterns([argument]) != [argument]
    )


def _ambiguous(word: str) -> click.UsageError:
    return click.UsageError(
        say(
            f"{word!r} could be a path or a word of the prompt. Put the prompt first, before -f.",
            f"{word!r} 既可能是路径，也可能是提示词的一部分。请把提示词写在 -f 之前。",
        )
    )
