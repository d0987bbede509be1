"""A table from one sheet of a workbook."""

import functools
import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import BadRequestError
from ..files.attachments.office import open_workbook
from ..files.attachments.problems import too_many_cells
from ..files.attachments.sheet_xml import NOT_CALCULATED
from ..files.attachments.tables import MAX_TITLE_ROWS
from ..files.attachments.text import Notify
from .cells import column_key
from .grid import Line, find_header, first_lines, no_header, to_table
from .number_formats import read_number_formats
from .rows import Table, problem
from .template import Template

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

MAX_CELLS = 20_000_000
SEARCHED_ROWS = 10 * MAX_TITLE_ROWS
"""For the header. Most of them may be blank."""


class Candidate(NamedTuple):
    sheet: "CalamineSheet"
    is_visible: bool
    top: list[Line]
    header: Line | None

    @property
    def rank(self) -> tuple[bool, ...]:
        """A sheet of notes may list the columns' names too, but under a header of its own."""
        if not (header := self.header):
            return ()
        above = self.top[: self.top.index(header)]
        is_first = all(len(line.names) < max(2, len(header.names)) for line in above)
        return self.is_visible, header is not self.top[-1], is_first


def from_workbook(
    data: bytes, name: str, template: Template, sheet_name: str | None, notify: Notify
) -> Table:
    with open_workbook(data, name, notify) as workbook:
        sheet, header = _choose(_candidates(workbook, template, name, sheet_name), template, name)
        lines = _all_lines(sheet, header, name)
    table = to_table(lines, header, template, name)
    table.sheet = sheet.name
    table.read_number_formats = functools.partial(read_number_formats, data, sheet.name)
    _skip_uncalculated(table, name, notify)
    _restore_plain_text(data, table)
    return table


def _candidates(
    workbook: "CalamineWorkbook", template: Template, name: str, sheet_name: str | None
) -> list[Candidate]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [one for one in workbook.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    candidates = []
    for about in sheets:
        if sheet_name is None or column_key(about.name) == column_key(sheet_name):
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
            top = first_lines(_lines(sheet, sheet.to_python(nrows=SEARCHED_ROWS)))
            is_visible = about.visible == SheetVisibleEnum.Visible
            candidates.append(Candidate(sheet, is_visible, top, find_header(top, template)))
    if not candidates:
        raise _no_such_sheet(name, sheet_name, [about.name for about in sheets])
    return candidates


def _all_lines(sheet: "CalamineSheet", header: Line, name: str) -> list[Line]:
    """From line 1 and column A, so that each cell keeps its place in the output."""
    from python_calamine import CellError

    from ..files.attachments.workbooks import fill_merged_cells

    top, left = _start(sheet)
    if (top + sheet.height) * (left + sheet.width) > MAX_CELLS:
        raise too_many_cells(name)
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(preserve_errors=True)
    ]
    fill_merged_cells(rows, sheet, first_row=header.number - top)
    return [Line(number, []) for number in range(1, top + 1)] + _lines(sheet, rows)


def _skip_uncalculated(table: Table, name: str, notify: Notify) -> None:
    mark = NOT_CALCULATED.decode()
    skipped = [at for at, row in enumerate(table.rows) if mark in (row.prompt or "")]
    for at in skipped:
        table.rows[at] = table.rows[at]._replace(prompt=None)
    if skipped:
        count, line = f"{len(skipped):,}", table.rows[skipped[0]].line
        error = problem(
            name,
            line,
            f"rows whose prompt needs a formula that was never calculated are skipped ({count}). "
            "Open the file in WPS or Excel and save it",
            f"有 {count} 行的提示词要用到从未计算过的公式，已跳过。请用 WPS 或 Excel 打开并保存",
        )
        if not any(table.prompts):
            raise error
        notify(str(error))


def _restore_plain_text(data: bytes, table: Table) -> None:
    """A prompt has marks around struck or raised text. The cell in the output must not."""
    from python_calamine import CalamineError, load_workbook

    with suppress(CalamineError), load_workbook(io.BytesIO(data)) as workbook:
        sheet = workbook.get_sheet_by_name(str(table.sheet), load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False)
        for line, _, cells in table.rows:
            for at, value in enumerate(rows[line - 1] if line <= len(rows) else []):
                if value and isinstance(value, str) and at in cells:
                    cells[at] = value


def _start(sheet: "CalamineSheet") -> tuple[int, int]:
    """How many empty rows and columns come before the first cell."""
    return sheet.start or (0, 0)


def _lines(sheet: "CalamineSheet", rows: list[list[Any]]) -> list[Line]:
    top, left = _start(sheet)
    return [Line(number, [""] * left + cells) for number, cells in enumerate(rows, top + 1)]


def _choose(
    candidates: list[Candidate], template: Template, name: str
) -> tuple["CalamineSheet", Line]:
    best = max(candidates, key=lambda one: (one.rank, one.is_visible, bool(one.top)))
    if not best.header:
        raise no_header(best.top, template, name)
    if len(equals := [one.sheet.name for one in candidates if one.rank == best.rank]) > 1:
        raise problem(
            name,
            None,
            f"several sheets have these columns ({', '.join(equals)}). Choose one with --sheet",
            f"有多个工作表含有这些列（{'、'.join(equals)}）。请用 --sheet 选择一个",
        )
    return best.sheet, best.header


def _no_such_sheet(name: str, wanted: str | None, present: list[str]) -> BadRequestError:
    return problem(
        name,
        None,
        f'no sheet is named "{wanted}" (found: {", ".join(present)})',
        f"没有名为“{wanted}”的工作表（现有：{'、'.join(present)}）",
    )
