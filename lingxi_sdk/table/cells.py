"""A cell as text, and when two names mean the same column."""

import json
import math
import unicodedata
from datetime import datetime, time, timedelta
from typing import Any

from ..files.attachments.tables import plain_duration, plain_number

PROMPT_COLUMNS = ("prompt", "prompts", "提示词")
"""Without a template, the first of these that a table has holds its prompts."""
PANDAS_MISSING = ("NAType", "NaTType")
"""The types of its missing values, which `to_dict` passes on."""


def column_key(name: object) -> str:
    """Names that differ only in case, spacing or the width of characters are the same."""
    return " ".join(unicodedata.normalize("NFKC", cell_text(name)).casefold().split())


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return "" if math.isnan(value) else plain_number(value)
    if type(value).__name__ in PANDAS_MISSING:
        return ""
    if isinstance(value, datetime) and value.timetz() == time.min:
        return str(value.date())  # As a workbook gives it. pandas has no type for a plain date.
    if isinstance(value, timedelta):
        return plain_duration(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if getattr(value, "ndim", 0):  # `str` would leave out the middle of a long array.
        return cell_text(value.tolist())
    return str(value)
