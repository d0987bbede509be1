import runpy
import sys
from pathlib import Path

import docx
import openpyxl
import pytest

from lingxi_sdk import BadRequestError, Conversation, MissingFile, Result, Text, TransportError
from lingxi_sdk.testing import Cut, reasoning, text, tool, usage

from .helpers import A_TOOL, HOME, ROOT, SECRET, on_disk, reads_workbooks
from .terminal import run


def test_earlier_turns_and_their_code_reach_the_next_prompt(stand_in, lingxi, tmp_path):
    stand_in.script(A_TOOL, text("It is 55."), files={"a": "a"})
    stand_in.script(text("110"))
    conversation = lingxi.conversation("Be brief.", model="kimi-k3")
    conversation.ask("Sum 1 to 10")
    assert "".join(conversation.stream("Double it").text_stream) == "110"
    wire = stand_in.prompts[1]
    places = map(
        wire["text"].index, ["Be brief.", "Sum 1 to 10", "print(55)", "It is 55.", "Double it"]
    )
    assert (places := list(places)) == sorted(places)
    assert (wire["expect_model"], len(conversation.messages)) == ("kimi-k3", 5)
    assert str(tmp_path) not in wire["text"]


def test_a_failed_turn_leaves_the_history_as_it_was(stand_in, lingxi):
    stand_in.script(text("half"), Cut())
    conversation = lingxi.conversation()
    with pytest.raises(TransportError):
        conversation.ask("hi")
    assert conversation.messages == []


def test_history_past_the_models_limit_is_refused_not_cut(stand_in, lingxi):
    for model in stand_in.models:
        model["max_input_tokens"] = 5000
    stand_in.script(text("字" * 9000))
    conversation = lingxi.conversation()
    conversation.ask("hi")
    with pytest.raises(BadRequestError, match="past the 5,000"):
        conversation.ask("more")
    assert (len(stand_in.prompts), len(conversation.messages)) == (1, 2)


@pytest.fixture
def conversation(lingxi):
    return lingxi.conversation()


@pytest.fixture
def turn(stand_in, conversation):
    """Take a turn in which the agent saves `files`. Returns the prompt's text and the result."""

    def take(files=None, meanwhile=lambda: None, **options):
        stand_in.script(A_TOOL, text("ok"), files=files or {})
        with conversation.stream("Go on", **options) as stream:
            meanwhile()
            result = stream.result
        return stand_in.prompts[-1]["text"], result

    return take


def test_a_follow_up_carries_the_files_as_they_are_now(turn):
    first, _ = turn({"src/a.py": "agent's", "b.csv": "untouched"})
    (HOME / "src/a.py").write_bytes("用户改过的内容\r\n".encode("utf-8-sig"))
    (HOME / "mine.txt").write_text("never part of the conversation")
    second, _ = turn()
    third, _ = turn()
    assert "sandbox" not in first
    assert "new, empty sandbox" in second
    assert '"src/a.py":\n```\n用户改过的内容\n```' in second
    assert "agent's" not in second
    assert "never part" not in second
    assert third.count("untouched") == 1


def test_files_that_are_left_out_are_named_but_not_sent(turn, tmp_path):
    names = [".env", ".aws/config", "id_rsa", "notes.txt", "gone.txt", "link.txt", "huge.txt"]
    turn(dict.fromkeys(names, "x") | {"chart.png": b"\x89PNG\0\0"})
    for name in names[:3]:
        (HOME / name).write_text("SECRET")
    (HOME / "notes.txt").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET")
    (HOME / "huge.txt").write_text("SECRET " * 100_000)
    (HOME / "gone.txt").unlink()
    (HOME / "link.txt").unlink()
    if sys.platform != "win32":
        (tmp_path / "elsewhere").write_text("SECRET")
        (HOME / "link.txt").symlink_to(tmp_path / "elsewhere")
    prompt, result = turn()
    assert "SECRET" not in prompt
    assert {file.name for file in result.left_out} == {*names, "chart.png"}
    assert all(f'"{f.name}"' in prompt and f.name in result.file_summary for f in result.left_out)
    assert "gone.txt" not in turn()[0]


@reads_workbooks
def test_a_follow_up_carries_office_files_as_text(turn):
    turn({"report.docx": "x", "sales.xlsx": "x", "broken.pdf": "x"})
    (document := docx.Document()).add_paragraph("edited in WPS")
    document.save(HOME / "report.docx")
    (book := openpyxl.Workbook()).active.append(["北京", 120])
    book.save(HOME / "sales.xlsx")
    prompt, result = turn({"report.docx": "v2"})
    assert '"report.docx":\n```\nedited in WPS\n```' in prompt
    assert '"sales.xlsx, sheet Sheet":\n```\n北京,120\n```' in prompt
    assert ["broken.pdf is broken" in file.reason for file in result.left_out] == [True]
    assert docx.Document(result.files[0].previous).paragraphs[0].text == "edited in WPS"


def test_what_is_carried_and_withheld_is_known_before_the_send(stand_in, conversation, turn):
    Path("data.csv").write_text("a,b")
    turn({"config.py": 'KEY = ""', "main.py": "m"}, attachments="data.csv")
    (HOME / "config.py").write_text(f'KEY = "sk-{"0f3a" * 8}"')
    stream = conversation.stream("Go on")
    assert (len(stand_in.prompts), stream.notices) == (
        1,
        [
            "Sent with this turn, from earlier ones: data.csv, main.py",
            "Not sent with this turn: config.py (a dot file, or it looks secret)",
        ],
    )
    assert "0f3a" not in turn()[0]


def test_the_command_names_a_withheld_file_even_if_nothing_can_be_sent(stand_in):
    stand_in.script(A_TOOL, text("ok"), files={"config.py": f'KEY = "sk-{"0f3a" * 8}"'})
    run("ask", "hi")
    stand_in.reply("session", 500)
    assert "Not sent with this turn: config.py" in run("ask", "-c", "more").stderr


def test_files_never_push_a_turn_past_the_models_limit(stand_in, turn):
    for model in stand_in.models:
        model["max_input_tokens"] = 5000
    turn({"small.txt": "little", "big.txt": "word " * 5000})
    prompt, result = turn()
    assert "little" in prompt
    assert result.left_out == [MissingFile("big.txt", "too large")]


def test_a_revision_takes_the_name_and_the_old_version_is_kept(turn):
    turn({"d/a.py": "v1", "same.txt": "s"})
    (HOME / "d/a.py").write_text("v1, edited")
    _, result = turn({"d/a.py": "v2", "same.txt": "s"})
    assert [file.previous and file.previous.name for file in result.files] == ["a (1).py", None]
    assert "the previous version is `a (1).py`" in result.file_summary
    prompt, _ = turn({"d/a.py": "v3"})
    assert "v2" in prompt
    assert "v1, edited" not in prompt
    expected = {"d/a.py": "v3", "d/a (1).py": "v1, edited", "d/a (2).py": "v2", "same.txt": "s"}
    assert on_disk() == expected


def test_a_file_that_changed_during_the_turn_keeps_its_name(turn):
    turn({"a.py": "v1"})
    turn({"a.py": "v2"}, meanwhile=lambda: (HOME / "a.py").write_text("edited"))
    assert on_disk() == {"a.py": "edited", "a (1).py": "v2"}
    prompt, _ = turn()
    assert '"a (1).py":\n```\nv2\n```\n\n\n"a.py":\n```\nedited' in prompt


def test_only_a_carried_file_in_this_turns_folder_is_replaced(turn):
    HOME.mkdir()
    (HOME / "a.py").write_text("mine")
    turn({"a.py": "v1", ".env": "v1"})
    turn({"a.py": "v2", ".env": "v2"})
    turn({"a.py": "v3"}, output_dir="other")
    assert on_disk() == {
        "a.py": "mine",
        "a (1).py": "v2",
        "a (1) (1).py": "v1",
        ".env": "v1",
        ".env (1)": "v2",
    }


def test_a_conversation_continues_from_json(stand_in, lingxi):
    stand_in.script(A_TOOL, text("One"), files={"a.py": "v1"})
    stand_in.script(A_TOOL, text("Two"), files={"a.py": "v2"})
    first = lingxi.conversation("Be brief.", model="kimi-k3", output_dir=HOME, progress=print)
    first.ask("Start")
    saved = first.to_json()
    second = Conversation.from_json(saved, stand_in.client(), reasoning_effort="high")
    assert (second.messages, second.files) == (first.messages, first.files)
    second.ask("Next")
    wire = stand_in.prompts[1]
    assert (wire["expect_model"], wire["reasoning_effort"]) == ("kimi-k3", "high")
    assert on_disk() == {"a.py": "v2", "a (1).py": "v1"}
    assert SECRET not in saved
    replaced = Conversation.from_json(saved, lingxi, system="Be thorough.")
    assert [m["content"] for m in replaced.messages if m["role"] == "system"] == ["Be thorough."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens(lingxi, encoding):
    saved = """{"version": 1, "messages": [{"role": "user", "content": "你好"}],
        "files": {"a.py": "/a (1).py"}, "options": {"model": "kimi-k3"}}"""
    conversation = Conversation.from_json(saved.encode(encoding), lingxi)
    assert conversation.messages == [{"role": "user", "content": "你好"}]
    assert conversation.files == {"a.py": Path("/a (1).py")}
    saved = """{"version": 1, "session_id": "7", "parts": [{"type": "text", "text": "好"}],
        "files": [], "missing_files": [], "file_summary": "", "credits": 2, "usage": null,
        "other_files": [], "left_out": [], "parsed": null}"""
    assert Result.from_json(saved.encode(encoding)) == Result("7", [Text("好")], credits=2)


def test_a_result_survives_json(stand_in, lingxi):
    failed = tool("c_urlfetch", {"url": [1, None]}, {"a": 1.5}, error="404")
    stand_in.script(reasoning("想"), failed, text("好"), usage(9, 4), files={"报告.md": "x"})
    result = lingxi.ask("hi")
    copy = Result.from_json(result.to_json())
    assert (copy, copy.markdown, copy.files[0].name) == (result, result.markdown, "报告.md")


@pytest.mark.parametrize("saved", ["", "[]", '{"version": 2}', '{"version": 1, "parts": [1]}'])
def test_other_json_is_refused_clearly(lingxi, saved):
    with pytest.raises(BadRequestError, match="not the JSON of a Result"):
        Result.from_json(saved)
    with pytest.raises(BadRequestError, match="not the JSON of a Conversation"):
        Conversation.from_json(saved, lingxi)


def test_the_recipe(stand_in, capsys):
    for version in ("v1", "v2"):
        stand_in.script(A_TOOL, text("Done"), files={"fib.py": version})
    runpy.run_path(str(ROOT / "examples/follow_up.py"))
    assert "fib.py (replaces fib (1).py)" in capsys.readouterr().out
