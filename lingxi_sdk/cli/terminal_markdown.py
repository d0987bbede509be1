"""Markdown for the terminal, with no text dropped and no number cut."""

import re
from collections.abc import Iterator
from typing import ClassVar

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.table import Table
from rich.text import Text

from .. import markdown_parser
from .output import harmless

PARSER = markdown_parser().disable("image")  # So that an image shows as a link, with its address.
UNBREAKABLE = re.compile(r"[!-~]+|[^ -~]{1,4}")
"""A number, a Latin word, or as many Chinese characters as make a readable column."""
COLUMN_GAP = 2


class WholeTable(TableElement):
    """rich cuts a cell that is too wide with an ellipsis. This wraps it between words."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.box, table.padding, table.collapse_padding = None, (0, 1), False
            columns = [[str(cell) for cell in (c.header, *c.cells)] for c in table.columns]
            widths = _widths(columns, options.max_width - COLUMN_GAP * (len(columns) - 1))
            if widths is None:
                yield from _as_records(columns)
                continue
            for column, width in zip(table.columns, widths, strict=True):
                column.width, column.overflow = width, "fold"
            yield table


def _widths(columns: list[list[str]], room: int) -> list[int] | None:
    """Narrow the widest columns until all fit, but none below its longest word."""
    full = [max(map(cell_len, column)) for column in columns]
    least = [max(map(cell_len, UNBREAKABLE.findall(" ".join(c))), default=1) for c in columns]
    for cap in range(room, 0, -1):
        widths = [max(low, min(high, cap)) for low, high in zip(least, full, strict=True)]
        if sum(widths) <= room:
            return widths
    return None


def _as_records(columns: list[list[str]]) -> Iterator[RenderableType]:
    """For a table that cannot fit: each row as a list of `heading: value`."""
    headings, *rows = zip(*columns, strict=True)
    for number, row in enumerate(rows or [("",) * len(headings)]):
        if number:
            yield Text()
        for heading, cell in zip(headings, row, strict=True):
            yield Text.assemble((f"{heading}: ", "bold"), cell)


class TerminalMarkdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "table_open": WholeTable,
    }

    def __init__(self, text: str) -> None:
        # A hyperlink would hide the link's address inside an escape sequence.
        super().__init__("", hyperlinks=False)
        # rich takes no parser of ours, and its own drops `List<String>` as HTML.
        self.parsed = PARSER.parse(harmless(text))
        for block in self.parsed:
            for token in block.children or ():
                token.content = harmless(token.content)  # Parsing decodes `%1B` and `&#13;`.
