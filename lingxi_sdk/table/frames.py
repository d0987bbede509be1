"""Tables in memory: a DataFrame of pandas or polars, or a list of dicts."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, Protocol

from ..batch import Batch, Scheduler
from ..errors import bad_input
from ..i18n import say
from ..log import log
from .columns import NewColumns
from .template import Template

# These can hold a missing value. With pandas' own choice, 5 would become 5.0 beside a failed row.
PANDAS_TYPES = {"integer": "Int64", "number": "Float64", "boolean": "boolean", "string": "string"}
POLARS_TYPES = {"integer": int, "number": float, "boolean": bool, "string": str}

Column = tuple[str, str, list[Any]]
"""Its name, its type in JSON Schema, and its values."""


class Kind(Protocol):
    names: list[Any]

    def values(self, name: Any) -> list[Any]:
        """With None for a missing value."""

    def with_columns(self, columns: list[Column]) -> Any:
        """A new table."""


def map_frame(frame: "Frame", batch: Batch, scheduler: Scheduler) -> Any:
    """Send an open batch, and return the table with its answers."""
    plan, summary, is_shown = batch.plan, batch.summary, scheduler.shows_progress
    _report(
        str(plan), is_shown, is_a_warning=plan.prompts > 0 and plan.in_journal < plan.journal_size
    )
    try:
        with closing(batch.send(scheduler)) as outcomes:
            for _ in outcomes:
                pass
    except KeyboardInterrupt as interrupt:
        # Without a journal, this is the only place for the answers that are paid for.
        note = say(
            "The table so far is this error's `partial`. In a notebook: sys.last_value.partial",
            "已完成的部分在此异常的 `partial` 中。在 notebook 中可用 sys.last_value.partial 取得。",
        )
        vars(interrupt).update(partial=frame.with_answers(batch), __notes__=[note])
        raise
    _report(str(summary), is_shown, is_a_warning=bool(summary.failed or summary.not_sent))
    return frame.with_answers(batch)


def _report(text: str, is_shown: bool, is_a_warning: bool) -> None:
    if is_shown:
        print(text, file=sys.stderr)
    elif is_a_warning:
        log.warning("%s", text)


class Frame:
    def __init__(self, table: object, template: str | None) -> None:
        self._table, checked = _kind_of(table), Template(template)
        self.prompts: list[str | None] = []
        if names := self._table.names:
            positions = checked.positions(names, say("The table", "表格"))
            columns = [self._table.values(names[at]) for at in positions]
            self.prompts = [checked.fill(values) for values in zip(*columns, strict=True)]

    def with_answers(self, batch: Batch) -> Any:
        new = NewColumns(batch, self._table.names)
        rows = [new.cells(row, prompt is None) for row, prompt in enumerate(self.prompts)]
        columns = [
            (name, str(kind), [cells[at] for cells in rows])
            for at, (name, kind) in enumerate(zip(new.names, new.types, strict=True))
        ]
        return self._table.with_columns(columns)


def _kind_of(table: Any) -> Kind:
    for library, kind in (("pandas", _Pandas), ("polars", _Polars)):
        # Whoever has a DataFrame has imported its library.
        if (module := sys.modules.get(library)) and isinstance(table, module.DataFrame):
            return kind(table, module)
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) and row for row in table):
        return _Dicts(table)
    raise bad_input(
        "The table must be a DataFrame of pandas or polars, or a list of dicts that are not empty. "
        f"This {type(table).__name__} is none of those.",
        f"表格应为 pandas 或 polars 的 DataFrame，或由非空 dict 组成的列表，"
        f"这个 {type(table).__name__} 都不是。",
    )


class _Dicts:
    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._rows = rows
        self.names = list({name: None for row in rows for name in row})

    def values(self, name: Any) -> list[Any]:
        return [row.get(name) for row in self._rows]

    def with_columns(self, columns: list[Column]) -> Any:
        return [
            {**row, **{name: values[at] for name, _, values in columns}}
            for at, row in enumerate(self._rows)
        ]


class _Pandas:
    def __init__(self, frame: Any, pandas: Any) -> None:
        self._frame, self._pandas = frame, pandas
        self.names = list(frame.columns)

    def values(self, name: Any) -> list[Any]:
        column = self._frame[name]
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        return [None if is_missing else value for value, is_missing in pairs]

    def with_columns(self, columns: list[Column]) -> Any:
        frame = self._frame.copy()
        for name, kind, values in columns:
            column = self._pandas.Series(values, index=frame.index, dtype=object)
            with suppress(OverflowError, TypeError):  # An integer of over 64 bits stays an object.
                column = column.astype(PANDAS_TYPES.get(kind, object))
            frame[name] = column
        return frame


class _Polars:
    def __init__(self, frame: Any, polars: Any) -> None:
        self._frame, self._polars = frame, polars
        self.names = list(frame.columns)

    def values(self, name: Any) -> list[Any]:
        return list(self._frame[name].to_list())

    def with_columns(self, columns: list[Column]) -> Any:
        return self._frame.hstack([self._series(*column) for column in columns])

    def _series(self, name: str, kind: str, values: Sequence[Any]) -> Any:
        polars = self._polars
        try:
            return polars.Series(name, values, dtype=POLARS_TYPES.get(kind))
        except (OverflowError, TypeError, polars.exceptions.PolarsError):  # Values of mixed types.
            return polars.Series(name, values, dtype=polars.Object)
