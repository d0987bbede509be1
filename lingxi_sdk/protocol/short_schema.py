"""The short form of a schema: `mood good|bad, score int: 1 to 5, summary`.

It is the form that the `llm` tool takes, with `a|b` for a choice and with Chinese punctuation.
Every field is required.
"""

import re
from typing import Any

from ..errors import BadRequestError, bad_input

TYPE_NAMES = {
    "string": ("str", "string", "text", "文本", "字符串"),
    "integer": ("int", "integer", "整数"),
    "number": ("float", "number", "小数", "数字"),
    "boolean": ("bool", "boolean", "布尔"),
}
TYPES = {name: kind for kind, names in TYPE_NAMES.items() for name in names}
COLON, BAR = re.compile("[:：]"), re.compile(r"\s*[|｜]\s*")
IN_BRACKETS = r"\([^()]*\)|（[^（）]*）"
# Chinese is typed without spaces, so `评分int` has a type too.
AFTER_NAME = re.compile(r"\s+|(?<=[\u4e00-\u9fff])(?=(?:int|float|bool|str)$)", re.IGNORECASE)
NOT_IN_A_NAME = re.compile(r"""[][{}"'“”‘’/\\|｜.。,，;；、=]""")
BARE_CHOICES = re.compile(r"[^\s|｜]+(\s*[|｜]\s*[^\s|｜]+)+")
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,8}")


def expand_short_schema(text: str) -> dict[str, Any]:
    """The JSON Schema that `text` stands for."""
    properties: dict[str, Any] = {}
    for field in _split_fields(text.strip()):
        name, schema = _read_field(field)
        if name in properties:
            raise _mistake(field, "its name is used twice", "字段名重复")
        properties[name] = schema
    if not properties:
        raise _mistake(text, "it has no name", "没有字段名")
    return {"type": "object", "properties": properties, "required": list(properties)}


def _split_fields(text: str) -> list[str]:
    """One kind of mark separates the fields, so a description may contain the weaker kinds."""
    outside_brackets = re.sub(IN_BRACKETS, "", text)
    kinds = ["\n", ",，", ";；"] if COLON.search(text) else ["\n,，;；、"]
    marks = next((kind for kind in kinds if set(kind) & set(outside_brackets)), "\n")
    fields = re.findall(rf"(?:{IN_BRACKETS}|[^{marks}])+", text)
    return list(filter(None, (field.strip().rstrip(",，;；。") for field in fields)))


def _read_field(field: str) -> tuple[str, dict[str, Any]]:
    head, description = _split_once(COLON, field)
    name, kind = _split_once(AFTER_NAME, head)
    if not name or NOT_IN_A_NAME.search(name):
        raise _mistake(field, "it must start with a plain name", "应以不含标点的字段名开头")
    if not kind and (description.lower() in TYPES or BARE_CHOICES.fullmatch(description)):
        kind, description = description, ""  # As in `score: int`.
    schema = _type_of(kind or "str", field)
    return name, schema | {"description": description} if description else schema


def _type_of(kind: str, field: str) -> dict[str, Any]:
    if kind.lower() in TYPES:
        return {"type": TYPES[kind.lower()]}
    choices = list(dict.fromkeys(BAR.split(kind)))
    if len(choices) == 1 or "" in choices:
        raise _mistake(
            field,
            f"{kind!r} is not int, float, bool, str or a choice such as a|b",
            f"“{kind}”不是 int、float、bool、str，也不是 甲|乙 这样的选项",
        )
    if all(map(WHOLE_NUMBER.fullmatch, choices)):
        return {"type": "integer", "enum": list(map(int, choices))}
    return {"type": "string", "enum": choices}


def _split_once(separator: re.Pattern[str], text: str) -> tuple[str, str]:
    first, *rest = separator.split(text, maxsplit=1)
    return first.strip(), "".join(rest).strip()


def _mistake(field: str, english: str, chinese: str) -> BadRequestError:
    return bad_input(
        f"Cannot read the schema's field {field[:80]!r}: {english}. "
        'Write it like "mood good|bad, score int: 1 to 5, summary". '
        "If a description has commas, put each field on its own line.",
        f"无法理解 schema 的字段“{field[:80]}”：{chinese}。"
        "写法如“情感 正面|负面, 评分 int: 1 到 5, 摘要”。说明中有逗号时，请每行写一个字段。",
    )
