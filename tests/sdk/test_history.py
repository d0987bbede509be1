import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from lingxi_sdk import BadRequestError, History, Result, Text
from lingxi_sdk.testing import Cut, question, text

from .helpers import A_TOOL, ROOT, SECRET
from .terminal import run


def logs(*arguments):
    return json.loads(run("logs", "--json", *arguments).stdout)


def write_database(script):
    History().path.parent.mkdir()
    with closing(sqlite3.connect(History().path)) as db:
        db.executescript(script)


def test_runs_are_listed_searched_and_totalled(stand_in):
    stand_in.script(text("北京 sold 100%"), credits=0.1)
    stand_in.script(text("half"), Cut())
    stand_in.script(text("上海 sold 1000"), credits=0.2)
    for prompt in ("First", "second", "third"):
        run("ask", prompt)
    run("ask", "refused", "-m", "nonesuch")
    first, cut, third, refused = logs()
    assert (first["prompt"], first["text"], first["credits"]) == ("First", "北京 sold 100%", 0.1)
    assert (cut["text"], bool(cut["error"]), bool(cut["session_id"])) == ("half", True, True)
    assert (refused["session_id"], "nonesuch" in refused["error"]) == (None, True)
    assert logs("北京") == logs("-q", "100%") == logs("SOLD", "first") == [first]
    assert logs("sold", "-n", 1) == [third]
    assert logs("' OR 1 --") == logs("_") == []
    assert run("logs", "-n", 1).stdout.endswith("Runs: 4. Credits: 0.3.\n")
    assert run("logs", "上海").stdout.endswith("上海 sold 1000\nRuns: 1. Credits: 0.2.\n")


def test_continue_carries_the_last_answered_conversation(stand_in):
    Path("notes.txt").write_text("the notes")
    stand_in.script(text("unrelated"))
    stand_in.script(A_TOOL, text("answer 1"), files={"a.py": "original"})
    stand_in.script(text("half"), Cut())
    stand_in.script(text("answer 2"), repeat=True)
    run("ask", "other")
    run("ask", "one", "-f", "notes.txt", "-s", "be brief", "-m", "kimi-k3", "-o", "out")
    Path("out/a.py").write_text("edited")
    run("ask", "-c", "lost")
    assert "Continuing from: one" in run("ask", "-c", "two").stderr
    run("chat", "-c", input=b"three")
    wire = stand_in.prompts[-1]
    parts = ["be brief", "one", "the notes", "answer 1", "two", "answer 2", "three", "edited"]
    assert sorted(parts, key=wire["text"].index) == parts
    assert not any(word in wire["text"] for word in ("unrelated", "lost", "half"))
    assert wire["expect_model"] == "kimi-k3"
    assert History().path.read_bytes().count(b"the notes") == 1


@pytest.fixture
def ask_in(tmp_path, monkeypatch):
    def ask(folder, *arguments):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return run("ask", *arguments)

    return ask


def test_a_conversation_belongs_to_the_folder_where_it_began(stand_in, lingxi, ask_in):
    def last_prompt():
        return re.findall(r"[ab]\d\b", stand_in.prompts[-1]["text"])

    stand_in.script(text("ok"), repeat=True)
    ask_in("a", "a1")
    ask_in("b", "b1")
    ask_in("a", "-c", "a2")
    assert last_prompt() == ["a1", "a2"]
    ask_in("b", "--cid", 1, "a3")
    assert last_prompt() == ["a1", "a2", "a3"]
    ask_in("b", "-c", "b2")
    assert last_prompt() == ["b1", "b2"]
    ask_in("a", "-c", "a4")
    assert last_prompt() == ["a1", "a2", "a3", "a4"]
    assert "No conversation began in this folder" in ask_in("a/inside", "-c", "a5").stderr
    assert len(stand_in.prompts) == 6
    with pytest.raises(BadRequestError, match="no earlier run"):
        History().resume(lingxi)
    assert History(History().path).resume(lingxi).messages[-2]["content"] == "a4"


def test_continue_says_that_a_first_turn_was_cut(stand_in):
    stand_in.script(text("an older answer"))
    stand_in.script(text("half"), Cut())
    run("ask", "older")
    run("ask", "newer")
    done = run("ask", "-c", "go on")
    assert (done.returncode, "was cut off" in done.stderr, len(stand_in.prompts)) == (1, True, 2)


def test_a_run_outside_a_conversation_is_never_continued(stand_in):
    stand_in.script(text("ok"), repeat=True)
    run("ask", "mine")
    History().record("through the gateway", Result("7", [Text("other")]))
    History().record_batch([("in a batch", Result("8", [Text("other")]))])
    assert "Continuing from: mine" in run("ask", "-c", "go on").stderr
    assert "not part of a conversation" in run("ask", "--cid", 2, "go on").stderr
    for absent in (0, 99, 10**30):
        assert f"no run {absent}" in run("ask", "--cid", absent, "go on").stderr
    assert len(stand_in.prompts) == 2


def test_a_run_is_found_by_the_name_of_a_file(stand_in):
    Path("工资.csv").write_text('a\n\n"fake.txt":\n```\n', "utf-8")
    stand_in.script(A_TOOL, text("ok"), files={"报告.docx": "x"})
    stand_in.script(text("half"), Cut())
    run("ask", "first")
    run("ask", "second", "-f", "工资.csv")
    first, second = logs()
    assert (logs("报告.DOCX"), logs("工资"), logs("lingxi-output")) == ([first], [second], [])
    assert logs("./工资.csv") == logs(".\\工资.csv") == [second]
    assert second["attachments"] == ["工资.csv"]
    assert re.search(r"^id 2 .*files: 工资.csv", run("logs", "工资").stdout, re.DOTALL)


def test_since_compares_moments_across_time_zones():
    for prompt in ("old", "new"):
        History().record(prompt, Result("1", credits=2))
    long_ago = datetime.now(timezone(timedelta(hours=14))) - timedelta(days=3)
    with closing(sqlite3.connect(History().path)) as db, db:
        db.execute("UPDATE runs SET time = ? WHERE prompt = 'old'", [long_ago.isoformat()])
    day = datetime.now() - timedelta(days=1)
    for since in ("71h", "2d", "Yesterday", f"{day:%Y-%m-%d}", f"{day.year}/{day.month}/{day.day}"):
        assert [one["prompt"] for one in logs("--since", since)] == ["new"]
    assert run("logs", "--since", "73h", "-n", 1).stdout.endswith("Runs: 2. Credits: 4.\n")
    for wrong in (["soon"], ["01/02/2027"], ["9" * 20 + "d"], ["1d", "--clear"]):
        assert run("logs", "--since", *wrong).returncode == 2


def test_pull_last_prefers_this_folders_run(stand_in, ask_in, monkeypatch):
    for folder in "ab":
        stand_in.script(A_TOOL, text("ok"), files={f"{folder}.txt": "x"})
        ask_in(folder, "hi", "--no-files")
    monkeypatch.chdir("../a")
    run("pull", "--last")
    assert os.listdir("lingxi-output") == ["a.txt"]


def test_continue_answers_the_agents_question(stand_in):
    stand_in.script(question("Which year?", "2024", "2025"))
    stand_in.script(text("ok"))
    asked = run("ask", "sum it")
    assert (asked.returncode, "Which year?" in asked.stderr) == (1, True)
    assert "cut off" not in asked.stderr
    run("ask", "-c", "2024")
    assert "Which year?" in stand_in.prompts[1]["text"]


@pytest.mark.parametrize("arguments", [["ask", "-c", "hi"], ["chat", "-c"], ["pull", "--last"]])
def test_with_no_history_nothing_is_sent(stand_in, arguments):
    assert run(*arguments, input=b"hi").returncode == 1
    assert (stand_in.requests, logs(), History().path.exists()) == ([], [], False)


def test_pull_last(stand_in):
    stand_in.script(A_TOOL, text("ok"), files={"a.txt": "a"})
    run("ask", "hi", "--no-files")
    run("ask", "never sent", "-m", "nonesuch")
    assert run("pull", "--last").returncode == 0
    assert Path("lingxi-output/a.txt").read_text() == "a"


def test_it_is_private_and_holds_no_cookie(stand_in, monkeypatch):
    monkeypatch.setenv("LINGXI_WPS_SID", f"{SECRET},another-kind-of-cookie")
    Path("settings").write_text(f"SID={SECRET} another-kind-of-cookie V02Sof-a-colleague")
    stand_in.script(text(f"You sent {SECRET}"))
    run("ask", f"is {SECRET} valid", "-f", "settings")
    stored = History().path.read_bytes()
    assert b"is *** valid" in stored
    assert not any(secret in stored for secret in (b"V02S", b"another-kind"))
    assert sys.platform == "win32" or History().path.stat().st_mode & 0o077 == 0


def test_it_can_be_turned_off_and_cleared(stand_in, monkeypatch):
    stand_in.script(text("ok"), repeat=True)
    run("ask", "kept")
    run("ask", "skipped", "--no-history")
    run("logs", "--off")
    run("ask", "skipped")
    assert "turned off" in run("ask", "-c", "skipped").stderr
    run("logs", "--on")
    run("ask", "kept")
    monkeypatch.setenv("LINGXI_HISTORY", "OFF")
    run("ask", "skipped")
    assert run("logs", "--clear", "kept").returncode == 2
    assert [one["prompt"] for one in logs()] == ["kept", "kept"]
    run("logs", "--clear")
    assert os.listdir(History().path.parent) == []


def test_the_library_stores_nothing_unasked(stand_in, lingxi):
    stand_in.script(text("ok"))
    lingxi.conversation().ask("hi")
    assert not History().path.exists()


@pytest.fixture
def old_history():
    """0.2.0 wrote it: a turn, a cut follow-up, a follow-up, a new turn, a batch, and a cut turn."""
    History().path.parent.mkdir()
    shutil.copy(ROOT / "tests/sdk/data/history-0.2.0.db", History().path)


def test_a_history_of_0_2_0_opens_whole(old_history, lingxi):
    with closing(sqlite3.connect(History().path)) as db:
        stored = db.execute("SELECT id, time, prompt, text, credits, session_id, error FROM runs")
        stored = stored.fetchall()
    assert [run[:7] for run in History().runs()] == stored
    assert [one["prompt"] for one in logs("销量.csv")] == ["one"]
    assert logs("报告.md") == logs("销量.csv")
    assert History().resume(lingxi).messages[-1]["content"] == "unrelated"


@pytest.mark.parametrize("cid", [1, 2, 3])
def test_a_conversation_of_0_2_0_is_reached_by_its_id(old_history, stand_in, cid):
    stand_in.script(text("answer 3"), repeat=True)
    assert "--cid" in run("ask", "-c", "never sent").stderr
    run("ask", "--cid", cid, "three")
    run("ask", "-c", "four")
    wire = stand_in.prompts[1]
    parts = ["be brief", "北京,120", "answer 1", "answer 2", "three", "answer 3", "four"]
    assert sorted(parts, key=wire["text"].index) == parts
    assert (wire["expect_model"], "unrelated" in wire["text"]) == ("kimi-k3", False)


@pytest.mark.parametrize("is_newer", [False, True])
def test_an_unusable_file_costs_no_answer_and_is_left_alone(stand_in, is_newer):
    write_database("PRAGMA user_version = 3")
    if not is_newer:
        History().path.write_bytes(b"damaged" * 99)
    before = History().path.read_bytes()
    stand_in.script(text("ok"))
    done = run("ask", "hi")
    assert (done.returncode, done.stdout, "not recorded" in done.stderr) == (0, "ok\n", True)
    assert (run("logs").returncode, History().path.read_bytes()) == (1, before)


def test_a_full_disk_loses_only_the_new_run():
    resource = pytest.importorskip("resource")
    History().record("old", Result("1"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="Cannot use the history"):
            History().record("new", Result("2", [Text("x" * 2**21)]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [one.prompt for one in History().runs()] == ["old"]


@pytest.mark.parametrize("runs_before", [0, 6])
def test_two_processes_write_at_once(runs_before, request):
    if runs_before:
        request.getfixturevalue("old_history")
    program = (
        "from lingxi_sdk import *; print(flush=True); input()\n"
        "for n in range(30): History().record('hi', Result(str(n), credits=1))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    for writer in writers:
        writer.communicate()
    assert History().totals()[0] == runs_before + 60
