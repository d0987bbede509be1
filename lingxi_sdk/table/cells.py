"""A cell as text, and when two names mean the same column."""

import json
import math
import unicodedata
from datetime import timedelta
from typing import Any

from ..files.attachments.tables import plain_duration, plain_number

PROMPT_COLUMNS = ("prompt", "prompts", "提示词")
"""Without a template, the first of these that a table has holds its prompts."""


def column_key(name: object) -> str:
    """Names that differ only in case, spacing or the width of characters are the same."""
    return " ".join(unicodedata.normalize("NFKC", cell_text(name)).casefold().split())


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return "" if math.isnan(value) else plain_number(value)
    if isinstance(value, timedelta):
        return plain_duration(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
