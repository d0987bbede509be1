"""A schema as the command line and notebooks take it."""

import json
import os
import re

from ..errors import bad_input
from ..schema import Schema
from .attachments import read_text

LIKE_A_PATH = re.compile(r"(?:[A-Za-z]:)?[^:：|｜{]*(?:[/\\][^:：|｜,，]*|\.[A-Za-z]+)")


def read_schema(given: str) -> Schema:
    """`given` is a JSON Schema, the short form, or the path of a file that holds either."""
    name, path = "--schema", os.path.expanduser(given)
    if os.path.isfile(path) or LIKE_A_PATH.fullmatch(given):
        name = given
        try:
            with open(path, "rb") as file:
                given = read_text(file, name)
        except OSError as error:
            cause = error.strerror
            raise bad_input(
                f"Cannot read {name}: {cause}.", f"无法读取 {name}：{cause}。"
            ) from None
    if not (given.lstrip().startswith(("{", "[")) or name.lower().endswith(".json")):
        return Schema(given)
    try:
        schema = json.loads(given)
    except (json.JSONDecodeError, RecursionError) as error:
        raise bad_input(f"{name} is not JSON: {error}.", f"{name} 不是 JSON：{error}。") from None
    if not isinstance(schema, dict):
        raise bad_input(f"{name} must be a JSON object.", f"{name} 应为 JSON 对象。")
    return Schema(schema)
