"""A JSON Schema as the command line and notebooks take it."""

import json
import os

from ..errors import bad_input
from ..schema import Schema
from .attachments import read_text


def read_schema(given: str) -> Schema:
    """`given` is the schema's JSON, or the path of a file that holds it."""
    is_inline = given.lstrip().startswith("{")
    name = "--schema" if is_inline else given
    try:
        if not is_inline:
            with open(os.path.expanduser(given), "rb") as file:
                given = read_text(file, name)
        schema = json.loads(given)
    except OSError as error:
        cause = error.strerror
        raise bad_input(f"Cannot read {name}: {cause}.", f"无法读取 {name}：{cause}。") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise bad_input(f"{name} is not JSON: {error}.", f"{name} 不是 JSON：{error}。") from None
    if not isinstance(schema, dict):
        raise bad_input(f"{name} must be a JSON object.", f"{name} 应为 JSON 对象。")
    return Schema(schema)
