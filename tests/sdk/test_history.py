import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lingxi_sdk import History, Result, Text
from lingxi_sdk.testing import Cut, question, text

from .helpers import A_TOOL, SECRET
from .terminal import run

FORMAT_1 = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, prompt TEXT NOT NULL, text TEXT NOT NULL,
    credits REAL, session_id TEXT, error TEXT, files TEXT NOT NULL,
    last_message TEXT, conversation TEXT
);
CREATE TABLE messages (key TEXT PRIMARY KEY, previous TEXT, message TEXT NOT NULL);
INSERT INTO runs VALUES (1, '2027-01-02T15:04:05+08:00', 'hi', 'hello', 0.5, '7', NULL, '["a"]',
    'k2', '{"version": 1, "files": {}, "options": {"model": "kimi-k3"}}');
INSERT INTO messages VALUES ('k1', NULL, '{"role": "user", "content": "hi"}'),
    ('k2', 'k1', '{"role": "assistant", "content": "hello"}');
PRAGMA user_version = 1;
"""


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


def test_continue_carries_the_last_answered_conversation(stand_in, monkeypatch):
    Path("notes.txt").write_text("the notes")
    stand_in.script(text("unrelated"))
    stand_in.script(A_TOOL, text("answer 1"), files={"a.py": "original"})
    stand_in.script(text("half"), Cut())
    stand_in.script(text("answer 2"), repeat=True)
    run("ask", "other")
    run("ask", "one", "-f", "notes.txt", "-s", "be brief", "-m", "kimi-k3", "-o", "out")
    Path("out/a.py").write_text("edited")
    monkeypatch.chdir("out")
    run("ask", "-c", "lost")
    assert "Continuing from: one" in run("ask", "-c", "two").stderr
    run("chat", "-c", input=b"three")
    wire = stand_in.prompts[-1]
    parts = ["be brief", "one", "the notes", "answer 1", "two", "answer 2", "three", "edited"]
    assert sorted(parts, key=wire["text"].index) == parts
    assert not any(word in wire["text"] for word in ("unrelated", "lost", "half"))
    assert wire["expect_model"] == "kimi-k3"
    assert History().path.read_bytes().count(b"the notes") == 1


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


def test_format_1_opens(lingxi):
    write_database(FORMAT_1)
    assert [(one.text, one.credits, one.files) for one in History().runs()] == [
        ("hello", 0.5, ["a"])
    ]
    assert [message["content"] for message in History().resume(lingxi).messages] == ["hi", "hello"]


@pytest.mark.parametrize("is_newer", [False, True])
def test_an_unusable_file_costs_no_answer_and_is_left_alone(stand_in, is_newer):
    write_database("PRAGMA user_version = 2")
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


def test_two_processes_write_at_once():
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
    assert History().totals() == (60, 60)
