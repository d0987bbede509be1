"""Each sheet of a workbook as CSV, through python-calamine."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import python_calamine as calamine

from ...errors import bad_input
from ...i18n import say
from .problems import encrypted, too_many_cells
from .struck_cells import Cell, struck_cells
from .tables import (
    MAX_TITLE_ROWS,
    Part,
    check_cells,
    header_index,
    plain_duration,
    plain_number,
    table_part,
    to_csv,
)

AS_TEXT: dict[type, Any] = {
    float: plain_number,
    timedelta: plain_duration,
    calamine.CellError: lambda error: error.value,
}
"""For the values that `str` would not write as a sheet shows them."""


@contextmanager
def loaded(data: bytes, label: str) -> Iterator[calamine.CalamineWorkbook]:
    try:
        with calamine.load_workbook(io.BytesIO(data)) as workbook:
            yield workbook
    except calamine.PasswordError:
        raise encrypted(label) from None
    except calamine.CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        raise too_many_cells(label) from None


def read_workbook(data: bytes, label: str, sample_rows: int | None) -> list[Part]:
    """A part for each sheet that has values."""
    parts = []
    with loaded(data, label) as workbook:
        struck = struck_cells(data)
        for about in workbook.sheets_metadata:
            if about.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
            if about.visible == calamine.SheetVisibleEnum.Visible:
                kind = say("sheet", "工作表")
            else:
                kind = say("hidden sheet", "隐藏的工作表")
            if sheet.start:
                name = f"{label}, {kind} {about.name}"
                parts.append(_sheet(sheet, name, sample_rows, struck.get(about.name, set())))
    if not parts:
        raise bad_input(f"{label} has no values.", f"{label} 中没有任何数据。")
    return parts


def _sheet(
    sheet: calamine.CalamineSheet, label: str, sample_rows: int | None, struck: set[Cell]
) -> Part:
    above_data = header_index(sheet.to_python(nrows=MAX_TITLE_ROWS)) + 1
    height = sheet.height if sample_rows is None else min(sheet.height, above_data + sample_rows)
    check_cells(height * sheet.width, label)
    rows: list[list[Any]] = sheet.to_python(nrows=height, preserve_errors=True)
    fill_merged_cells(rows, sheet, first_row=above_data - 1)
    _mark_struck_cells(rows, sheet, struck)
    cells = ([AS_TEXT[type(v)](v) if type(v) in AS_TEXT else v for v in row] for row in rows)
    return table_part(label, to_csv(cells), sheet.height - above_data, sample_rows)


def _mark_struck_cells(
    rows: list[list[Any]], sheet: calamine.CalamineSheet, struck: set[Cell]
) -> None:
    first_y, first_x = sheet.start or (0, 0)
    for row, column in struck:
        y, x = row - 1 - first_y, column - 1 - first_x
        if 0 <= y < len(rows) and 0 <= x < sheet.width:
            text = AS_TEXT.get(type(rows[y][x]), str)(rows[y][x])
            if text and "~~" not in text:  # Or its own runs have said which part is struck.
                rows[y][x] = f"~~{text}~~"


def fill_merged_cells(rows: list[list[Any]], sheet: calamine.CalamineSheet, first_row: int) -> None:
    """Repeat a merged text or date in each cell that it covers, so that every row is complete.

    A number stays in its first cell, or a sum would count it several times. So does a title.
    """
    first_y, first_x = sheet.start or (0, 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        top, bottom, left, right = top - first_y, bottom - first_y, left - first_x, right - first_x
        if not (first_row <= top < len(rows) and 0 <= left < sheet.width):
            continue
        value, width = rows[top][left], min(right + 1, sheet.width) - left
        if type(value) not in (int, float):
            for row in rows[top : bottom + 1]:
                row[left : left + width] = [value] * width
