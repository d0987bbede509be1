"""Deciding which of the JSON values in an answer is the one that was asked for.

A wrong value is worse than none, so any doubt is an error. The rules:

1. The value that is set apart most clearly is the answer: fenced, then on its own lines, then
   after a colon, then inside a sentence. It must look like what the schema asks for.
2. A different value is a rival if it is set apart as clearly, if it comes earlier and is stated
   ("The total is …") or set apart, or if the prose calls it the answer or a correction.
3. With a rival, there is no answer, unless the prose calls one the answer and the rest examples.
4. A new number in later prose is a rival too, if a tool ran in between or the prose corrects.
"""

import re
from typing import Any

from ..i18n import say
from .json_in_text import INTRODUCES_A_VALUE, Found, Place, find_values
from .json_values import fields

EXAMPLE = re.compile(r"\b(example|draft|template|such as|e\.g)\b|例如|示例|比如|草稿|模板", re.I)
CORRECTION = re.compile(
    r"\b(correct(ed|ion)|actually|wrong|mistake|should be|instead|revised)\b"
    r"|更正|修正|有误|错了|应为|应该是",
    re.IGNORECASE,
)
ANSWER = re.compile(rf"\b(final|answer)\b|最终|答案|{CORRECTION.pattern}", re.IGNORECASE)
NAMES_THE_ANSWER = re.compile(
    rf"(?:{ANSWER.pattern})[\w *]{{0,20}}{INTRODUCES_A_VALUE.pattern}", re.I
)
NUMBER = re.compile(r"(?<![\w.\[/-])\d\d*(?:\.\d+)?(?![\w\]]|\.\w)", re.ASCII)
"""Not one in a file's name or a citation."""
OPENING_BRACKETS = {"object": "{", "array": "["}


def choose_answer(text: str, schema: dict[str, Any], before_tools: str = "") -> Found:
    """Raises `ValueError` with the reason if there is no answer, or it is not clear which it is.

    `before_tools` is what the model wrote before its last tool. A value there counts only if it
    is set apart, and `text` neither sets one apart nor corrects it.
    """
    values = [one for one in find_values(text) if _has_a_possible_type(one, schema)]
    is_settled = any(one.place >= Place.OWN_LINES for one in values) or CORRECTION.search(text)
    earlier = [] if is_settled else _set_apart(before_tools, schema)
    if earlier:
        contenders = earlier + [one for one in values if _resembles(one, schema)]
    else:
        contenders = _contenders(values, schema)
    if not contenders:
        raise ValueError(say("it has no such JSON", "其中没有这样的 JSON"))
    if all(_is_example(one) or NAMES_THE_ANSWER.search(one.lead_in) for one in contenders):
        contenders = [one for one in contenders if not _is_example(one)] or contenders
    first = contenders[0]
    if any(not _is_same(one, first) for one in contenders):
        raise ValueError(
            say(
                "it has several JSON values, and it is not clear which is the answer",
                "其中有多个 JSON 值，无法确定哪一个是答案",
            )
        )
    if first.problem:
        raise ValueError(first.problem)
    later = text.rpartition(first.source)[2]
    has_new_number = set(NUMBER.findall(later)) - set(NUMBER.findall(first.source))
    if has_new_number and (earlier or CORRECTION.search(later)):
        raise ValueError(
            say("the text after the JSON gives another number", "JSON 之后的文字给出了另一个数字")
        )
    return first


def _set_apart(text: str, schema: dict[str, Any]) -> list[Found]:
    values = (one for one in find_values(text) if one.place > Place.IN_SENTENCE)
    return [one for one in values if _resembles(one, schema) and not _is_example(one)]


def _contenders(values: list[Found], schema: dict[str, Any]) -> list[Found]:
    values = [one for one in values if one.place > Place.IN_SENTENCE or not _is_example(one)]
    clearest = max((one.place for one in values), default=None)
    similar = [one for one in values if _resembles(one, schema)]
    best = next((one for one in similar if one.place == clearest), None)
    if best is None:  # If it stands alone, the validator can say what is wrong with it.
        return values if len(values) == 1 and values[0].value != schema else []
    if _is_example(best):
        return similar
    earlier = similar[: similar.index(best)]
    return [
        *(one for one in earlier if _is_stated(one) and not _is_example(one)),
        *(one for one in similar if one.place == clearest or ANSWER.search(one.lead_in)),
    ]


def _root_type(schema: dict[str, Any]) -> Any:
    return schema.get("type", "object" if "properties" in schema else None)


def _has_a_possible_type(found: Found, schema: dict[str, Any]) -> bool:
    """A line that holds only a number, such as a program's output, is no object or list."""
    return found.source.startswith(("{", "[")) or str(_root_type(schema)) not in OPENING_BRACKETS


def _resembles(found: Found, schema: dict[str, Any]) -> bool:
    """Whether the model could have meant it as the answer, even if it is broken or does not fit."""
    kind = _root_type(schema)
    if found.value == schema:
        return False
    if not isinstance(kind, str):
        return True
    if kind not in OPENING_BRACKETS:
        return not found.source.startswith(("{", "["))
    names = fields(schema.get("properties")).keys()
    is_other_object = isinstance(found.value, dict) and names and names.isdisjoint(found.value)
    return found.source.startswith(OPENING_BRACKETS[kind]) and not is_other_object


def _is_stated(found: Found) -> bool:
    return found.place > Place.IN_SENTENCE or bool(INTRODUCES_A_VALUE.search(found.lead_in))


def _is_example(found: Found) -> bool:
    return bool(EXAMPLE.search(found.lead_in))


def _is_same(one: Found, other: Found) -> bool:
    return one.source == other.source or (
        one.value == other.value and not one.problem + other.problem
    )
