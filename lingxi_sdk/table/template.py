"""Making a row's prompt from a template such as "Translate: {title}"."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import BadRequestError, bad_input
from .cells import PROMPT_COLUMNS, cell_text, column_key
from .rows import problem

PLACEHOLDER = re.compile(r"\{([^{}\"\n]+)\}")
"""Braces around a quoted key are JSON that the template shows as an example, and stay."""
WIDE_PLACEHOLDER = re.compile(r"｛([^｛｝\"\n]+)｝")
MAX_LISTED_CHARACTERS = 200


class Template:
    """Without a text, the prompt is the column named `prompt`."""

    def __init__(self, text: str | None) -> None:
        self.is_given = text is not None
        text = "{prompt}" if text is None else text
        if not isinstance(text, str) or not (
            PLACEHOLDER.search(text) or WIDE_PLACEHOLDER.search(text)
        ):
            raise bad_input(
                "The template names no column. Write one in braces: {title}.",
                "模板中没有列名。请把列名写在花括号中：{title}。",
            )
        pieces = (PLACEHOLDER if PLACEHOLDER.search(text) else WIDE_PLACEHOLDER).split(text)
        self._fixed, self._names = pieces[::2], pieces[1::2]
        self._keys = [column_key(name) for name in self._names]

    def is_in(self, names: Iterable[object]) -> bool:
        keys = set(map(column_key, names))
        return keys >= set(self._keys) if self.is_given else not keys.isdisjoint(PROMPT_COLUMNS)

    def positions(self, names: Sequence[object], where: str, line: int | None = None) -> list[int]:
        """Which of these columns fills each placeholder."""
        if not self.is_in(names):
            raise self.no_column(names, where, line)
        keys = list(map(column_key, names))
        wanted = self._keys if self.is_given else [next(filter(keys.count, PROMPT_COLUMNS))]
        for key in wanted:
            if keys.count(key) > 1:
                raise problem(where, line, f'two columns are named "{key}"', f"有两列都叫“{key}”")
        return [keys.index(key) for key in wanted]

    def fill(self, values: Iterable[Any], to_text: Callable[[Any], str] = cell_text) -> str | None:
        """The prompt, from a value for each placeholder. None if all of them are blank."""
        texts = [to_text(value).strip() for value in values]
        if not any(texts):
            return None
        return "".join(map(str.__add__, self._fixed, [*texts, ""]))

    def no_column(self, names: Sequence[object], where: str, line: int | None) -> BadRequestError:
        keys = set(map(column_key, names))
        wanted = next(
            (name for name in self._names if column_key(name) not in keys), self._names[0]
        )
        present = ", ".join(filter(None, map(cell_text, names)))[:MAX_LISTED_CHARACTERS]
        return problem(
            where,
            line,
            f'no column is named "{wanted}" (found: {present}). '
            'Add it, or choose columns with a template such as "Translate: {title}"',
            f"没有名为“{wanted}”的列（现有：{present}）。请添加该列，或用模板选择列，如“翻译：{{标题}}”",
        )
