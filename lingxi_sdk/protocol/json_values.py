"""Reading JSON whose shape is not guaranteed."""

import json
import re
from typing import Any

SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
LARGEST_NUMBER = 2**63  # Also excludes NaN and infinity.


def json_or_text(text: str) -> Any:
    """The JSON value in `text`, or the text itself if it is not JSON."""
    try:
        value = json.loads(text)
        return with_valid_unicode(value) if SURROGATE_ESCAPE.search(text) else value
    except (ValueError, RecursionError):
        return text


def with_valid_unicode(value: Any) -> Any:
    """Replace each half of a surrogate pair that stands alone with U+FFFD."""
    units = to_text(value).encode("utf-16", "surrogatepass")
    return json.loads(units.decode("utf-16", "replace"))


def to_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def fields(value: Any) -> dict[str, Any]:
    """A JSON object as it is, and anything else as an empty one."""
    return value if isinstance(value, dict) else {}


def nested(value: Any) -> Any:
    """An object that the service sent as a JSON string is decoded. Other values stay the same."""
    return (fields(json_or_text(value)) or value) if isinstance(value, str) else value


def elements(value: Any) -> list[Any]:
    """A JSON array, also when it came as a string, and anything else as an empty one."""
    parsed = json_or_text(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, list) else []


def number(value: Any) -> float | None:
    """A finite JSON number, also when it came as a string."""
    parsed = json_or_text(value) if isinstance(value, str) else value
    return parsed if type(parsed) in (int, float) and abs(parsed) < LARGEST_NUMBER else None
