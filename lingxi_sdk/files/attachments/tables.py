"""Tables as CSV, whole or as a labelled sample."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from ...errors import bad_input
from ...i18n import say
from ...protocol.prompt import MAX_PROMPT_BYTES
from .text import MAX_TEXT_BYTES, check_size

MAX_TITLE_ROWS = 10
"""How far down the header is looked for, under a title, a date and blank rows."""
DELIMITERS = ",;\t"


class Part(NamedTuple):
    """One text for the prompt. A workbook gives one for each sheet."""

    label: str
    text: str
    is_table: bool = False
    source: object = None
    """What it was made from, if its label or text has words of ours. Those vary by language."""


class DataFrame(Protocol):
    """A DataFrame of pandas or polars, or a pandas Series."""

    @property
    def shape(self) -> Any: ...

    def head(self, n: int, /) -> Any: ...


def sample_advice() -> str:
    return say(
        "To send a table's columns and first rows only, pass sample_rows=100 (--sample-rows 100).",
        "若只发送表格的列名和前几行，请传入 sample_rows=100（--sample-rows 100）。",
    )


def table_part(label: str, text: str, rows: int, sample_rows: int | None) -> Part:
    """`text` holds at most `sample_rows` of the table's `rows`, not counting the header."""
    check_size(len(text), label, MAX_PROMPT_BYTES, sample_advice())
    source = label, rows, text
    if sample_rows is not None and rows > sample_rows:
        label += say(
            f" (a sample: only the first {sample_rows:,} of {rows:,} rows)",
            f"（样本：仅为 {rows:,} 行中的前 {sample_rows:,} 行）",
        )
    return Part(label, text, is_table=True, source=source)


def check_cells(count: int, label: str) -> None:
    """Refuse before converting: in CSV even an empty cell takes a byte."""
    check_size(count, label, MAX_PROMPT_BYTES, sample_advice())


def header_index(first_rows: Sequence[Sequence[object]]) -> int:
    """The first row with several different values. Rows above it are a title."""
    rows = enumerate(first_rows[:MAX_TITLE_ROWS])
    return next((index for index, row in rows if len(set(map(str, row)) - {""}) > 1), 0)


def plain_number(number: float) -> str:
    """Without `.0` or an exponent, so that an id or a phone number stays whole."""
    text = str(number)
    return (format(Decimal(text), "f") if "e+" in text else text).removesuffix(".0")


def plain_duration(duration: timedelta) -> str:
    """As a sheet shows it. Python would write minus six hours as "-1 day, 18:00:00"."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    sign = "-" if duration < timedelta(0) else ""
    return f"{sign}{hours}{str(rest).removeprefix('0')}"


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """It stops just past the size of a prompt, since such a text is refused anyway."""
    text = io.StringIO()
    fitting = itertools.takewhile(lambda row: text.tell() <= MAX_PROMPT_BYTES, rows)
    csv.writer(text, lineterminator="\n").writerows(fitting)
    return text.getvalue()


def delimiter_of(text: str) -> str:
    """Excel writes a comma, a semicolon or a tab, by region and by the format chosen."""
    first_lines = text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]
    return max(DELIMITERS, key=lambda mark: sum(mark in line for line in first_lines))


def csv_sample(start: str, all_lines: Iterable[str], label: str, sample_rows: int) -> Part:
    """The first lines of a CSV text, from its `start`. `all_lines` are only counted."""
    delimiter = delimiter_of(start)
    numbered = enumerate(csv.reader(all_lines, delimiter=delimiter), 1)
    all_rows = max((number for number, row in numbered if row), default=1)
    lines = start.rstrip("\n").split("\n")
    reader = csv.reader(lines, delimiter=delimiter)
    wanted = itertools.islice(reader, MAX_TITLE_ROWS + sample_rows + 1)
    first = [(row, reader.line_num) for row in wanted]
    above_data = header_index([row for row, _ in first]) + 1
    if len(first) < all_rows and len(first) <= above_data + sample_rows:  # Its last row is cut.
        raise bad_input(
            f"The sample of {label} is over the limit of {MAX_TEXT_BYTES:,} bytes.",
            f"{label} 的样本超过了 {MAX_TEXT_BYTES:,} 字节的上限。",
        )
    _, last_line = first[: above_data + sample_rows][-1]
    return table_part(label, "\n".join(lines[:last_line]), all_rows - above_data, sample_rows)


def is_data_frame(value: object) -> bool:
    return hasattr(value, "to_csv") or hasattr(value, "write_csv")


def from_data_frame(frame: Any, label: str, sample_rows: int | None) -> Part:
    sent = frame if sample_rows is None else frame.head(sample_rows)
    check_cells(math.prod(sent.shape), label)
    if hasattr(sent, "write_csv"):
        values = sent.iter_rows()
        cells = ([plain_number(v) if type(v) is float else v for v in row] for row in values)
        text = to_csv(itertools.chain([sent.columns], cells))
    else:
        is_unnamed_number = sent.index.names == [None] and sent.index.dtype.kind == "i"
        is_row_number = is_unnamed_number and list(sent.index) == list(range(len(sent)))
        text = sent.to_csv(index=not is_row_number, float_format=plain_number, lineterminator="\n")
    return table_part(label, text, len(frame), sample_rows)
