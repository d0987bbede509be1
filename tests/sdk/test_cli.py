import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lingxi_sdk import stored_login
from lingxi_sdk.cli.transcript import Transcript
from lingxi_sdk.cli.view import Passage
from lingxi_sdk.testing import Cut, Pause, frame, reasoning, text, tool

from .helpers import A_TOOL, SECRET, endpoints, lingxi_command, wait_for

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m &#27;[2J [link](http://a.test) <http://a.test/%1B%5B2J>"
DOCTOR_RUN = tool("c_execute_code", {"code": "print(6 * 7)"}, "42\n"), text("It is ", "42.")


def in_a_terminal(*arguments, typed=b""):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "lingxi_sdk", *arguments]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
        os.close(theirs)
        screen = b""
        try:
            while chunk := os.read(ours, 4096):
                screen += chunk
                if typed and screen.endswith(b": "):
                    typed = typed[os.write(ours, typed) :]
        except OSError:
            pass  # Linux reports the other side's exit as an error.
    os.close(ours)
    return process.returncode, screen.decode()


@pytest.mark.parametrize("language", ["en", "zh"])
def test_demo(monkeypatch, language):
    monkeypatch.setenv("LINGXI_LANG", language)
    shown = lingxi_command("demo").stdout
    assert "stand-in" in shown
    program = [sys.executable, "lingxi-output/merge_sort.py"]
    assert subprocess.check_output(program, text=True).strip() in shown


def test_piped_ask_prints_the_answer_alone(stand_in):
    stand_in.script(reasoning("hm"), A_TOOL, text("答案 😀"), files={"a.txt": "a"})
    Path("b.csv").write_bytes("姓名,年龄\r\n".encode("gbk"))
    done = lingxi_command("ask", "sum", "this", "-f", "b.csv", "-e", "HIGH", input=b"1,2")
    assert (done.returncode, done.stdout) == (0, "答案 😀\n")
    assert "a.txt" in done.stderr
    [wire] = stand_in.prompts
    assert wire["text"].startswith('sum this\n\n1,2\n\n"b.csv":\n```\n姓名,年龄\n')
    assert wire["reasoning_effort"] == "high"


def test_json(stand_in):
    stand_in.script(A_TOOL, text(HOSTILE), files={"a.txt": "a"}, credits=2)
    printed = lingxi_command("ask", "--json", "hi").stdout
    fields = json.loads(printed)
    assert (fields["text"], fields["credits"]) == (HOSTILE, 2)
    assert Path(fields["files"][0]["path"]).read_text() == "a"
    assert not re.search("[\x1b\x9b]", printed)


def test_a_cut_off_answer_fails_in_one_line(stand_in):
    stand_in.script(text("half"), Cut(), repeat=True)
    done = lingxi_command("ask", "hi")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "half\n", 1)
    assert "cut off" in done.stderr
    fields = json.loads(lingxi_command("ask", "--json", "hi").stdout)
    assert (fields["error"]["state"], fields["partial"]["text"]) == ("transport", "half")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask"], "empty"),
        (["ask", "hi", "-f", "~absent.txt"], "~absent.txt"),
        (["serve", "-o", __file__], "is a file"),
        (["ask", "hi", "-m", "kimi"], "kimi-k3"),
        (["ask", "hi", "-e", "huge"], "huge"),
        (["doctor", "--record", "a.json"], "--live"),
        (["doctor", "--live", "--record", "."], "exists"),
    ],
)
def test_errors_are_one_line(stand_in, arguments, cause):
    done = lingxi_command(*arguments)
    assert done.returncode in (1, 2)
    assert re.fullmatch(f"lingxi: .*{cause}.*\n", done.stderr)
    assert stand_in.prompts == []


def test_a_missing_file_fails_and_pull_gets_it(stand_in):
    stand_in.script(A_TOOL, text("kept"), files={"a.txt": "a"})
    stand_in.reply("download", 403, times=1)
    done = lingxi_command("ask", "hi")
    assert (done.returncode, done.stdout) == (3, "kept\n")
    assert lingxi_command("pull", re.search(r"pull\('(\d+)", done.stderr)[1]).returncode == 0
    assert Path("lingxi-output/a.txt").read_text() == "a"


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("command", ["ask", "pull"])
def test_a_signal_during_a_download_keeps_the_answer_and_leaves_no_draft(stand_in, lingxi, command):
    stand_in.script(A_TOOL, text("kept"), files={"a.txt": "12345"}, repeat=True)
    stand_in.reply("download", 200, b"123", {"Content-Length": "5"})
    argument = lingxi.ask("hi", output_dir=None).session_id
    words = [sys.executable, "-m", "lingxi_sdk", command, argument]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        wait_for(lambda: list(Path().glob("*/*.part")))
        process.terminate()
        assert process.stdout.read() == {"ask": b"kept\n", "pull": b""}[command]
    assert (process.returncode, os.listdir("lingxi-output")) == (143, [])


def test_json_reports_an_error_that_comes_before_the_run():
    assert (
        json.loads(lingxi_command("ask", "--json", "hi").stdout)["error"]["state"] == "session_dead"
    )


def test_the_terminal_shows_the_run_and_no_escape_from_the_model(stand_in):
    hostile_tool = tool("c_execute_code", {"code": HOSTILE, "brief": HOSTILE}, HOSTILE, 0.5)
    answer = text("**bold** List<String>", Pause(0.2), HOSTILE)
    stand_in.script(reasoning("thinking", HOSTILE), hostile_tool, answer, files={"a": "a"})
    status, screen = in_a_terminal("ask", "hi")
    assert status == 0
    assert "\x1b[2mthinking" in screen
    assert "\x1b[1mbold\x1b[0m List<String>" in screen
    assert not re.search(r"\x1b\]|\x1b\[2J|\x07|\x9b", screen)


def test_a_passage_settles_only_at_a_gap_outside_code():
    passage = Passage(is_reasoning=False)
    passage.pieces.append("one\n\n```\na\n\nb\n")
    assert passage.settle() == "one\n"
    passage.pieces.append("```\n\n- item\n\n  more\nend")
    assert passage.settle() == "```\na\n\nb\n```\n"
    assert passage.rest() == "- item\n\n  more\nend"


def test_chat(stand_in):
    stand_in.script(text("first answer"))
    stand_in.script(Cut())
    stand_in.script(text("more"), repeat=True)
    done = lingxi_command("chat", input="one\nlost\ntwo\n/new\n第三轮\n/exit\nmore".encode("gbk"))
    assert (done.returncode, done.stdout) == (1, "first answer\nmore\nmore\n")
    texts = [wire["text"] for wire in stand_in.prompts]
    assert "first answer" in texts[2]
    assert "lost" not in texts[2]
    assert texts[3].startswith("第三轮")


def test_models_and_credits(stand_in, monkeypatch):
    assert re.search(r"^kimi-k3 +0.10x  low,high,max$", lingxi_command("models").stdout, re.M)
    assert lingxi_command("credits").stdout == "500\n"
    monkeypatch.setenv("LINGXI_WPS_SID", "dead,alive")
    stand_in.refuse("balance", "session_dead", wps_sid="dead")
    done = lingxi_command("credits")
    assert (done.returncode, done.stdout) == (1, "#2 500\n")


def test_login_checks_stores_and_forgets(stand_in, monkeypatch):
    monkeypatch.delenv("LINGXI_WPS_SID")
    stand_in.refuse("account", "session_dead", wps_sid="dead")
    assert lingxi_command("login", input=b"Cookie: a=1; wps_sid=one\r\n").returncode == 0
    assert lingxi_command("login", input=b"dead").returncode == 1
    assert lingxi_command("login", "--add", input=b"two").returncode == 0
    assert stored_login() == ["one", "two"]
    [stored] = Path(os.environ["LINGXI_CONFIG_DIR"]).iterdir()
    assert sys.platform == "win32" or stored.stat().st_mode & 0o077 == 0
    lingxi_command("logout")
    assert "No cookie is set" in lingxi_command("credits").stderr


def test_login_hides_what_is_typed(stand_in):
    status, screen = in_a_terminal("login", typed=SECRET.encode() + b"\n")
    assert (status, stored_login()) == (0, [SECRET])
    assert SECRET not in screen


def test_doctor_spends_nothing(secure, monkeypatch):
    monkeypatch.setenv("LINGXI_BASE_URL", secure.base_url)
    monkeypatch.setenv("LINGXI_WPS_SID", SECRET)
    done = lingxi_command("doctor")
    assert (done.returncode, done.stdout.count("ok  "), secure.prompts) == (0, 6, [])
    assert "socket" in endpoints(secure)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    done = lingxi_command("doctor")
    assert done.returncode == 1
    assert re.search("FAIL  TLS: .*CERTIFICATE", done.stdout)


def test_doctor_records_a_run_that_the_stand_in_replays(stand_in, lingxi):
    stand_in.script(DOCTOR_RUN, files={"doctor.txt": "42"})
    done = lingxi_command("doctor", "--live", "--record", "run.json")
    assert (done.returncode, len(stand_in.prompts)) == (0, 1), done.stdout
    recorded = Path("run.json").read_text("utf-8")
    assert not re.search(f"{SECRET}|Signature|1000000000000000", recorded)
    stand_in.replay("run.json")
    result = lingxi.ask("again")
    assert (result.text, result.files[0].path.read_text()) == ("It is 42.", "42")


def test_doctor_names_what_differs(stand_in):
    stand_in.script(DOCTOR_RUN, frame("brand.new"))
    done = lingxi_command("doctor", "--live")
    assert done.returncode == 1
    assert re.findall("FAIL .*(brand.new|downloaded)", done.stdout) == ["brand.new", "downloaded"]


def test_a_transcript_drops_ids_and_a_link_cut_across_deltas():
    transcript = Transcript()
    echo = frame("user.input", user_id=987654321, nickname="Someone")
    for one in [echo, *text("see https://s.te", "st/o?Sig=abc by 98765", "4321")]:
        transcript.tap("frame", json.dumps(one))
    assert not re.search("abc|9876|4321|Someone", transcript.dumps({}))


def test_transcript_format_1_replays(stand_in, lingxi):
    log = [{"source": "frame", "data": one} for one in [*text("old"), frame("run.end")]]
    Path("old.json").write_text(json.dumps({"version": 1, "log": log, "files": {}}), "utf-8-sig")
    stand_in.replay("old.json")
    assert lingxi.ask("hi").text == "old"
