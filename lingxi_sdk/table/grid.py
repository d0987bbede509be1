"""From the rows of a CSV file or a sheet to a table: finding the header, and making the prompts."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import BadRequestError
from ..files.attachments.tables import MAX_TITLE_ROWS
from .cells import cell_text
from .rows import Row, Table, problem
from .template import Template


class Line(NamedTuple):
    number: int
    cells: list[Any]

    @property
    def names(self) -> set[str]:
        """Its different values. A merged title has one, however wide it is."""
        return {cell_text(cell).strip() for cell in self.cells} - {""}


def first_lines(lines: Iterable[Line]) -> list[Line]:
    """Those that may be the header, and one more."""
    return list(itertools.islice((line for line in lines if line.names), MAX_TITLE_ROWS + 1))


def find_header(top: Sequence[Line], template: Template) -> Line | None:
    """The first line that has the template's columns, unless it is a title that only names them.

    It is a title if the next line repeats it, or if a wider line below has the columns too and no
    line between them is as wide.
    """
    header, widest = None, 0
    for previous, line in zip([None, *top], top[:MAX_TITLE_ROWS], strict=False):
        is_repeat = previous is header and header is not None and line.names == header.names
        if (header is None or is_repeat or len(line.names) > widest) and template.is_in(line.cells):
            header, widest = line, 0
        widest = max(widest, len(line.names))
    return header


def no_header(top: Sequence[Line], template: Template, name: str) -> BadRequestError:
    if not top:
        return problem(name, None, "it is empty", "其中没有内容")
    likeliest = max(top, key=lambda line: len(line.names))
    return template.no_column(likeliest.cells, name, None)


def to_table(lines: list[Line], header: Line, template: Template, name: str) -> Table:
    positions = template.positions(header.cells, name, header.number)
    title = [line.cells for line in lines if line.number < header.number]
    body = lines[len(title) + 1 :]
    while body and not body[-1].names:
        body.pop()
    _check_is_not_a_title(header, first_lines(body), name)
    width = max(_width(line.cells) for line in (header, *body))
    names = dict(enumerate(_padded(header.cells, width)))
    rows = []
    for number, cells in body:
        by_position = dict(enumerate(_padded(cells, width)))
        # Files that were joined repeat their header.
        values = [] if by_position == names else [by_position[at] for at in positions]
        rows.append(Row(number, template.fill(values), by_position))
    return Table(names, rows, title)


def _check_is_not_a_title(header: Line, below: list[Line], name: str) -> None:
    if len(header.names) > 1 or not below:
        return
    if _width(header.cells) < _width(below[0].cells) and len(below[0].names) > 1:
        raise problem(
            name,
            header.number,
            f"this looks like a title, since line {below[0].number} has more cells. Use the column "
            "names of the real header in a template, or give every column a name",
            f"这一行像是标题，因为第 {below[0].number} 行的单元格更多。"
            "请在模板中使用真正表头的列名，或给每一列起名",
        )


def _width(cells: list[Any]) -> int:
    """Up to the last cell that has a value."""
    width = len(cells)
    while width and cells[width - 1] == "":
        width -= 1
    return width


def _padded(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [""] * (width - len(cells))
