"""The prompts of a batch, from a text, JSONL or CSV file or a workbook."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from ..errors import BadRequestError, bad_input
from ..i18n import say
from .attachments.tables import DELIMITERS, MAX_TITLE_ROWS
from .attachments.text import MAX_FILE_BYTES, Notify, check_size, decode, read_bytes

PROMPT_COLUMNS = ("prompt", "prompts", "提示词")
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["{])')
PLACEHOLDER = re.compile(r"\{([^{}\"\n]+)\}")
"""Braces around a quoted key are JSON that the template shows as an example, and stay."""

Records = Iterable[tuple[int, dict[str, Any]]]
"""Each row's line number and fields."""


class PromptRow(NamedTuple):
    prompt: str
    line: int
    fields: dict[str, Any]
    """The row's other columns, such as an id."""


def read_prompts(
    file: IO[Any],
    name: str,
    template: str | None = None,
    notify: Notify | None = None,
    encoding: str | None = None,
) -> list[PromptRow]:
    """Every prompt of the file. All are checked before any is returned, and so before any is sent.

    Without a `template` such as "Translate: {title}", a table needs a column named `prompt`.
    """
    from .attachments.office import is_office_file, read_office_file  # zipfile is slow to import.

    data = read_bytes(file, MAX_FILE_BYTES)
    check_size(len(data), name, MAX_FILE_BYTES)
    wanted = [_key(column) for column in PLACEHOLDER.findall(template or "")]
    if template is not None and not wanted:
        raise bad_input(
            "The template names no column. Write one in braces: {title}.",
            "模板中没有列名。请把列名写在花括号中：{title}。",
        )
    if is_office_file(data, name):
        sheets = read_office_file(data, name, None, notify or (lambda note: None))
        if len(sheets) > 1 or not sheets[0].is_table:
            raise _problem(name, None, "save one sheet as CSV", "请把一个工作表另存为 CSV")
        records = _table_records(sheets[0].text, name, wanted)
    else:
        records = _records(decode(data, name, notify, encoding), name, wanted)
    rows = [_row(fields, name, line, template) for line, fields in records]
    if not rows:
        raise _problem(name, None, "it has no prompts", "其中没有提示词")
    return rows


def _records(text: str, name: str, wanted: list[str]) -> Records:
    """The name tells the format. For a pipe or a `.txt` file, the first line does."""
    is_json = name.lower().endswith((".jsonl", ".ndjson", ".json")) or JSON_START.match(text)
    first_cells = re.split(f"[{DELIMITERS}]", text.lstrip().partition("\n")[0].replace('"', ""))
    has_header = {*map(_key, first_cells)} & {*(wanted or PROMPT_COLUMNS)}
    if name.lower().endswith((".csv", ".tsv", ".xls")) or (has_header and not is_json):
        return _table_records(text, name, wanted)
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if is_json:
        return [(number, _json_fields(line, name, number)) for number, line in lines]
    return [(number, {"prompt": line}) for number, line in lines]


def _json_fields(text: str, name: str, line: int) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, str):
        return {"prompt": value}
    if not isinstance(value, dict):
        raise _problem(
            name,
            line,
            "each line must be one whole JSON object or string",
            "每行应为一个完整的 JSON 对象或字符串",
        )
    return value


def _table_records(text: str, name: str, wanted: list[str]) -> Records:
    header_line, delimiter, header = _find_header(text, name, wanted)
    rows = _rows(text, delimiter, name)
    for line, cells in rows:
        if line <= header_line or not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise _problem(
                name,
                line,
                f"more cells than the header has; put a text that contains {delimiter!r} in quotes",
                f"单元格多于表头；含有 {delimiter!r} 的文本请加双引号",
            )
        cells += [""] * (len(header) - len(cells))
        yield line, {column: cell for column, cell in zip(header, cells, strict=False) if column}


def _find_header(text: str, name: str, wanted: list[str]) -> tuple[int, str, list[str]]:
    """The first line that has the wanted columns, with the delimiter that shows them."""
    first_lines = text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]
    for number, line in enumerate(first_lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            keys = [_key(cell) for cell in cells]
            found = [key for key in keys if key in (wanted or PROMPT_COLUMNS)]
            if found and set(wanted) <= set(found):
                if len(found) > len(set(found)):
                    raise _problem(name, number, "two columns have one name", "有两列同名")
                return number, delimiter, [cell.strip() for cell in cells]
    raise _no_column(name, None, ", ".join(wanted) or "prompt", text.strip().partition("\n")[0])


def _rows(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Strictly, or an unclosed quote would turn the rest of the file into one prompt."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _problem(
            name, line, f"not valid CSV ({error})", f"不是有效的 CSV（{error}）"
        ) from None


def _row(fields: dict[str, Any], name: str, line: int, template: str | None) -> PromptRow:
    columns = {_key(column): column for column in fields}

    def value_of(column: str) -> str:
        if _key(column) not in columns:
            raise _no_column(name, line, column, ", ".join(fields))
        value = fields[columns[_key(column)]]
        if value is None or isinstance(value, str):
            return (value or "").strip()
        return json.dumps(value, ensure_ascii=False)

    if template is None:
        column = next((column for column in PROMPT_COLUMNS if column in columns), "prompt")
        prompt = value_of(column)
        is_empty = not prompt
        del fields[columns[column]]
    else:
        prompt = PLACEHOLDER.sub(lambda placeholder: value_of(placeholder[1]), template)
        is_empty = not any(map(value_of, PLACEHOLDER.findall(template)))
    if is_empty:
        raise _problem(name, line, "the prompt is empty", "提示词为空")
    return PromptRow(prompt, line, fields)


def _key(column: str) -> str:
    return column.strip().casefold()


def _no_column(name: str, line: int | None, wanted: str, present: str) -> BadRequestError:
    return _problem(
        name,
        line,
        f'no column is named "{wanted}" (found: {present[:200]}). '
        'Add it, or choose columns with a template such as "Translate: {title}"',
        f"没有名为“{wanted}”的列（现有：{present[:200]}）。请添加该列，或用模板选择列，如“翻译：{{标题}}”",
    )


def _problem(name: str, line: int | None, english: str, chinese: str) -> BadRequestError:
    where = name if line is None else say(f"{name}, line {line}", f"{name} 第 {line} 行")
    return bad_input(f"{where}: {english}.", f"{where}：{chinese}。")
