import datetime
import json
import runpy
from dataclasses import dataclass

import msgspec
import pydantic
import pytest

from lingxi_sdk import BadRequestError, Done, Result, Schema, SchemaMismatchError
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
        pytest.param("[" * 200_000, id="deep"),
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
    for ending in (text("Printed above."), []):
        stand_in.script(text(DRAFT), printed, reasoning(DRAFT), ending)
        with pytest.raises(SchemaMismatchError):
            lingxi.ask("hi", schema=City)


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
        (City, f"<think>{DRAFT}</think>\nSorry."),
        (City, f"<think>\n{DRAFT}"),
        (City, ""),
    ],
)
def test_a_citation_or_reasoning_is_no_answer(schema, answer):
    with pytest.raises(SchemaMismatchError, match="has no such JSON"):
        Schema(schema).parse(answer)
