"""A table with its new columns, as the bytes of a CSV file or a workbook."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from ..errors import bad_input
from ..i18n import say
from .cells import cell_text
from .columns import NewColumns
from .rows import NumberFormat, NumberFormats, Table

STARTS_A_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
HARMLESS = re.compile(r"\s*[+-]?(\d+\.?\d*([eE][+-]?\d+)?%?)?\s*")
"""A number, or a dash alone."""

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
FIRST_SHOWN_WITH_EXPONENT = 10**11
FIRST_INEXACT_INTEGER = 10**15
FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
MEASURED_ROWS, MIN_WIDTH, MAX_WIDTH, PADDING = 100, 9, 50, 2


def _rows(table: Table, new: NewColumns) -> Iterator[tuple[int, list[Any], list[Any]]]:
    """Each row's line in the input, its own cells and its new ones."""
    for index, (line, prompt, cells) in enumerate(table.rows):
        yield line, [cells.get(key) for key in table.header], new.cells(index, prompt is None)


def to_csv(table: Table, new: NewColumns) -> bytes:
    """With a byte order mark, without which WPS and Excel would garble Chinese."""
    text = io.StringIO()
    writer = csv.writer(text)
    own = cell_text if table.is_csv else _never_a_formula  # Cells from CSV are copied as they are.
    writer.writerows(map(own, cells) for cells in table.title)
    writer.writerow([*map(own, table.header.values()), *map(_never_a_formula, new.names)])
    for _, cells, answers in _rows(table, new):
        writer.writerow([*map(own, cells), *map(_never_a_formula, answers)])
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _never_a_formula(value: Any) -> str:
    text = cell_text(value)
    is_formula = isinstance(value, str) and STARTS_A_FORMULA.match(text)
    return f"'{text}" if is_formula and not HARMLESS.fullmatch(text) else text


def check_fits_a_sheet(table: Table, new: NewColumns) -> None:
    import xlsxwriter  # noqa: F401  Its absence must show before anything is paid for.

    texts = (cell_text(cell) for row in table.rows for cell in row.cells.values())
    if (
        len(table.title) + 1 + len(table.rows) > MAX_ROWS
        or len(table.header) + len(new.names) > MAX_COLUMNS
        or any(len(text) > MAX_CELL_CHARACTERS for text in texts)
    ):
        rows, columns, characters = f"{MAX_ROWS:,}", f"{MAX_COLUMNS:,}", f"{MAX_CELL_CHARACTERS:,}"
        raise bad_input(
            f"This table does not fit a sheet, which holds {rows} rows, {columns} columns and "
            f"{characters} characters in a cell. Write it to a .csv file.",
            f"这张表放不进工作表（最多 {rows} 行、{columns} 列，每格 {characters} 个字符）。"
            "请写入 .csv 文件。",
        )


def to_xlsx(table: Table, new: NewColumns, formats: NumberFormats) -> bytes:
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = _Sheet(workbook, table.sheet)
        for cells in table.title:
            sheet.add_row(cells)
        sheet.add_header([*table.header.values(), *new.names])
        for line, cells, answers in _rows(table, new):
            number_formats = {at: formats.get((line, at)) for at in table.header} if formats else {}
            sheet.add_row([*cells, *_within_cells(answers)], number_formats)
    return file.getvalue()


def _within_cells(answers: list[Any]) -> list[Any]:
    """The error column says so if an answer is longer than a cell can be."""
    texts = (cell_text(value) for value in answers if isinstance(value, str | list | dict))
    if all(len(text) <= MAX_CELL_CHARACTERS for text in texts):
        return answers
    cut = say(
        f"The answer is cut at {MAX_CELL_CHARACTERS:,} characters, the limit of a cell. "
        "Run again with a .csv file to get all of it, at no cost.",
        f"回答已在单元格上限 {MAX_CELL_CHARACTERS:,} 个字符处截断。"
        "改用 .csv 文件再次运行即可得到全文，不会扣费。",
    )
    return [*answers[:-1], cut]


class _Sheet:
    """Writes each cell by its type. XlsxWriter's own choice would make formulas and links."""

    def __init__(self, workbook: Any, name: str | None) -> None:
        from xlsxwriter.exceptions import InvalidWorksheetName

        self._workbook = workbook
        try:
            self._sheet = workbook.add_worksheet(name)
        except InvalidWorksheetName:  # Other formats allow names that xlsx does not.
            self._sheet = workbook.add_worksheet()
        self._styles: dict[NumberFormat | None, Any] = {None: None}
        self._widths: dict[int, int] = {}
        self._row = 0
        self._measured = range(0)

    def add_header(self, names: list[Any]) -> None:
        self._measured = range(self._row, self._row + MEASURED_ROWS)
        self._sheet.set_row(self._row, None, self._workbook.add_format({"bold": True}))
        self.add_row(names)
        self._sheet.freeze_panes(self._row, 0)

    def add_row(
        self, values: Iterable[Any], formats: Mapping[int, NumberFormat | None] = {}
    ) -> None:
        for column, value in enumerate(values):
            if value is None or value == "":
                continue
            self._write(column, value, formats.get(column))
            if self._row in self._measured:
                self._widen(column, cell_text(value))
        self._row += 1

    def _write(self, column: int, value: Any, number_format: NumberFormat | None) -> None:
        sheet, row, kind = self._sheet, self._row, type(value)
        if kind is bool:
            sheet.write_boolean(row, column, value)
        elif kind in FORMATS:
            sheet.write_datetime(row, column, value, self._style(number_format or FORMATS[kind]))
        elif (kind is float and math.isfinite(value)) or (
            kind is int and abs(value) < FIRST_INEXACT_INTEGER
        ):
            is_long = abs(value) >= FIRST_SHOWN_WITH_EXPONENT and value == int(value)
            style = self._style(number_format or ("0" if is_long else None))
            sheet.write_number(row, column, value, style)
        else:
            # Half of an emoji, which JSON can hold, cannot be written.
            sheet.write_string(row, column, cell_text(value).encode(errors="replace").decode())

    def _style(self, number_format: NumberFormat | None) -> Any:
        if number_format not in self._styles:
            self._styles[number_format] = self._workbook.add_format({"num_format": number_format})
        return self._styles[number_format]

    def _widen(self, column: int, text: str) -> None:
        """A date or a number in a column that is too narrow would show as ####."""
        shown = text[:MAX_WIDTH]
        width = len(shown) + sum(unicodedata.east_asian_width(one) in "WF" for one in shown)
        if width > self._widths.get(column, MIN_WIDTH - PADDING):
            self._widths[column] = width
            self._sheet.set_column(column, column, min(width + PADDING, MAX_WIDTH))
