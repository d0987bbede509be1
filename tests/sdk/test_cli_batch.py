import io
import json
from pathlib import Path

import openpyxl
import pytest

from lingxi_sdk import BadRequestError, History, read_prompts
from lingxi_sdk.testing import Cut, text

from .terminal import run

PROMPTS = ["写一首诗", "Say hi, twice"]


def prompts(name, content, template=None):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return [row.prompt for row in read_prompts(file, name, template)]


def batch(*arguments, **options):
    done = run("batch", *arguments, "--workers", 1, **options)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "写一首诗 \n\nSay hi, twice"),
        ("a.JSONL", '{"id": 1, " Prompt": "写一首诗"}\n\n"Say hi, twice"\n'),
        ("-", '{"prompt": "写一首诗"}\n{"prompt": "Say hi, twice"}\n'),
        ("a.csv", 'id, PROMPT ,\n1,写一首诗\n,,\n2, "Say hi, twice",\n'),
        ("a.CSV", "sep=;\n任务表\n\n提示词;id\n写一首诗;1\nSay hi, twice;2\n"),
        ("-", 'id,"prompt"\n1,写一首诗\n2,"Say hi, twice"\n'),
        ("a.xls", "prompt\tid\n写一首诗\t1\nSay hi, twice\t2\n"),
        ("a.tsv", "id\tprompt\n1\t写一首诗\n2\tSay hi, twice\n"),
    ],
    ids=lambda value: value[:6],
)
def test_a_file_gives_the_same_prompts_however_it_was_saved(name, content, encoding):
    assert prompts(name, content.replace("\n", "\r\n").encode(encoding)) == PROMPTS


def test_a_workbook_with_a_template():
    book = openpyxl.Workbook()
    for row in (["Title"], ["Code", "名称"], ["007", "two\nlines {Code}"]):
        book.active.append(row)
    book.save(file := io.BytesIO())
    template = '{code}: {名称} as {"a": 1}'
    assert prompts("a.xlsx", file.getvalue(), template) == ['007: two\nlines {Code} as {"a": 1}']


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,title\n1,a", 'no column is named "prompt".*id,title'),
        ("a.csv", "prompt\na\nb, c", "line 3: more cells"),
        ("a.csv", 'prompt\na\n"b\nc', "line 3: not valid CSV"),
        ("a.csv", "id,prompt\n1,a\n2,", "line 3: the prompt is empty"),
        ("a.csv", "prompt,Prompt\na,b", "two columns"),
        ("a.jsonl", '"a"\n{"prompt": "b"', "line 2: each line"),
        ("a.jsonl", '"a"\n{"text": "b"}', "line 2: no column.*text"),
        ("a.txt", '[\n  "a",\n  "b"\n]', "line 1: each line"),
        ("a.txt", "\n", "no prompts"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(stand_in, name, content, cause):
    with pytest.raises(BadRequestError, match=cause):
        prompts(name, content)
    Path(name).write_text(content)
    assert (batch(name), stand_in.requests) == ((1, []), [])


def test_a_row_that_fills_no_part_of_the_template_is_refused():
    with pytest.raises(BadRequestError, match="line 3: the prompt is empty"):
        prompts("a.csv", "id,title\n1,a\n2,", "Translate: {title}")


def test_a_batch_may_not_write_into_its_own_attachment(stand_in):
    Path("a.txt").write_text("one")
    stand_in.script(text("ok"))
    assert (batch("a.txt", "-f", "."), stand_in.prompts) == ((2, []), [])
    assert [batch("a.txt", "-f", ".", "--no-files")[0] for _ in range(2)] == [0, 0]
    assert len(stand_in.prompts) == 1


def test_a_rerun_pays_only_for_what_was_never_sent(stand_in):
    Path("a.csv").write_text("id,prompt\n007,one\n008,two\n009,three\n")
    stand_in.script(text('{"n": 1}'))
    stand_in.script(text("half"), Cut())
    stand_in.script(text('{"n": 3}'), repeat=True)
    arguments = "a.csv", "--schema", '{"type": "object"}', "--system", "be brief"
    status, (one, cut, unsent) = batch(*arguments, "--max-credits", 2)
    assert (status, one["parsed"], one["input"], one["line"]) == (1, {"n": 1}, {"id": "007"}, 2)
    assert (cut["error"]["state"], cut["partial"]["text"], "text" in cut) == (
        "transport",
        "half",
        False,
    )
    assert (unsent["partial"], len(stand_in.prompts)) == (None, 2)
    status, again = batch(*arguments)
    assert (status, again[:2], again[2]["parsed"]) == (1, [one, cut], {"n": 3})
    assert len(stand_in.prompts) == History().totals()[0] == 3
    assert (batch(*arguments, "--resend-failed")[0], len(stand_in.prompts)) == (0, 4)
    assert "be brief" in stand_in.prompts[0]["text"]


def test_prompts_from_a_pipe_need_a_journal(stand_in):
    stand_in.script(text("ok"))
    assert batch("-", input=b"hi") == (2, [])
    assert batch("-", "--journal", "j", input=b"hi")[1][0]["text"] == "ok"


def test_an_attachment_goes_with_every_prompt_and_its_note_is_shown_once(stand_in):
    Path("terms.txt").write_text("术语表", "utf-16")
    Path("a.txt").write_text("one\ntwo")
    stand_in.script(text("ok"), repeat=True)
    done = run("batch", "-f", "terms.txt", "a.txt", "--no-history")
    assert (done.stderr.count("UTF-16"), History().runs()) == (1, [])
    assert ["术语表" in wire["text"] for wire in stand_in.prompts] == [True, True]
