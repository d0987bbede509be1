"""The whole job as a user does it: a sheet of reviews in, the same sheet with answers out."""

import csv
import re
import shlex
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from .helpers import ROOT, reads_workbooks
from .packed import answering
from .reviews import HEADER, SCHEMA, TEMPLATE, analysing, analysis, review_rows, write_reviews
from .terminal import Terminal, run

COMMAND = "batch", "reviews.xlsx", "-t", TEMPLATE, "--schema", SCHEMA, "--to"
SHORT_DATE, CHINESE_DATE = 14, 31
"""Built-in number formats, whose look depends on the locale."""


@pytest.fixture(autouse=True)
def answers(stand_in):
    stand_in.respond(analysing, credits=2)


def expected_cells(review):
    return [*analysis(f"：{review}").values(), None] if review else [None] * 4


@reads_workbooks
def test_3000_reviews_take_at_most_150_prompts_and_new_rows_one_more(stand_in):
    rows = review_rows(3000, repeated_share=1 / 3)
    for most_prompts in (150, 1):
        write_reviews("reviews.xlsx", rows)
        stand_in.prompts.clear()
        assert run(*COMMAND, "out.xlsx", "--rows-per-prompt", 20).returncode == 0
        assert 0 < len(stand_in.prompts) <= most_prompts
        # On Windows, a workbook that is left open could not be replaced by the next run.
        with closing(openpyxl.load_workbook("out.xlsx", read_only=True)) as book:
            header, *written = book["评论"].values
        assert list(header) == [*HEADER, "情感", "评分", "摘要", "error"]
        assert [[id, day.date(), *rest] for id, day, *rest in written] == [
            [*row, *expected_cells(row[-1])] for row in rows
        ]
        rows = [[*rows[0][:-1], "新的评论"], *reversed(rows)]


@reads_workbooks
def test_built_in_number_formats_are_kept():
    with xlsxwriter.Workbook("reviews.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["评论", "下单", "收货"])
        sheet.write_string(1, 0, "很好")
        for column, format_id in enumerate([SHORT_DATE, CHINESE_DATE], 1):
            sheet.write_number(1, column, 45293, book.add_format({"num_format": format_id}))
    assert run(*COMMAND, "out.xlsx").returncode == 0
    _, short, chinese, *_ = openpyxl.load_workbook("out.xlsx").active[2]
    assert (short._style.numFmtId, chinese._style.numFmtId) == (SHORT_DATE, CHINESE_DATE)
    assert chinese.value == 45293


@reads_workbooks
def test_the_progress_bar_shows_the_credits_spent_and_to_go():
    write_reviews("reviews.xlsx", review_rows(5))
    with Terminal(*COMMAND, "out.xlsx", "--max-credits", "4") as terminal:
        terminal.wait_until(lambda: "Wrote" in terminal.screen)
        assert "4 credits, about 6 to go, 0 failed" in terminal.screen


def convert(path, to):
    """Open a file in LibreOffice, and save it in the folder `saved`."""
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", to, "--outdir", "saved", path]
    subprocess.run(command, check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_shows_the_cells_as_they_were_and_its_copy_is_not_overwritten(stand_in):
    stand_in.respond(answering(lambda prompt: {"情感": "正面", "评分": 5, "摘要": "=1+1"}))
    row = review_rows(8)[7]
    write_reviews("reviews.xlsx", [row])
    assert run(*COMMAND, "out.xlsx").returncode == 0
    convert("out.xlsx", "csv:Text - txt - csv (StarCalc):44,34,76")  # Comma, quotes, UTF-8.
    _, shown = csv.reader(Path("saved/out.csv").read_text("utf-8").splitlines())
    assert shown == ["007", "2024年1月8日", "6222021234574", "7%", row[-1], "正面", "5", "=1+1", ""]
    convert("out.xlsx", "xlsx")
    shutil.copy("saved/out.xlsx", "out.xlsx")
    assert "was edited" in run(*COMMAND, "out.xlsx").stderr
    assert Path("out.xlsx").read_bytes() == Path("saved/out.xlsx").read_bytes()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pandas")
@pytest.mark.parametrize("page", ["sheet.md", "sheet.zh-CN.md"])
@reads_workbooks
def test_the_guide(stand_in, page):
    guide = (ROOT / "docs" / "guides" / page).read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", guide, re.M | re.S)
    write_reviews("reviews.xlsx", review_rows(30))
    commands = [shlex.split(code)[1:] for language, code in blocks if language == "sh"]
    assert [run(*command).returncode for command in commands] == [0, 1, 0]
    assert openpyxl.load_workbook("out.xlsx").active["G31"].value in range(1, 6)
    pytest.importorskip("pandas")
    paid, names = len(stand_in.prompts), {}
    exec(dict(blocks)["python"], names)
    assert (names["result"]["评分"].count(), len(stand_in.prompts)) == (29, paid)
