"""The columns that a batch adds to a table."""

import itertools
from collections.abc import Iterable
from typing import Any

from .. import documents
from ..batch import Batch
from ..errors import LingxiError
from ..i18n import say
from ..protocol.json_values import fields
from .cells import column_key

ANSWER, ERROR = "answer", "error"


class NewColumns:
    """One for each field of the schema, or else `answer`. Then `error`."""

    def __init__(self, batch: Batch, existing: Iterable[object]) -> None:
        self._batch = batch
        whole = batch.schema.json_schema if batch.schema else {"type": "string"}
        self._fields = fields(whole.get("properties"))
        schemas = [*(self._fields or {ANSWER: whole}).items(), (ERROR, {"type": "string"})]
        taken = set(map(column_key, existing))
        self.names = [_free_name(name, taken) for name, _ in schemas]
        self.types = [fields(schema).get("type") for _, schema in schemas]
        """As JSON Schema names them."""
        self._no_answer = [None] * (len(schemas) - 1)
        self._waiting = say("Not answered yet.", "尚未回答。")

    def cells(self, row: int, is_blank: bool) -> list[Any]:
        """The row's values as they are now."""
        if (outcome := self._batch.outcome(row)) is None:
            return [*self._no_answer, None if is_blank else self._waiting]
        if isinstance(outcome, LingxiError):
            return [*self._no_answer, str(outcome)]
        if not self._batch.schema:
            return [outcome.final_text or outcome.text.strip(), None]
        value = documents.to_plain(outcome.parsed)
        return [*map(fields(value).get, self._fields), None] if self._fields else [value, None]


def _free_name(name: str, taken: set[str]) -> str:
    """An existing column is never replaced: the new one is `score_2`."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    free = next(one for one in names if column_key(one) not in taken)
    taken.add(column_key(free))
    return free
