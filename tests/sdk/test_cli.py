import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console

from lingxi_sdk import History, stored_login
from lingxi_sdk.cli.terminal_markdown import TerminalMarkdown
from lingxi_sdk.cli.view import Passage
from lingxi_sdk.testing import Cut, Pause, reasoning, text, tool

from .helpers import A_TOOL, SECRET, lingxi_command, wait_for
from .terminal import Terminal, run

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m &#27;[2J [link](http://a.test) <http://a.test/%1B%5B2J>"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_demo(monkeypatch, language):
    monkeypatch.setenv("LINGXI_LANG", language)
    shown = run("demo").stdout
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
    printed = run("ask", "--json", "hi").stdout
    fields = json.loads(printed)
    assert (fields["text"], fields["credits"]) == (HOSTILE, 2)
    assert Path(fields["files"][0]["path"]).read_text() == "a"
    assert not re.search("[\x1b\x9b]", printed)


def test_a_cut_off_answer_fails_in_one_line(stand_in):
    stand_in.script(text("half"), Cut(), repeat=True)
    done = run("ask", "hi")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "half\n", 1)
    assert re.search(r"cut off.* lingxi pull \d+$", done.stderr)
    fields = json.loads(run("ask", "--json", "hi").stdout)
    assert (fields["error"]["state"], fields["partial"]["text"]) == ("transport", "half")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask"], "empty"),
        (["ask", "hi", "-f", "~absent.txt"], "~absent.txt"),
        (["serve", "-o", __file__], "is a file"),
        (["ask", "hi", "-m", "kimi"], "kimi-k3"),
        (["ask", "hi", "-e", "huge"], "huge"),
        (["ask", "hi", "--timeout", "0"], "timeout"),
        (["ask", "hi", "--schema", "absent.json"], "absent.json"),
        (["ask", "hi", "--schema", "{type: object}"], "not JSON"),
        (["ask", "-f", __file__, ".", "is", "wrong"], "before -f"),
        (["ask", "-f", __file__, "."], "before -f"),
        (["ask", "hi", "-f", __file__, "typo.py", __file__], "no file typo.py"),
        (["pull"], "--last"),
    ],
)
def test_errors_are_one_line(stand_in, arguments, cause):
    done = run(*arguments)
    assert done.returncode in (1, 2)
    assert re.fullmatch(f"lingxi: .*{cause}.*\n", done.stderr)
    assert stand_in.prompts == []


def test_a_missing_file_fails_and_pull_gets_it(stand_in):
    stand_in.script(A_TOOL, text("kept"), files={"a.txt": "a"})
    stand_in.reply("download", 403, times=1)
    done = run("ask", "hi")
    assert (done.returncode, done.stdout) == (3, "kept\n")
    assert run("pull", re.search(r"pull\('(\d+)", done.stderr)[1]).returncode == 0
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


def test_piped_text_that_is_cut_inside_a_character_is_refused(stand_in):
    done = run("ask", "sum", input="城市\n北京".encode()[:-1])
    assert (done.returncode, "cut" in done.stderr, stand_in.prompts) == (1, True, [])


def test_an_encoding_other_than_utf8_is_named(stand_in):
    stand_in.script(text("ok"))
    Path("a.csv").write_text("姓名,年齡\n張三,18\n", "big5")
    notes = run("ask", "-f", "a.csv", input="id,name\n1,张三".encode("gbk")).stderr
    assert notes == "stdin was read as GBK.\na.csv was read as Big5.\n"


def test_a_named_encoding_is_for_files_and_the_pipe(stand_in):
    stand_in.script(text("ok"))
    Path("a.csv").write_text("서울", "cp949")
    run("ask", "-f", "a.csv", "--encoding", "cp949", input="부산".encode("cp949"))
    assert stand_in.prompts[0]["text"].startswith('부산\n\n"a.csv":\n```\n서울')


@pytest.mark.parametrize(
    "files", [["-f", "*.py", "*.md"], ["-fa.py", "b.md"], ["--file=a.py", "b.md"]]
)
def test_no_file_name_becomes_a_word_of_the_prompt(stand_in, files):
    stand_in.script(text("ok"))
    for name in ("a.py", "b.md"):
        Path(name).write_text("x")
    run("ask", "review", *files)
    assert re.match(r'review\s+"a.py":.*"b.md":', stand_in.prompts[0]["text"], re.DOTALL)


def test_a_prompt_is_sent_as_typed_on_windows_too(stand_in, monkeypatch):
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setenv("API_KEY", "secret")
    Path("a.py").touch()
    stand_in.script(text("ok"))
    run("ask", "why is $API_KEY or %API_KEY% empty in", "*.py", "--no-files")
    assert stand_in.prompts[0]["text"] == "why is $API_KEY or %API_KEY% empty in *.py"


@pytest.mark.parametrize(
    "line",
    ["review -f a.py b.py", "-f a.py b.py review", "review -f *.py", "-f a.py review -f b.py"],
)
def test_all_the_paths_after_f_are_attached(stand_in, line):
    for name in ("a.py", "b.py"):
        Path(name).write_text("x")
    stand_in.script(text("ok"))
    run("ask", "--no-files", *line.split())
    assert stand_in.prompts[0]["text"].split() == [
        *("review", '"a.py":', "```", "x", "```", '"b.py":', "```", "x", "```")
    ]


def test_a_schema_prints_the_json_alone(stand_in):
    Path("s.json").write_text('{"required": ["n"], "type": "object"}', "utf-16")
    stand_in.script(text('Here:\n```json\n{"n": 1}\n```'))
    stand_in.script(text("{}"))
    assert json.loads(run("ask", "hi", "--schema", "s.json").stdout) == {"n": 1}
    done = run("ask", "hi", "--schema", "s.json")
    assert (done.returncode, "schema" in done.stderr, "cut off" in done.stderr) == (1, True, False)


def test_a_timeout_ends_the_run(stand_in):
    stand_in.script(Pause())
    done = run("ask", "hi", "--timeout", "0.2")
    assert (done.returncode, "timeout" in done.stderr) == (1, True)


@pytest.mark.parametrize("options", [["--no-files"], []])
def test_files_that_stay_in_the_sandbox_come_with_a_pull_command(stand_in, options):
    stand_in.script(A_TOOL, text("ok"), files={"/home/lingxi/workspace/报告/a.md": "a"})
    command = re.search(r"lingxi (pull \d+)", run("ask", "hi", *options).stderr)[1]
    assert run(*command.split()).returncode == 0
    assert Path("lingxi-output/报告/a.md").read_text() == "a"


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_an_open_stdin_and_an_interrupt_are_explained(stand_in):
    stand_in.script(text("half"), Pause())
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-m", "lingxi_sdk", "ask", "hi"]
    with subprocess.Popen(command, **pipes) as process:
        assert b"--no-stdin" in process.stderr.readline()
        process.stdin.close()
        wait_for(lambda: stand_in.prompts)
        process.send_signal(signal.SIGINT)
        [session_id] = re.findall(r"lingxi pull (\d+)", process.stderr.read().decode())
    assert (process.returncode, History().last_session_id()) == (130, session_id)


def test_json_reports_an_error_that_comes_before_the_run():
    assert json.loads(run("ask", "--json", "hi").stdout)["error"]["state"] == "session_dead"


def test_the_terminal_shows_the_run_and_no_escape_from_the_model(stand_in):
    hostile_tool = tool("c_execute_code", {"code": HOSTILE, "brief": HOSTILE}, HOSTILE, 0.5)
    answer = text("**bold** List<String>", Pause(0.2), HOSTILE)
    stand_in.script(reasoning("thinking", HOSTILE), hostile_tool, answer, files={"a": "a"})
    with Terminal("ask", "hi") as terminal:
        assert terminal.wait_for_exit() == 0
    screen = terminal.raw
    assert "\x1b[2mthinking" in screen
    assert "\x1b[1mbold\x1b[0m List<String>" in screen
    assert not re.search(r"\x1b\]|\x1b\[2J|\x07|\x9b", screen)


def rendered(markdown):
    console = Console(file=io.StringIO(), width=80)
    console.print(TerminalMarkdown(markdown))
    return console.file.getvalue()


@pytest.mark.parametrize(("columns", "lines"), [(3, 2), (5, 3), (6, 6), (8, 8)])
def test_a_wide_table_keeps_its_numbers_whole(columns, lines):
    numbers = [f"123,456,78{digit}.5" for digit in range(columns - 1)]
    cells = ["名称"] * columns, ["-"] * columns, [*numbers, "很长的中文备注" * 2]
    shown = rendered("\n".join(f"|{'|'.join(row)}|" for row in cells))
    assert set(numbers) <= set(shown.split())
    assert (shown.count("注"), len(shown.strip().splitlines())) == (2, lines)


def test_a_paragraph_is_finished_only_at_a_blank_line_outside_code():
    passage = Passage(is_reasoning=False)
    passage.pieces.append("one\n\n```\na\n\nb\n")
    assert passage.settle() == "one\n"
    passage.pieces.append("```\n\n- item\n\n  more\nend")
    assert passage.settle() == "```\na\n\nb\n```\n"
    assert passage.rest() == "- item\n\n  more\nend"


def test_models_and_credits(stand_in, monkeypatch):
    assert re.search(r"^kimi-k3 +0.10x  low,high,max$", run("models").stdout, re.M)
    assert run("credits").stdout == "500\n"
    monkeypatch.setenv("LINGXI_WPS_SID", "dead,alive")
    stand_in.refuse("balance", "session_dead", wps_sid="dead")
    done = run("credits")
    assert (done.returncode, done.stdout) == (1, "#2 500\n")


def test_login_checks_stores_and_forgets(stand_in, monkeypatch):
    monkeypatch.delenv("LINGXI_WPS_SID")
    stand_in.refuse("account", "session_dead", wps_sid="dead")
    assert run("login", input=b"Cookie: a=1; wps_sid=one\r\n").returncode == 0
    assert run("login", input=b"dead").returncode == 1
    assert run("login", "--add", input=b"two").returncode == 0
    assert stored_login() == ["one", "two"]
    [stored] = Path(os.environ["LINGXI_CONFIG_DIR"]).iterdir()
    assert sys.platform == "win32" or stored.stat().st_mode & 0o077 == 0
    run("logout")
    assert "No cookie is set" in run("credits").stderr


def test_login_hides_what_is_typed(stand_in):
    with Terminal("login") as terminal:
        terminal.wait_until(lambda: terminal.screen.endswith("wps_sid:"))
        terminal.type(SECRET + "\n")
        assert (terminal.wait_for_exit(), stored_login()) == (0, [SECRET])
    assert SECRET not in terminal.raw


def test_help_has_the_exit_statuses_and_the_keys():
    assert "  3    A file could not be downloaded" in lingxi_command("ask", "--help").stdout
    assert "  Alt-Enter   Start a new line" in lingxi_command("chat", "--help").stdout
