"""Addresses that a tool knows best, such as its default index. It is asked on first use."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from stallguard.channels.context import Context
from stallguard.parsing.step import Role, Step


class Learned(Sequence[str]):
    """What `ask` gives, followed by `others`. Without the tool, there are only the others."""

    def __init__(self, ask: Callable[[Context], Sequence[str]], *others: str) -> None:
        self._ask, self._others = ask, others
        self._answer: Sequence[str] | None = None

    def learn(self, context: Context) -> None:
        """Ask the tool as a command would find it, which may be outside our own PATH."""
        self._answer = self._answer or self._ask(context) or None

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> tuple[str, ...]:
        if self._answer is None:
            from pathlib import Path

            self._answer = self._ask(Context(Step(Role.OTHER, ""), Path(os.sep), os.environ))
        return (*self._answer, *self._others)
