from pathlib import Path

import pytest

from lingxi_sdk import BadRequestError, Schema, read_schema
from lingxi_sdk.testing import text

from .terminal import run

REVIEW = {
    "情感": {"type": "string", "enum": ["正面", "负面"]},
    "评分": {"type": "integer"},
    "摘要": {"type": "string"},
}


def fields(short):
    return Schema(short).json_schema["properties"]


@pytest.mark.parametrize(
    "short",
    [
        "情感 正面|负面, 评分 int, 摘要",
        "情感　正面｜负面，评分int，摘要。",
        "情感 正面 | 负面、评分 整数、摘要",
        "情感：正面|负面；评分：INT；摘要 str",
        "\r\n  情感 正面|负面,\r\n\r\n  评分 int,\r\n  摘要\r\n",
    ],
)
def test_the_same_fields_however_they_are_typed(short):
    expected = {"type": "object", "properties": REVIEW, "required": list(REVIEW)}
    assert Schema(short).json_schema == expected


def test_descriptions_and_other_types():
    assert fields("a float: 0 to 1; not more, b bool: new (or not, if unsure), c 1|2, d 01|2") == {
        "a": {"type": "number", "description": "0 to 1; not more"},
        "b": {"type": "boolean", "description": "new (or not, if unsure)"},
        "c": {"type": "integer", "enum": [1, 2]},
        "d": {"type": "string", "enum": ["01", "2"]},
    }
    assert fields("a: short, at 9:30\nb very good|bad") == {
        "a": {"type": "string", "description": "short, at 9:30"},
        "b": {"type": "string", "enum": ["very good", "bad"]},
    }


@pytest.mark.parametrize(
    ("short", "cause"),
    [
        ("first name, age int", "'name' is not int"),
        ("情感 正面/负面", "is not int"),
        ("mood good|", "is not int"),
        ("a, a int", "twice"),
        ("good|bad", "plain name"),
        (": how good", "plain name"),
        (" , ", "no name"),
    ],
)
def test_a_mistake_is_named(short, cause):
    with pytest.raises(BadRequestError, match=cause):
        Schema(short)


@pytest.mark.parametrize("path", ["shema.json", "my fields.txt", "conf/schema", r"C:\my conf\a"])
def test_a_mistyped_path_is_not_taken_for_a_field(path):
    with pytest.raises(BadRequestError, match=r"Cannot read .*: No such file"):
        read_schema(path)


def test_it_works_in_the_sdk_the_command_and_a_file(stand_in, lingxi):
    stand_in.script(text('{"score": 4}'), repeat=True)
    assert lingxi.ask("Rate it", schema="score int").parsed == {"score": 4}
    Path("fields.txt").write_text("score int\r\n", "utf-16")
    for given in ("score int: 1/5 to 5/5", "fields.txt"):
        assert run("ask", "Rate it", "--schema", given).returncode == 0
    assert all('"score": {"type": "integer"' in prompt["text"] for prompt in stand_in.prompts)
