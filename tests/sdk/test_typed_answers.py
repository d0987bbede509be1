import datetime
import json
import os
import runpy
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import msgspec
import pydantic
import pytest

from lingxi_sdk import BadRequestError, Done, Result, Schema, SchemaMismatchError, Text
from lingxi_sdk.testing import deliver, reasoning, text, tool

from .helpers import ROOT


@dataclass
class City:
    name: str
    people: int


class CityStruct(msgspec.Struct):
    name: str
    people: int


class CityModel(pydantic.BaseModel):
    name: str
    people: int = pydantic.Field(gt=0)


@dataclass
class Tree:
    planted: datetime.date
    branches: list["Tree"]


CITY_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "people": {"$ref": "#/$defs/count"}},
    "required": ["name", "people"],
    "$defs": {"count": {"type": "integer"}},
}
BEIJING = {"name": "北京 }", "people": 22}
ANSWER = json.dumps(BEIJING, ensure_ascii=False)
DRAFT = '{"name": "draft", "people": 1}'
KINDS = [
    (CITY_SCHEMA, BEIJING),
    (City, City(**BEIJING)),
    (CityStruct, CityStruct(**BEIJING)),
    (CityModel, CityModel(**BEIJING)),
]


def fenced(code, language="json"):
    return f"```{language}\n{code}\n```"


@pytest.mark.parametrize(("schema", "expected"), KINDS)
def test_each_kind_of_schema(stand_in, lingxi, schema, expected):
    stand_in.script(text(ANSWER))
    result = lingxi.ask("A city", schema=schema)
    assert result.parsed == expected
    assert '"people"' in stand_in.prompts[0]["text"]
    assert Result.from_json(result.to_json()).parsed == BEIJING
    assert Result.from_json(result.to_json(), schema) == result


@pytest.mark.parametrize("schema", [schema for schema, _ in KINDS])
def test_a_misfit_raises_with_the_answer_and_is_not_sent_again(stand_in, lingxi, schema):
    stand_in.script(text('{"name": "x", "people": "many"}'), credits=2)
    events = []
    with pytest.raises(SchemaMismatchError, match="people") as caught:
        events.extend(lingxi.stream("A city", schema=schema))
    assert (caught.value.partial.credits, len(stand_in.prompts)) == (2, 1)
    assert "many" in caught.value.partial.text
    assert not any(isinstance(event, Done) for event in events)
    assert lingxi.accounts[0].state is None


@pytest.mark.parametrize(
    "answer",
    [
        f"```json\r\n{ANSWER}\r\n```",
        f"Sure! {ANSWER} I hope that helps [1].",
        f"For x in [0, 1) use {{braces:\n```\n{ANSWER}\n```\nSee {DRAFT} for the format.",
        f"A draft:\n```json\n{DRAFT}\n```\n最终结果：{ANSWER}。",
        f'"Beijing" it is:\n\n{json.dumps(BEIJING, indent=2)}\n\n```python\nprint({{1}})\n```',
        f"\ufeff`{ANSWER}`",
        f"{fenced(ANSWER)}\nLast year it was: {DRAFT}",
        f"Here it is in JSON format:\n{fenced(ANSWER)}\n去年的数据：\n{DRAFT}",
        f"{ANSWER}\n\nLast year: {DRAFT}",
        f"Last year it was {DRAFT}, and now:\n{fenced(ANSWER)}",
        f"For x in [0, 200) and [a, b: {ANSWER}",
        f"{fenced(ANSWER)}\nAgain:\n{fenced(json.dumps(BEIJING))}",
        f"The schema:\n{fenced(json.dumps(CITY_SCHEMA))}\n{fenced('55', '')}\n{fenced(ANSWER)}",
        f"{fenced(DRAFT, 'python')}\nIt gives {ANSWER}.",
        f"1. The city:\n   ```json\n   {ANSWER}\n   ```\n2. Last year: {DRAFT}",
        fenced(ANSWER[:-1]),
        ANSWER + "}",
        '{"name": "北京 }", "people": "22",}',
        str(BEIJING),
        "{“name”：“北京 }”，“people”：22}",
        fenced(ANSWER, "python"),
    ],
)
def test_json_among_prose(answer):
    assert Schema(City).parse(answer) == City(**BEIJING)


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I could not find it.",
        f'{{"best": {ANSWER}, "others": [',
        f"[{ANSWER}, {DRAFT}]",
        f'For example:\n{DRAFT}\nThe answer:\n{{"name": "北京"}}',
        f'{DRAFT}\n{{"name": "北京", "peop',
        f"{DRAFT}\n{ANSWER}\n{DRAFT.replace('1', '2')}",
        f"{fenced(ANSWER)}\nLast year:\n{fenced(DRAFT)}",
        f"{ANSWER}\nLast year:\n{fenced(DRAFT)}",
        f"The city is {ANSWER}.\n\nFor comparison, last year:\n{DRAFT}",
        f"结果为{ANSWER}，去年的数据如下：\n{fenced(DRAFT)}",
        f"Using the template:\n{fenced(ANSWER)}\nFinal note, last year: {DRAFT}",
        f"This year {ANSWER} and last year {DRAFT}.",
        f"{fenced(DRAFT)}\nSorry, it should be {ANSWER}.",
        f"{fenced(f'[{ANSWER}]')}\nLast year: {DRAFT}",
        f"I have no data. It would look like, for example, {DRAFT} or so.",
        f"{{best: {ANSWER}, others: none}}",
        '{"name": "北京", "people": 2',
        '{"name": "北京", "people": 2, "people": 3}',
        pytest.param("[" * 200_000, id="deep"),
        pytest.param("{x " * 20_000, id="unclosed"),
    ],
)
def test_a_piece_or_an_example_never_passes_for_the_answer(answer):
    with pytest.raises(SchemaMismatchError):
        Schema(City).parse(answer)


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (list[int], "Primes:\n[2, 3]\nas listed in [1]", [2, 3]),
        (list[int], "[4, 5]\n\nSources:\n[1]", [4, 5]),
        (list[int], "[4, 5]\n**参考资料：** [1]\n[2]", [4, 5]),
        (list[int], "For example:\n[4, 5]\nThe answer:\n[7]", [7]),
        (list[int], f"{fenced('[4, 5]')}\nSee: [1]", [4, 5]),
        (list[int], "As [1] and [2, 3] say, the answer is [7].", [7]),
        (list[str], f"{fenced([*'ab'])}\nskipped: []", ["a", "b"]),
        (list[str], '["a\n```python\nb"] That is all.', ["a\n```python\nb"]),
        (list[Decimal], "[0.12345678901234567890123]", [Decimal("0.12345678901234567890123")]),
        (bool, '"false"', False),
        (int, "It is\n\n**42**\n\nas [1] says.", 42),
        (list[CityModel], f"[{ANSWER}]", [CityModel(**BEIJING)]),
        (int, "```json\n42\n```", 42),
        (str, '"see [1]"', "see [1]"),
        ({}, '"see [1]"', "see [1]"),
        ({"type": "null"}, "null", None),
        (Tree, '{"planted": "2026-01-02", "branches": []}', Tree(datetime.date(2026, 1, 2), [])),
    ],
)
def test_other_shapes(schema, answer, value):
    assert Schema(schema).parse(answer) == value


def test_only_the_final_answer_is_read(stand_in, lingxi):
    printed = tool("c_execute_code", {"code": DRAFT}, DRAFT)
    stand_in.script(text(DRAFT), printed, reasoning(DRAFT), text(ANSWER), deliver())
    assert lingxi.ask("hi", schema=City).parsed == City(**BEIJING)
    for before, after in [
        ("I will print it.", "Printed above."),
        (f"Let me check whether {DRAFT} holds.", "It does not."),
        (DRAFT, "That was wrong."),
        (DRAFT, "It has 21,890,000 people."),
        (DRAFT, "人口为2189万。"),
        ("", f"{fenced(DRAFT)}\nNo, that is wrong. It has 2189."),
        (DRAFT, f"I found {ANSWER} there."),
    ]:
        stand_in.script(text(before), printed, reasoning(DRAFT), text(after))
        with pytest.raises(SchemaMismatchError):
            lingxi.ask("hi", schema=City)


@pytest.mark.parametrize("ending", [[], text("Saved as city.json [1].")])
def test_a_tool_after_the_json_does_not_waste_it(stand_in, lingxi, ending):
    stand_in.script(text(fenced(ANSWER)), tool("c_execute_code", {"code": DRAFT}, DRAFT), ending)
    assert lingxi.ask("hi", schema=City).parsed == City(**BEIJING)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "text"},
        {"properties": {"a": {"$ref": "#/$defs/absent"}}},
        {"$schema": 7},
        json.dumps(CITY_SCHEMA),
        City("x", 1),
        type("Plain", (), {}),
    ],
    ids=lambda schema: type(schema).__name__,
)
def test_a_bad_schema_is_refused_before_any_request(stand_in, lingxi, schema):
    with pytest.raises(BadRequestError, match="schema"):
        lingxi.ask("hi", schema=schema)
    assert stand_in.requests == []


def test_a_remote_reference_is_never_fetched(stand_in):
    with pytest.raises(BadRequestError, match=r"unknown \$ref"):
        Schema({"items": {"$ref": f"{stand_in.base_url}/api/public/v1/account/profile"}})
    assert stand_in.requests == []


def test_validate():
    assert Schema(City).validate(BEIJING) == City(**BEIJING)
    with pytest.raises(SchemaMismatchError, match="people"):
        Schema(CITY_SCHEMA).validate({"name": "x"})


def test_the_recipe(stand_in, capsys):
    stand_in.script(text('{"sentiment": "mixed", "complaints": ["slow"]}'))
    runpy.run_path(str(ROOT / "examples/typed_answer.py"))
    assert capsys.readouterr().out == "mixed ['slow']\n"


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (list[int], "As shown [1], there are none."),
        (list[int], "None were found. Source: [1]"),
        (list[int], "没有符合条件的。来源是[1]。"),
        (City, f"<think>{DRAFT}</think>\nSorry."),
        (City, f"<think>\n{DRAFT}"),
        (City, ""),
    ],
)
def test_a_citation_or_reasoning_is_no_answer(schema, answer):
    with pytest.raises(SchemaMismatchError, match="has no such JSON"):
        Schema(schema).parse(answer)


def test_a_null_never_becomes_a_default():
    @dataclass
    class Count:
        people: int = 0

    with pytest.raises(SchemaMismatchError):
        Schema(Count).parse('{"people": null}')


def test_a_stored_result_keeps_the_value_that_it_was_given():
    stored = Result("1", [Text(f"{DRAFT}\n{ANSWER}")], parsed=BEIJING).to_json()
    assert Result.from_json(stored, City).parsed == City(**BEIJING)


@pytest.mark.slow
def test_a_type_checker_knows_the_type_of_parsed():
    Path("program.py").write_text("""
from dataclasses import dataclass
from lingxi_sdk import Lingxi, Result, Schema

@dataclass
class City:
    name: str

lingxi = Lingxi()
plain: Result = lingxi.ask("x", schema={"type": "object"})
print(plain.parsed.anything, lingxi.ask("x", schema="a int").parsed["a"], lingxi.ask("x").text)
print(lingxi.ask("x", schema=City, timeout=1).parsed.name)
lingxi.ask("x", schema=City).parsed.nope
lingxi.ask("x", schema=list[City]).parsed[0].nope
lingxi.ask("x", schema=Schema(City)).parsed.nope
lingxi.conversation().ask("x", schema=City).parsed.nope
plain.parsed_as(City).parsed.nope
Result.from_json("", City).parsed.nope
with lingxi.stream("x", schema=City) as stream:
    stream.result.parsed.nope
""")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    done = subprocess.run(command, env=os.environ | {"MYPYPATH": str(ROOT)}, capture_output=True)
    errors = [line for line in done.stdout.decode().splitlines() if ": error:" in line]
    assert ['"City" has no attribute "nope"' in line for line in errors] == [True] * 7, errors
