import csv
import os
import signal
import subprocess
import sys
import threading
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest

from lingxi_sdk import History
from lingxi_sdk.testing import text

from .helpers import reads_workbooks, wait_for
from .packed import answering
from .terminal import run

CELLS = ["007", 7, 0.15, 13800138000123, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(9, 30)]
CELLS += [timedelta(hours=30), True, "=1+1", "110101199003077777", " a\nb "]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", "{=1}", "http://a.example", "<r>&</r>"]


@pytest.fixture(autouse=True)
def echoing(stand_in):
    stand_in.respond(answering(lambda prompt: {"said": prompt.strip("[]"), "n": -1}))


def arguments(file, to):
    return "batch", file, "-t", "[{text}]", "--schema", "said, n int", "--to", to


def write_csv(*texts):
    with open("in.csv", "w", encoding="gbk", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *(["007", one] for one in texts)])


def read(path):
    if str(path).endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@reads_workbooks
def test_a_sheet_keeps_its_name_cells_and_number_formats(stand_in):
    book = openpyxl.Workbook()
    book.active.title = "说明"
    sheet = book.create_sheet("评论 2024")
    header = ["text", *(f"c{number}" for number in range(len(CELLS) - 1)), None]
    for row in (["标题"], [], header, ["很好", *CELLS], [], [None, 1], ["很好"]):
        sheet.append(row)
    sheet["C4"].number_format, sheet["D4"].number_format, sheet["K4"].data_type = "000", "0%", "s"
    book.save("in.xlsx")
    before, given = (
        Path("in.xlsx").read_bytes(),
        list(openpyxl.load_workbook("in.xlsx")[sheet.title].values),
    )
    done = run(*arguments("in.xlsx", "new/out.xlsx"))
    assert (done.returncode, done.stdout, len(stand_in.prompts)) == (0, "", 1)
    [out] = openpyxl.load_workbook("new/out.xlsx")
    assert (out.title, [row[:-3] for row in out.values]) == ("评论 2024", given)
    answer, nothing = ("很好", -1, None), (None, None, None)
    added = [nothing, nothing, ("said", "n", "error"), answer, nothing, nothing, answer]
    assert [row[-3:] for row in out.values] == added
    assert [out[cell].number_format for cell in ("C4", "D4", "E4")] == ["000", "0%", "0"]
    assert (out["K4"].data_type, Path("in.xlsx").read_bytes()) == ("s", before)
    run(*arguments("in.xlsx", "out.csv"))
    assert read("out.csv")[3][:7] == [
        "很好",
        "007",
        "7",
        "0.15",
        "13800138000123",
        "2024-01-02",
        "2024-01-02 03:04:00",
    ]
    assert read("out.csv")[3][10] == "'=1+1"


def test_the_models_text_is_never_a_formula(stand_in):
    write_csv("很好，下次还来", "-5", *(f"[{formula}" for formula in FORMULAS))
    for to in ("out.csv", "out.xlsx"):
        assert run(*arguments("in.csv", to), "--rows-per-prompt", 20).returncode == 0
    cells = [row[2] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=4)]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
        (f, "s", None) for f in FORMULAS
    ]
    start = (
        "\ufeffid,text,said,n,error\r\n007,很好，下次还来,很好，下次还来,-1,\r\n007,-5,-5,-1,\r\n"
    )
    assert Path("out.csv").read_bytes().startswith(start.encode())
    assert [row[2] for row in read("out.csv")[3:8]] == [f"'{one}" for one in FORMULAS[:5]]
    assert (read("out.xlsx")[1][0], len(stand_in.prompts), History().totals()) == ("007", 1, (1, 1))


def test_json_lines_become_columns():
    Path("in.jsonl").write_text(
        '{"text": "a", "id": 12345678901234567890}\n{"text": "b", "tags": ["\\ud83d"]}'
    )
    assert run(*arguments("in.jsonl", "out.xlsx")).returncode == 0
    assert read("out.xlsx") == [
        ["text", "id", "tags", "said", "n", "error"],
        ["a", "12345678901234567890", None, "a", -1, None],
        ["b", None, '["?"]', "b", -1, None],
    ]


def test_what_does_not_fit_a_cell_is_never_cut_in_silence(stand_in):
    write_csv("x" * 40_000)
    assert "does not fit a sheet" in run(*arguments("in.csv", "out.xlsx")).stderr
    write_csv("a")
    stand_in.respond(answering(lambda prompt: {"said": "x" * 40_000, "n": 1}))
    for to in ("out.xlsx", "out.csv"):
        run(*arguments("in.csv", to))
    assert "is cut at 32,767" in read("out.xlsx")[1][-1]
    assert (read("out.csv")[1][2:], len(stand_in.prompts)) == (["x" * 40_000, "1", ""], 1)


@pytest.mark.parametrize("to", ["out.csv", "out.xlsx"])
def test_a_rerun_finishes_its_file_but_never_replaces_the_users(stand_in, to):
    write_csv("a", "b")
    assert run(*arguments("in.csv", to), "--max-credits", 1).returncode == 1
    assert (read(to)[1][2], "not sent" in read(to)[2][-1]) == ("a", True)
    assert (run(*arguments("in.csv", to)).returncode, read(to)[2][2]) == (0, "b")
    Path(to).write_text("my own work")
    write_csv("a", "b", "c")
    done = run(*arguments("in.csv", to))
    assert (done.returncode, "was edited" in done.stderr, len(stand_in.prompts)) == (1, True, 2)
    assert Path(to).read_text() == "my own work"


@pytest.mark.parametrize("trouble", ["edited", "locked"])
def test_a_file_that_is_edited_or_locked_during_the_run_is_kept(stand_in, monkeypatch, trouble):
    def locked(*paths):
        raise PermissionError

    def answer(prompt):
        wait_for(Path("out.csv").exists)
        if trouble == "edited":
            Path("out.csv").write_text("my own work")
        else:
            monkeypatch.setattr("lingxi_sdk.table.output.retry_while_locked", locked)
        return text('{"said": "a", "n": 1}')

    write_csv("a")
    stand_in.respond(answer)
    done = run(*arguments("in.csv", "out.csv"))
    assert (done.returncode, "out (1).csv" in done.stderr, read("out (1).csv")[1][2]) == (
        0,
        True,
        "a",
    )
    assert read("out.csv")[-1][-1] == (
        "my own work" if trouble == "edited" else "Not answered yet."
    )
    assert sorted(os.listdir()) == ["in.csv", "in.csv.journal", "out (1).csv", "out.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize(
    ("stop", "answers"),
    [("SIGINT", ["held", "b", None]), ("SIGTERM", [None, "b", None]), ("SIGKILL", None)],
)
def test_a_stop_leaves_a_usable_file_and_the_same_command_finishes_it(stand_in, stop, answers):
    gate, echo = threading.Event(), answering(lambda prompt: {"said": prompt.strip("[]"), "n": 1})
    stand_in.respond(lambda prompt: ("[held" not in prompt or gate.wait(60)) and echo(prompt))
    write_csv("held", "b", "held too", "d")
    command = [sys.executable, "-m", "lingxi_sdk", *arguments("in.csv", "out.xlsx"), "-w", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(stand_in.prompts) == 3 and Path("out.xlsx").exists(), 60)
        process.send_signal(getattr(signal, stop))
        any("Waiting" in line for line in process.stderr)
        gate.set()
        process.communicate()
    held, b, _, d = (row[2] for row in read("out.xlsx")[1:])
    assert answers is None or [held, b, d] == answers
    run(*arguments("in.csv", "out.xlsx"))
    assert ([row[2] for row in read("out.xlsx")][2::2], len(stand_in.prompts)) == (["b", "d"], 4)
