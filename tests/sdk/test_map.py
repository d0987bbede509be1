import json
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lingxi_sdk import BadRequestError, Result, Schema, Text
from lingxi_sdk.batch import scheduler
from lingxi_sdk.batch.packing import Pack
from lingxi_sdk.batch.summary import Summary
from lingxi_sdk.testing import Cut, Pause, text

from .helpers import wait_for
from .packed import answering, tasks_in

SCHEMA = "word, size int"


def measure(prompt):
    return {"word": prompt, "size": "many" if prompt == "bad" else len(prompt)}


def table(*words):
    return [{"text": word} for word in words]


def sizes(rows):
    return [row["size"] for row in rows]


@pytest.fixture
def run_map(stand_in, lingxi):
    stand_in.respond(answering(measure), credits=2)
    return lambda rows, **options: lingxi.map(rows, "{text}", **{"schema": SCHEMA} | options)


@pytest.mark.parametrize("rows_per_prompt", [1, 20])
def test_equal_prompts_share_an_answer_and_a_bad_row_fails_alone(
    stand_in, run_map, rows_per_prompt
):
    given = [*table("a", "bad", None, " a ", "\ud83d", "two\u2028lines"), {"other": 1}]
    a, bad, blank, again, broken, lines, _ = run_map(given, rows_per_prompt=rows_per_prompt)
    assert a == {"text": "a", "word": "a", "size": 1, "error": None}
    assert blank == {"text": None, "word": None, "size": None, "error": None}
    assert (bad["size"], "does not fit" in bad["error"]) == (None, True)
    assert (again["size"], lines["size"], "Unicode" in broken["error"]) == (1, 9, True)
    assert len(stand_in.prompts) == (3 if rows_per_prompt == 1 else 1)
    assert given[0] == {"text": "a"}


def test_pandas_keeps_its_index_and_types(run_map):
    pandas = pytest.importorskip("pandas")
    given = pandas.DataFrame({"text": [100.0, None, 7.5], 0: 1, "Size": "x"}, index=["b", "a", "b"])
    result = run_map(given)
    pandas.testing.assert_frame_equal(result.iloc[:, :3], given)
    assert list(result.columns[3:]) == ["word", "size_2", "error"]
    assert result["size_2"].tolist() == [3, pandas.NA, 3]
    assert (result["word"].iloc[0], result["error"].isna().all()) == ("100", True)
    assert run_map(given.head(0)).shape == (0, 6)


def test_values_from_pandas_are_sent_as_a_sheet_would_give_them(run_map):
    pandas = pytest.importorskip("pandas")
    days = [pandas.Timestamp("2024-01-02"), pandas.Timestamp("2024-01-02 03:04")]
    long_array = pandas.Series(range(2000)).to_numpy()
    rows = run_map(table(pandas.NA, pandas.NaT, *days, long_array))
    expected = [None, None, "2024-01-02", "2024-01-02 03:04:00", str(list(range(2000)))]
    assert [row["word"] for row in rows] == expected


def test_polars_gets_typed_columns(stand_in, run_map):
    polars = pytest.importorskip("polars")
    result = run_map(polars.DataFrame({"text": ["ab", None, "bad"]}), rows_per_prompt=5)
    assert result.rows()[:2] == [("ab", "ab", 2, None), (None, None, None, None)]
    assert result.dtypes == [polars.String, polars.String, polars.Int64, polars.String]
    with pytest.raises(BadRequestError, match="LazyFrame"):
        run_map(result.lazy())


def test_a_class_as_the_schema_and_a_field_named_id(stand_in, run_map):
    @dataclass
    class Product:
        id: str
        tags: list[str]

    stand_in.respond(answering(lambda prompt: {"answer": {"id": "P-" + prompt, "tags": ["x"]}}))
    for _ in range(2):
        rows = run_map(table("a"), schema=Product, rows_per_prompt=2, journal="j")
        assert rows == [{"text": "a", "id": "P-a", "tags": ["x"], "error": None}]


def test_without_a_schema_the_column_is_answer(stand_in, run_map):
    stand_in.script(text("one\n"))
    stand_in.respond(answering(lambda prompt: {"answer": prompt.upper()}))
    run_map(table("a"), schema=None, journal="j")
    rows = run_map(table("a", "b"), schema=None, journal="j", rows_per_prompt=9)
    assert [row["answer"] for row in rows] == ["one", "B"]


def test_only_new_rows_are_paid_for_however_they_are_packed(stand_in, run_map):
    words = ["x" * size for size in range(1, 46)]
    assert sizes(run_map(table(*words), journal="j", rows_per_prompt=20)) == [*range(1, 46)]
    assert sorted(len(tasks_in(prompt["text"])) for prompt in stand_in.prompts) == [5, 20, 20]
    more = table("new", *reversed(words))
    plan = run_map(more, journal="j", rows_per_prompt=7, dry_run=True)
    assert (plan.prompts, plan.in_journal, len(stand_in.prompts)) == (1, 45, 3)
    assert sizes(run_map(more, journal="j", rows_per_prompt=7)) == [3, *range(45, 0, -1)]
    assert stand_in.prompts[-1]["text"] == plan.first_prompt
    assert [task["prompt"] for task in tasks_in(plan.first_prompt)] == ["new"]
    assert (sizes(run_map(more, journal="j"))[0], len(stand_in.prompts)) == (3, 4)


def test_only_failed_rows_are_sent_again_and_only_when_asked(stand_in, run_map, caplog):
    stand_in.script(text('[{"id"'), Cut())
    options = {"journal": "j", "rows_per_prompt": 2, "workers": 1}
    for _ in range(2):
        assert sizes(run_map(table("a", "b", "c", "bad"), **options)) == [None, None, 1, None]
    assert "1 answered, 3 failed" in caplog.text
    assert sizes(run_map(table("a", "b", "c"), resend_failed=True, **options)) == [1, 1, 1]
    assert len(stand_in.prompts) == 3


def test_packs_that_keep_failing_stop_the_batch(stand_in, run_map, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_LOST_IN_A_ROW", 2)
    stand_in.script(text("No."), repeat=True)
    rows = run_map(table(*"abcdefgh"), rows_per_prompt=2, workers=1)
    assert (len(stand_in.prompts), "not sent" in rows[-1]["error"]) == (2, True)


def test_ctrl_c_hands_over_the_table_so_far(stand_in, run_map, monkeypatch):
    def interrupt(self):
        if self._summary.runs and not self._stopped_by:
            raise KeyboardInterrupt

    monkeypatch.setattr(scheduler.Scheduler, "_tick", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        run_map(table(*"abcdefgh"), workers=1)
    paid = len(stand_in.prompts)
    assert sizes(caught.value.partial) == [1] * paid + [None] * (8 - paid)


def test_a_row_that_ctrl_c_stops_before_it_is_sent_has_not_failed(stand_in, run_map, monkeypatch):
    def interrupt(self):
        if self._running and not self._stopped_by:
            raise KeyboardInterrupt

    stand_in.delay("session", 5)
    monkeypatch.setattr(scheduler.Scheduler, "_tick", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        run_map(table("a"))
    assert (caught.value.partial[0]["error"], stand_in.prompts) == ("Not answered yet.", [])


def test_ctrl_c_between_two_rows_also_waits_for_the_paid_runs(stand_in, run_map, monkeypatch):
    def interrupt(self, outcome):
        wait_for(lambda: len(stand_in.prompts) == 2)
        raise KeyboardInterrupt

    stand_in.respond(lambda prompt: [Pause(prompt.count("slow")), answering(measure)(prompt)])
    monkeypatch.setattr(Summary, "add", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        run_map(table("a", "slow"))
    assert sizes(caught.value.partial) == [1, 4]


def split(reply_for):
    """What rows a, b and c get, if the reply is `reply_for` their ids."""
    pack = Pack(["a", "b", "c"], Schema("n int"))
    reply = reply_for(*(task["id"] for task in tasks_in(pack.text())))
    outcomes = pack.split(Result("1", [Text(reply)], credits=6))
    assert [getattr(one, "partial", one).credits for one in outcomes] == [2, 2, 2]
    return [one.parsed["n"] if isinstance(one, Result) else None for one in outcomes]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Here:\n```json\n[<C,"n":3>, <A,"n":"1">, <B,"n":2>,]\n```\nSee [1].', [1, 2, 3]),
        ('{"id": "x", "results": [<A,"n":1>, <B,"n":2>, <C,"n":3>]}', [1, 2, 3]),
        ('<A,"prompt":"a">\n<A,"n":1>\n<"B","n":2>\n<C.0,"n":3>', [1, 2, 3]),
        ('[<A,"n":1>, <C,"n":3>]', [1, None, 3]),
        ('[<A,"n":1>, <A,"n":2>, <C,"n":3>]', [None, None, 3]),
        ('[<A,"n":1>, <B,"n":"two">, <C,"n":3>]', [1, None, 3]),
        ('[<A,"n":1>, <B,"n":2,"why":"it is "two"">, <C,"n":3>]', [1, None, 3]),
        ('[<A,"n":1>, {"id":B,"n":2, <C,"n":3>]', [1, None, 3]),
        ('[<A,"n":1>, {"id":B,"n":2', [1, None, None]),
        ('[<1,"n":1>, <2,"n":2>, <3,"n":3>]', [None, None, None]),
        ('[{"n":1}, {"n":2}, {"n":3}]', [None, None, None]),
    ],
)
def test_rows_are_matched_by_id_and_fail_alone(reply, expected):
    def fill(a, b, c):
        marks = {"A": str(a), "B": str(b), "C": str(c), "<": '{"id":', ">": "}"}
        return reply.translate(str.maketrans(marks))

    assert split(fill) == expected


def test_think_tags_in_values_do_not_join_two_rows():
    def reply(*ids):
        notes = zip(ids, ["<think>", "", "</think>"], [1, 2, 3], strict=True)
        rows = json.dumps([{"id": id, "note": note, "n": n} for id, note, n in notes])
        return f'<think>{{"id": {ids[0]}, "n": 9}}</think>{rows}'

    assert split(reply) == [1, 2, 3]


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 1)), max_size=5))
def test_a_row_never_gets_a_neighbours_answer(entries):
    def reply(*ids):
        return json.dumps([{"id": ids[row] + slip, "n": row} for row, slip in entries])

    assert split(reply) == [row if entries.count((row, 0)) == 1 else None for row in range(3)]
