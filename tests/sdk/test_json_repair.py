import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lingxi_sdk.protocol.json_repair import convert, parse_json, read_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
QUICK = settings(max_examples=50, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": "x\n\ty\n\n"}', {"a": "x\n\ty\n\n"}),
        ('{"a": [1, 2,], "b": ",]",}', {"a": [1, 2], "b": ",]"}),
        ('{"a": {"b": "c"}', {"a": {"b": "c"}}),
        ("""{'a': 'it\\'s "x"', b: 1 /* why */}""", {"a": 'it\'s "x"', "b": 1}),
        ('{"a"：1，"b"："，"}', {"a": 1, "b": "，"}),
        ('{"a": "b"}}', {"a": "b"}),
        ('{"a": True, // why\n "b": None}', {"a": True, "b": None}),
        ('{"a": "http://x", "a": "http://x"}', {"a": "http://x"}),
        ('"\\ud83d"', "\ufffd"),
    ],
)
def test_what_has_one_reading_is_repaired(text, value):
    assert parse_json(text) == value


@pytest.mark.parametrize(
    "text",
    [
        *[
            "",
            ",",
            "]",
            "{",
            "{<",
            "[,]",
            "[1 2]",
            "{a: b}",
            "[NaN]",
            "[1e999]",
            "[" * 9999 + "]" * 9999,
        ],
        *['{"a": 12', '{"a": "b', '{"a": "b"', '{"a": {"b": 1},', '[{"a": 1}, {"a": 2}'],
        *['{"a": {"b": {"c": 1}', '{"a": 1, <', '{"a": [1}', '{"a": 1, "a": 2}'],
        *['{"a": {"b": 1}}, "c": 2}', '{"a": "C:\\Users\\new"}', '{"a": "say "hi""}'],
        *['{"a": "say "<b>hi</b>""}', '{"a": "run "`ls`""}', '{"a": 5 < 10}', '{"a": "f("}")"}'],
    ],
    ids=lambda text: text[:30],
)
def test_what_is_cut_or_unclear_is_refused(text):
    with pytest.raises(ValueError, match=r"JSON|too large"):
        read_json(text)


def test_a_closing_tag_shows_that_a_brace_was_forgotten_and_not_cut():
    text = '<call> {"a": 12\n</call>'
    value, end = read_json(text, len("<call>"))
    assert (value, text[end:]) == ({"a": 12}, "\n</call>")


@QUICK
@given(VALUES)
def test_valid_json_keeps_its_value(value):
    assert parse_json(json.dumps(value)) == value
    assert parse_json(json.dumps([value], ensure_ascii=False)[:-1] + ",]") == [value]


@pytest.mark.parametrize(
    ("value", "schema", "converted"),
    [
        ("20", {"type": "integer"}, 20),
        ("20.0", {"type": "integer"}, 20),
        ("false", {"type": "boolean"}, False),
        ("2", {"enum": [1, 2]}, 2),
        ('["1"]', {"type": "array", "items": {"type": "number"}}, [1]),
        (20, {"type": "string"}, "20"),
        ("20", {"anyOf": [{"$ref": "#/$defs/n"}], "$defs": {"n": {"type": "number"}}}, 20),
        ({"a": None}, {"properties": {"a": {"type": "string"}}}, {}),
        ({"a": "null"}, {"properties": {"a": {"type": "integer"}}}, {}),
    ],
)
def test_a_value_gets_the_type_of_its_schema(value, schema, converted):
    assert repr(convert(value, schema)) == repr(converted)


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ("20", {"type": ["integer", "string"]}),
        ("007", {"type": "integer"}),
        ("1,200", {"type": "number"}),
        ("2.5", {"type": "integer"}),
        ({"a": "null"}, {"properties": {"a": {"type": "string"}}}),
        (1.10, {"type": "string"}),
        (1, {"type": "boolean"}),
        ("20", {"$ref": "#"}),
        ({"a": None}, {"properties": {"a": {"type": "string"}}, "required": ["a"]}),
        ({"a": None, "extra": None}, {"properties": {"a": {"type": ["string", "null"]}}}),
    ],
)
def test_a_value_that_fits_or_is_unclear_stays(value, schema):
    assert repr(convert(value, schema)) == repr(value)
