"""Tables from text: CSV, JSON Lines, or one prompt on each line."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..files.attachments.tables import DELIMITERS
from .cells import PROMPT_COLUMNS, column_key
from .grid import Line, find_header, first_lines, no_header, to_table
from .rows import Row, Table, problem
from .template import Template

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
CSV_SUFFIXES = (".csv", ".tsv", ".xls")
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["{])')
DELIMITER_HINT = re.compile(r'"?sep=."?\s*', re.IGNORECASE)
HEAD_CHARACTERS = 100_000
"""Enough to find the header, and under the csv module's limit for one cell."""


class Layout(NamedTuple):
    delimiter: str
    top: list[Line]
    header: Line | None

    @property
    def width(self) -> int:
        return len(self.header.names) if self.header else 0


def from_text(text: str, name: str, template: Template) -> Table:
    """The name tells the format. For a pipe or a `.txt` file, the first lines do."""
    is_named_csv = name.lower().endswith(CSV_SUFFIXES)
    if name.lower().endswith(JSON_SUFFIXES) or (JSON_START.match(text) and not is_named_csv):
        return _from_records(_json_records(text, name), name, template)
    layout = _find_layout(text, name, template)
    fits_whole_lines = template.is_in(["prompt"])
    if is_named_csv or not fits_whole_lines or _is_a_table(layout):
        return _from_csv(text, name, template, layout)
    lines = _numbered_lines(text)
    if lines and column_key(lines[0][1]) in PROMPT_COLUMNS:
        del lines[0]
    return _from_records([(number, {"prompt": line}) for number, line in lines], name, template)


def _find_layout(text: str, name: str, template: Template) -> Layout:
    """The delimiter is the one that gives the widest header."""
    layouts = []
    for delimiter in "\t" + DELIMITERS if name.lower().endswith(".tsv") else DELIMITERS:
        reader = csv.reader(
            io.StringIO(text[:HEAD_CHARACTERS]), delimiter=delimiter, skipinitialspace=True
        )
        top = first_lines(_with_numbers(reader))
        layouts.append(Layout(delimiter, top, find_header(top, template)))
    if not any(layout.header for layout in layouts):
        return max(layouts, key=lambda layout: sum(len(line.names) for line in layout.top))
    return max(layouts, key=lambda layout: layout.width)


def _is_a_table(layout: Layout) -> bool:
    """As opposed to lines of prose, one of which happens to start like "Prompt, response and"."""
    if not (header := layout.header):
        return False
    below = [line for line in layout.top if line.number > header.number]
    regular = sum(len(line.cells) == len(header.cells) for line in below)
    if len(header.cells) == 1:  # The only gain is that quotes are understood.
        return header is layout.top[0] and regular == len(below)
    is_sentence = any(len(name.split()) > 2 or name[-1] in ".?!。？！" for name in header.names)
    return 2 * regular > len(below) and not (is_sentence and layout.delimiter != "\t")


def _from_csv(text: str, name: str, template: Template, layout: Layout) -> Table:
    if not (header := layout.header):
        raise no_header(layout.top, template, name)
    delimiter = layout.delimiter
    header_text = text.split("\n", header.number)[header.number - 1]
    # A space after the delimiter is part of the cell, unless the file was typed that way.
    is_spaced = f"{delimiter} " in header_text or f'{delimiter} "' in text
    # Strictly, or an unclosed quote would turn the rest of the file into one prompt.
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=is_spaced
    )
    lines: list[Line] = []
    try:
        lines.extend(_with_numbers(reader))
    except csv.Error as error:
        start = lines[-1].number + "".join(lines[-1].cells).count("\n") + 1 if lines else 1
        raise problem(
            name, start, f"not valid CSV ({error})", f"不是有效的 CSV（{error}）"
        ) from None
    if DELIMITER_HINT.fullmatch(text.partition("\n")[0]):
        del lines[0]
    for number, cells in lines:
        if number > header.number and any(map(str.strip, cells[len(header.cells) :])):
            raise problem(
                name,
                number,
                f"more cells than the header has; put a text that contains {delimiter!r} in quotes",
                f"单元格多于表头；含有 {delimiter!r} 的文本请加双引号",
            )
    table = to_table(lines, header, template, name)
    table.is_csv = True
    return table


def _with_numbers(reader: Any) -> Iterator[Line]:
    number = 1
    for cells in reader:
        yield Line(number, cells)
        number = reader.line_num + 1


def _numbered_lines(text: str) -> list[tuple[int, str]]:
    return [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]


def _json_records(text: str, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in _numbered_lines(text):
        try:
            value = json.loads(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, str | dict):
            raise problem(
                name,
                number,
                "each line must be one whole JSON object or string",
                "每行应为一个完整的 JSON 对象或字符串",
            )
        yield number, {"prompt": value} if isinstance(value, str) else value


def _from_records(
    records: Iterable[tuple[int, dict[str, Any]]],
    name: str,
    template: Template,
) -> Table:
    table, positions = Table({}, []), dict[tuple[str, ...], list[int]]()
    for number, record in records:
        if (keys := tuple(record)) not in positions:
            positions[keys] = template.positions(keys, name, number)
            table.header |= {key: key for key in keys}
        values = (record[keys[at]] for at in positions[keys])
        table.rows.append(Row(number, template.fill(values, _json_text), record))
    return table


def _json_text(value: Any) -> str:
    is_text = value is None or isinstance(value, str)
    return (value or "") if is_text else json.dumps(value, ensure_ascii=False)
