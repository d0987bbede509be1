import io
from datetime import date

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from lingxi_sdk import BadRequestError, read_prompts

from .helpers import reads_workbooks

PROMPTS = ["写一首诗", "Say hi, twice"]


def rows(name, content, template=None, **options):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_prompts(file, name, template, **options)


def prompts(*arguments, **options):
    return [row.prompt for row in rows(*arguments, **options)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for line in lines:
            sheet.append(line)
    book.save(file := io.BytesIO())
    return file.getvalue()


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
        ("a.csv", '提示词\n序号,提示词\n1,写一首诗\n2,"Say hi, twice"\n'),
        ("a.csv", '提示词,\n第一批,\n,\n序号,提示词\n1,写一首诗\n2,"Say hi, twice"\n'),
        ("a.csv", '提示词\n\n提示词\n写一首诗\n"Say hi, twice"\n'),
        ("a.csv", 'id,prompt\n1,写一首诗\n2, \nid,prompt\n3,"Say hi, twice"\n4\n'),
        ("a.csv", '"row\nid",prompt\n1,写一首诗\n2,"Say hi, twice"\n'),
        ("a.txt", "任务表\t\n序号\t提示词\n1\t写一首诗\n2\tSay hi, twice\n"),
        ("a.txt", "Prompt\n写一首诗\nSay hi, twice\n"),
        ("a.tsv", "prompt\n写一首诗\nSay hi, twice\n"),
        ("a.tsv", "id\tprompt\n1\t写一首诗\n2\tSay hi, twice\n"),
    ],
    ids=lambda value: value[:6],
)
def test_a_file_gives_the_same_prompts_however_it_was_saved(name, content, encoding):
    assert prompts(name, content.replace("\n", "\r\n").encode(encoding)) == PROMPTS


@pytest.mark.parametrize(
    "lines",
    [
        ["Prompt, response and reward: explain them", "Say hi, twice"],
        ["Prompt, please", "Say hi", "Say bye"],
        ["Prompt, response and reward"],
        ["Define these words", "prompt", "reply"],
    ],
)
def test_prose_that_names_the_column_stays_whole_lines(lines):
    assert prompts("a.txt", "\n".join(lines)) == lines


@reads_workbooks
def test_a_workbook_with_a_template():
    book = workbook(S=[["Title"], ["Code", "名称", "n"], ["007", "two\nlines {Code}", 1.0]])
    template = '{code}: {名称} {N} as {"a": 1}'
    assert prompts("a.xlsx", book, template) == ['007: two\nlines {Code} 1 as {"a": 1}']
    assert prompts("a.xlsx", book, "｛Ｃｏｄｅ｝") == ["007"]


@reads_workbooks
def test_rows_keep_their_lines_and_blank_ones_are_skipped():
    lines = [[], [None, "day", "prompt"], [None, None, " "], [], [None, date(2024, 1, 2), "a"]]
    assert rows("a.xlsx", workbook(S=lines)) == [("a", 5, {"day": "2024-01-02"})]
    assert prompts("a.csv", "a,b\n1,\n,\n,2", "{a}+{b}") == ["1+", "+2"]
    assert prompts("a.jsonl", '{"prompt": null}\n{"prompt": true}') == ["true"]


@reads_workbooks
def test_the_sheet_that_has_the_columns_is_used():
    data, other = [["id", "评论"], [1, "好"], [2, "差"]], [["评论"], ["旧"]]
    glossary = [["字段", "说明"], ["评论", "用户的原话"], ["id", "编号"]]
    book = workbook(notes=[["评论"]], glossary=glossary, empty=[], data=data, hidden=other)
    assert prompts("a.xlsx", book, "{评论}") == ["好", "差"]
    assert prompts("a.xlsx", book, "{评论}", sheet=" Hidden") == ["旧"]
    with pytest.raises(BadRequestError, match=r'no sheet is named "x" \(found: notes, gloss'):
        prompts("a.xlsx", book, "{评论}", sheet="x")
    with pytest.raises(BadRequestError, match=r"several sheets .*\(May, June\).*--sheet"):
        prompts("a.xlsx", workbook(May=data, June=other), "{评论}")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Title\nid;title\n1;a", 'no column is named "prompt".*id, title'),
        ("a.csv", "prompt\na\nb, c", "line 3: more cells"),
        ("a.csv", "提示词,\n序号,问题\n1,a", "line 1: this looks like a title"),
        ("a.csv", 'prompt\n"a\n"\n"b\nc', "line 4: not valid CSV"),
        ("a.csv", "prompt,Prompt\na,b", "two columns"),
        ("a.csv", "id,prompt\n1,", "no prompts"),
        ("a.jsonl", '"a"\n{"prompt": "b"', "line 2: each line"),
        ("a.jsonl", '"a"\n{"text": "b"}', "line 2: no column.*text"),
        ("a.txt", '[\n  "a",\n  "b"\n]', "line 1: each line"),
        ("a.txt", "\n", "no prompts"),
        ("a.csv", "\n", "it is empty"),
    ],
)
def test_a_mistake_is_named(name, content, cause):
    with pytest.raises(BadRequestError, match=cause):
        prompts(name, content)


@reads_workbooks
def test_a_formula_that_was_never_calculated_is_not_paid_for():
    notes = []
    book = workbook(S=[["prompt"], ["a"], ["=A2&A2"]])
    assert prompts("a.xlsx", book, notify=notes.append) == ["a"]
    assert "line 3: rows whose prompt needs a formula" in notes[-1]
    with pytest.raises(BadRequestError, match="never calculated"):
        prompts("a.xlsx", workbook(S=[["prompt"], ["=1+1"]]))


@reads_workbooks
def test_struck_text_is_marked_in_the_prompt_only():
    price = CellRichText(TextBlock(InlineFont(strike=True), "100"), "80")
    [row] = rows("a.xlsx", workbook(S=[["price"], [price]]), "{price}")
    assert (row.prompt != "10080", row.fields) == (True, {"price": "10080"})
