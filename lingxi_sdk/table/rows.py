"""A table as it was read from a file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import BadRequestError, bad_input
from ..i18n import say
from .cells import PROMPT_COLUMNS, cell_text, column_key

NumberFormat = str | int
"""A format code such as "0.0%", or the id of a built-in format."""
NumberFormats = Mapping[tuple[int, int], NumberFormat]
"""By line and column, for the cells that have one."""


class PromptRow(NamedTuple):
    prompt: str
    line: int
    fields: dict[str, Any]
    """The row's other columns, such as an id."""


class Row(NamedTuple):
    line: int
    prompt: str | None
    """None if the cells that it would be made from are blank."""
    cells: dict[Any, Any]
    """By the header's keys."""


@dataclass
class Table:
    header: dict[Any, Any]
    """Each column's name, by its position or, for JSON Lines, by its key."""
    rows: list[Row]
    title: list[list[Any]] = field(default_factory=list)
    """The rows above the header."""
    sheet: str | None = None
    is_csv: bool = False
    has_template: bool = False
    read_number_formats: Callable[[], NumberFormats] = dict

    @property
    def prompts(self) -> list[str | None]:
        return [row.prompt for row in self.rows]

    def prompt_rows(self) -> Iterator[PromptRow]:
        """The rows that are not blank. A workbook's cells are given as text."""
        names = {key: cell_text(name).strip() for key, name in self.header.items()}
        ranks = {
            name: PROMPT_COLUMNS.index(column_key(name))
            for name in names.values()
            if not self.has_template and column_key(name) in PROMPT_COLUMNS
        }
        for line, prompt, cells in self.rows:
            if prompt is None:
                continue
            fields = {names[key]: value for key, value in cells.items() if names[key]}
            if self.sheet is not None:
                fields = {name: cell_text(value) for name, value in fields.items()}
            if ranks:
                del fields[min(ranks.keys() & fields.keys(), key=ranks.__getitem__)]
            yield PromptRow(prompt, line, fields)


def problem(name: str, line: int | None, english: str, chinese: str) -> BadRequestError:
    where = name if line is None else say(f"{name}, line {line}", f"{name} 第 {line} 行")
    return bad_input(f"{where}: {english}.", f"{where}：{chinese}。")
