"""Reading the slightly broken JSON that models write, where it has only one reading.

A repair changes punctuation only. It never completes a value that was cut, drops a member, or
changes a string. The `json-repair` library does all three, so `json` itself is the parser here.
"""

import itertools
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .json_values import SURROGATE_ESCAPE, fields, with_valid_unicode

TOKEN = re.compile(
    r"""\s* (?: (?: //[^\n]*\n | /\*[^*]*\*/ ) \s* )*
    (?P<token> [\[\]{},:，：] | "[^"\\]*(?:\\.[^"\\]*)*"
             | (?P<other_quotes> '[^'\\]*(?:\\.[^'\\]*)*' | “[^“”"\\]*” )
             | (?P<bare_name> [^\W\d]\w* (?= [ ]*[:：] ) )
             | -?\d[\d.eE+-]* | true | false | null | True | False | None )""",
    re.VERBOSE | re.DOTALL,
)
SPELLINGS = {"True": "true", "False": "false", "None": "null", "，": ",", "：": ":"}
REQUOTED = {"\\'": "'", '"': '\\"'}
CLOSERS = ("}", "]")
END_OF_CALL_OR_BLOCK = re.compile(r"\s*(?:</?(?:[|｜]|[\w:]*(?:call|function|invoke))|```(?!\w))")
"""Other markup is part of a string with unescaped quotes, as in `"say "<b>hi</b>""`."""
END_OF_TEXT = re.compile(r"\s*\Z")
EXTRA_BRACE = re.compile(r"(?:\s*\})?")
ANOTHER_MEMBER = re.compile(r"""[\s}\]]*[,，]\s*["'][^"'\n]*["']\s*[:：]""")
REST_OF_A_STRING = re.compile(r'[^\n{\[]*"[ ]*[}\]]')
"""What follows a bracket that was inside a string with unescaped quotes: `{"a": "f("}")"}`."""
NULLS = (None, "null", "None")
LARGEST_EXACT_FLOAT = 2**53
MAX_SCHEMA_DEPTH = 32
"""Of `$ref` and `anyOf` around one value. A schema may refer to itself."""


def read_json(text: str, start: int = 0) -> tuple[Any, int]:
    """The JSON value at `start`, and where it ends. Raises `ValueError` if it is cut or unclear.

    It accepts a raw line break in a string, a trailing comma, a comment, Chinese punctuation, the
    way that Python or JavaScript writes the value, and one closing brace too few or too many.
    """
    tokens, end = _repaired_tokens(text, start)
    if tokens[-1] in CLOSERS:
        if ANOTHER_MEMBER.match(text, end) or REST_OF_A_STRING.match(text, end):
            raise ValueError("a bracket closes the JSON before its last member")
        if extra := EXTRA_BRACE.match(text, end):
            end = extra.end()
    repaired = " ".join(tokens)
    try:
        value = json.loads(repaired, strict=False, object_pairs_hook=_object, parse_float=_finite)
        return (with_valid_unicode(value) if SURROGATE_ESCAPE.search(repaired) else value), end
    except json.JSONDecodeError as error:
        raise ValueError(f"the JSON is malformed: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def parse_json(text: str) -> Any:
    """Like `read_json`, for a text that holds one value and nothing else."""
    value, end = read_json(text)
    if not END_OF_TEXT.match(text, end):
        raise ValueError("other text follows the JSON")
    return value


def _repaired_tokens(text: str, position: int) -> tuple[list[str], int]:
    tokens: list[str] = []
    depth = 0
    while found := TOKEN.match(text, position):
        token, position = _as_json(found), found.end()
        if token in ("{", "["):
            depth += 1
        elif token in CLOSERS:
            depth -= 1
            if tokens[-1:] == [","] and tokens[-2] not in ("{", "["):
                tokens.pop()
        tokens.append(token)
        if depth <= 0:
            return tokens, position
    # The last brace was forgotten, not cut, if its call or block ends, or a bracket just closed.
    if depth == 1 and tokens[0] == "{" and len(tokens) > 1:
        ends_after_bracket = tokens[-1] in CLOSERS and END_OF_TEXT.match(text, position)
        if ends_after_bracket or END_OF_CALL_OR_BLOCK.match(text, position):
            return [*tokens, "}"], position
    raise ValueError("the JSON is cut off or malformed")


def _as_json(found: re.Match[str]) -> str:
    if found["other_quotes"]:
        inside = re.sub(r'\\.|"', lambda one: REQUOTED.get(one[0], one[0]), found["token"][1:-1])
        return f'"{inside}"'
    if found["bare_name"]:
        return f'"{found["bare_name"]}"'
    return SPELLINGS.get(found["token"], found["token"])


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(members)
    if len(value) < len(members):
        for name, member in members:
            if value[name] != member:
                raise ValueError(f"the JSON gives two values for {name!r}")
    return value


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is too large")
    return value


def convert(value: Any, schema: Any, *, keep_nulls: bool = False) -> Any:
    """`value` in the types that a JSON Schema asks for: 20 for "20", False for "false".

    A null is left out where the member is optional and cannot be null. Whatever does not clearly
    convert stays as it is, for a validator to judge. This never raises, even for a broken schema.
    """
    try:
        return _Converter(fields(schema), keep_nulls).convert(value, schema)
    except (RecursionError, TypeError):
        return value


class _Converter(NamedTuple):
    root: dict[str, Any]
    keep_nulls: bool

    def convert(self, value: Any, schema: Any) -> Any:
        choices = self._choices(schema)
        readings = itertools.chain([value], _other_readings(value))
        value = next((one for one in readings if any(_allows(c, one) for c in choices)), value)
        fitting = [choice for choice in choices if _allows(choice, value)]
        if len(fitting) != 1:
            return value
        if isinstance(value, list):
            rest = itertools.repeat(fitting[0].get("items"))
            schemas = itertools.chain(fitting[0].get("prefixItems", []), rest)
            return list(map(self.convert, value, schemas))
        return self._members(value, fitting[0]) if isinstance(value, dict) else value

    def _members(self, value: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
        converted = {}
        for name, member in value.items():
            its = fields(schema.get("properties")).get(name, schema.get("additionalProperties"))
            member = self.convert(member, its)
            is_optional_null = member in NULLS and name not in schema.get("required", [])
            may_go = is_optional_null and not self.keep_nulls
            if not may_go or any(_allows(choice, member) for choice in self._choices(its)):
                converted[name] = member
        return converted

    def _choices(self, given: Any, depth: int = 0) -> list[dict[str, Any]]:
        """The plain schemas of which a value must fit one, with `$ref` and `anyOf` resolved."""
        schema = fields(given)
        if depth > MAX_SCHEMA_DEPTH:
            raise RecursionError
        if "type" in schema:
            return [schema]
        if (reference := str(schema.get("$ref"))).startswith("#"):
            target: Any = self.root
            for name in reference.split("/")[1:]:
                target = fields(target).get(name)
            return self._choices(target, depth + 1)
        branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
        return [choice for one in branches for choice in self._choices(one, depth + 1)] or [schema]


def _allows(schema: dict[str, Any], value: Any) -> bool:
    """Whether the value has the right type. Other rules are the validator's."""
    if "type" in schema:
        allowed = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return _type_name(value) in allowed or (type(value) is int and "number" in allowed)
    if "enum" in schema:
        return any(_type_name(option) == _type_name(value) for option in schema["enum"])
    return True


def _type_name(value: Any) -> str:
    names = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
    return "null" if value is None else names.get(type(value), "object")


def _other_readings(value: Any) -> Iterator[Any]:
    """The same value in other types. A float is never made a string: 1.10 would become "1.1"."""
    if isinstance(value, str):
        with suppress(ValueError):
            yield (inner := parse_json(value))
            if type(inner) is float:
                yield from _other_readings(inner)
    elif type(value) is float and value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT:
        yield int(value)
    elif type(value) is int:
        yield str(value)
