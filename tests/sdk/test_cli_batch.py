import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from lingxi_sdk import BadRequestError, History, read_schema
from lingxi_sdk.testing import Cut, text

from .helpers import A_TOOL, reads_workbooks
from .terminal import run

OLD_JOURNALS = Path(__file__).parent / "data" / "journals-0.2.0"
OLD_COMMAND = "reviews.csv", "-t", "分析：{评论}", "--schema", "schema.json", "--journal"
OLD_ATTACHMENTS = "-fterms.txt", "-fprices.xlsx", "-fstock.csv", "--sample-rows=1", "--system=简短"


def batch(*arguments, **options):
    done = run("batch", *arguments, "--workers", 1, **options)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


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


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("-t {title}", 1, 'no column is named "title"'),
        ("-o result.xlsx", 2, "--to result.xlsx"),
        ("--to ./a.csv", 2, "never overwritten"),
        ("--to out.docx", 1, "must end in .xlsx or .csv"),
        ("--to a.csv/out.csv", 1, "Cannot write"),
        ("--sheet S", 1, "not a workbook"),
        ("--rows-per-prompt 0", 1, "from 1 to 1000"),
        ("-f . -o .", 1, "would go into the attached folder"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(stand_in, arguments, status, cause):
    Path("a.csv").write_text("prompt\none")
    done = run("batch", "a.csv", *arguments.split())
    assert (done.returncode, cause in done.stderr, stand_in.requests) == (status, True, [])
    assert Path("a.csv").read_text() == "prompt\none"


def test_the_first_line_says_what_a_changed_template_will_cost(stand_in):
    Path("a.txt").write_text("one\ntwo\ntwo")
    stand_in.script(text("ok"), repeat=True)
    lines = [run("batch", "a.txt", "-t", t).stderr for t in ("{prompt}", "{prompt}", "{prompt}!")]
    assert lines[0].startswith("Prompts to pay for: 3. Rows: 3. Journal: a.txt.journal")
    assert lines[1].startswith("Prompts to pay for: 0. Rows: 3. The journal has 3 prompts, and 3 ")
    assert lines[2].startswith("Prompts to pay for: 3. Rows: 3. The journal has 3 prompts, and 0 ")


def test_the_summary_tells_failed_from_not_sent_and_estimates_the_rest(stand_in):
    Path("a.txt").write_text("\n".join("abcdefghij"))
    stand_in.script(text("half"), Cut())
    stand_in.script(text("ok"), credits=30, repeat=True)
    summary = run("batch", "a.txt", "--max-credits", 50, "-w", 32).stderr
    assert (
        "1 answered, 1 failed, 8 not sent. Spent 60 credits. The rest would cost about 240"
        in summary
    )
    assert "--resend-failed" in summary


def test_a_dry_run_counts_and_spends_nothing(stand_in, monkeypatch):
    Path("a.csv").write_text("id,text\n1,a\n2,a\n3,\n4,b\n5,c")
    arguments = "batch", "a.csv", "-t", "Rate {text}", "--to", "out.xlsx", "--dry-run"
    done = run(*arguments, "--schema", "n int")
    assert done.stdout.startswith("Prompts to pay for: 3. Rows: 5 (1 blank, 1 repeated).")
    assert f"Balance: {stand_in.client().credits():,}\nThe first prompt:\n\nRate a\n" in done.stdout
    assert (done.returncode, stand_in.prompts, [*Path().iterdir()]) == (0, [], [Path("a.csv")])
    monkeypatch.delenv("LINGXI_WPS_SID")
    assert "pay for: 2." in run(*arguments, "--rows-per-prompt", 2).stdout


def test_a_batchs_own_files_in_an_attached_folder_cost_nothing(stand_in):
    Path("terms.txt").write_text("terms")
    Path("a.txt").write_text("one")
    stand_in.script(A_TOOL, text("ok"), files={"report.md": "report"}, repeat=True)
    Path("answers.jsonl").write_text(run("batch", "a.txt", "-f", ".").stdout, "utf-16")
    Path("tee.jsonl").touch()
    Path("a.txt").write_text("one\ntwo")
    for to in ("first.csv", "first.csv", "second.xlsx", "third.csv"):
        assert run("batch", "a.txt", "-f", ".", "--to", to).returncode == 0
    assert [prompt["text"][:3] for prompt in stand_in.prompts] == ["one", "two"]


@reads_workbooks
def test_another_language_or_an_attachment_saved_again_costs_nothing(stand_in, monkeypatch):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    stand_in.script(text('{"评分": 3}'), repeat=True)
    book = openpyxl.load_workbook("prices.xlsx")
    for language, change in [("en", None), ("zh", None), ("zh", "saved"), ("en", None)]:
        monkeypatch.setenv("LINGXI_LANG", language)
        if change:
            book.save("prices.xlsx")
        assert (batch(*OLD_COMMAND, "new", *OLD_ATTACHMENTS)[0], len(stand_in.prompts)) == (0, 4)
    book.active["B2"] = 13
    book.save("prices.xlsx")
    assert (batch(*OLD_COMMAND, "new", *OLD_ATTACHMENTS)[0], len(stand_in.prompts)) == (0, 8)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    "journal",
    ["plain", *(pytest.param(f"attached-{lang}", marks=reads_workbooks) for lang in ("en", "zh"))],
)
def test_a_journal_of_0_2_0_is_never_paid_for_again(stand_in, monkeypatch, journal, language):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    monkeypatch.setenv("LINGXI_LANG", language)
    arguments = *OLD_COMMAND, f"{journal}.journal", *(OLD_ATTACHMENTS if "-" in journal else [])
    assert run("batch", *arguments, "--dry-run").returncode == 0
    assert Path(arguments[6]).read_bytes() == (OLD_JOURNALS / arguments[6]).read_bytes()
    _, (*answers, cut) = batch(*arguments)
    assert [answer["parsed"]["评分"] for answer in answers] == [5, 1, 5]
    assert (cut["partial"]["text"], stand_in.prompts) == ("half", [])
    Path("reviews.csv").write_text("评论\n新的\n太差", "utf-8")
    stand_in.script(text('{"评分": 3}'))
    assert batch(*arguments, "--to", "out.csv")[0] == 0
    assert Path("out.csv").read_text("utf-8-sig") == "评论,评分,error\n新的,3,\n太差,1,\n"


def test_an_old_journal_stops_the_batch_if_its_attachment_is_read_differently(stand_in, lingxi):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    done = run("batch", *OLD_COMMAND, "equation.journal", "-f", "root.docx")
    assert (done.returncode, "3 of its prompts match none" in done.stderr) == (1, True)
    options = {"attachments": "root.docx", "schema": read_schema("schema.json")}
    with pytest.raises(BadRequestError, match="before paying again"):
        next(lingxi.batch(iter(["分析：很好", "新的"]), "equation.journal", **options))
    assert Path("equation.journal").read_bytes() == (OLD_JOURNALS / "equation.journal").read_bytes()
    assert stand_in.prompts == []


def test_an_old_journal_with_unmatched_prompts_stops_before_anything_is_paid(stand_in):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    stand_in.script(text('{"评分": 3}'))
    Path("reviews.csv").write_text("评论\n新的\n太差", "utf-8")
    done = run("batch", *OLD_COMMAND, "plain.journal")
    assert (done.returncode, "2 of its prompts match none" in done.stderr) == (1, True)
    assert ("--ignore-unmatched" in done.stderr, stand_in.prompts) == (True, [])
    _, rows = batch(*OLD_COMMAND, "plain.journal", "--ignore-unmatched")
    assert ([row["parsed"]["评分"] for row in rows], len(stand_in.prompts)) == ([3, 1], 1)


def test_prompts_without_attachments_are_known_exactly_by_an_old_journal(stand_in, lingxi):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    stand_in.script(text('{"评分": 3}'))
    outcomes = lingxi.batch(
        ["新的", "分析：太差"], "plain.journal", schema=read_schema("schema.json")
    )
    assert ([one.parsed["评分"] for one in outcomes], len(stand_in.prompts)) == ([3, 1], 1)


@reads_workbooks
def test_a_new_prompt_may_come_before_those_of_an_old_journal(stand_in, lingxi):
    shutil.copytree(OLD_JOURNALS, ".", dirs_exist_ok=True)
    stand_in.script(text('{"评分": 3}'))
    new, *old, _cut = lingxi.batch(
        iter(["新的", *(f"分析：{review}" for review in ["很好", "太差", "很好", "cut"])]),
        "attached-zh.journal",
        attachments=["terms.txt", "prices.xlsx", "stock.csv"],
        sample_rows=1,
        system="简短",
        schema=read_schema("schema.json"),
    )
    assert [one.parsed["评分"] for one in (new, *old)] == [3, 5, 1, 5]
    assert len(stand_in.prompts) == 1
