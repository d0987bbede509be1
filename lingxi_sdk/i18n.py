"""Choosing between English and Chinese for messages."""

import locale
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_language: ContextVar[str | None] = ContextVar("language", default=None)


def say(english: str, chinese: str) -> str:
    """Pick the wording for `LINGXI_LANG`, else for the system's language."""
    settings = map(os.environ.get, ("LINGXI_LANG", "LC_ALL", "LC_MESSAGES", "LANG"))
    language = next(filter(None, [_language.get(), *settings]), None) or locale.setlocale(
        locale.LC_CTYPE
    )
    # Windows names its locales in words: "Chinese (Simplified)_China".
    return chinese if language.strip().lower().startswith(("zh", "chinese")) else english


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Make `say` use `language` on this thread."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)
