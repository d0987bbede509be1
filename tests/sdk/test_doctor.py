import json
import re
from pathlib import Path

import pytest

from lingxi_sdk.cli.transcript import Transcript
from lingxi_sdk.testing import deliver, frame, text, tool

from .call_forms import deepseek_v4_1, glm, kimi_k3, qwen
from .helpers import SECRET, endpoints
from .terminal import run

SECOND = "/home/lingxi/workspace/doctor/second.txt"
CODE = tool("c_execute_code", {"code": "print(6 * 7)"}, "42\n")
FILES = {"doctor.txt": "42"}


def marked(mark, done):
    return re.findall(f"^{mark}  (.*)", done.stdout, re.M)


def test_without_live_it_spends_nothing(secure, monkeypatch):
    monkeypatch.setenv("LINGXI_BASE_URL", secure.base_url)
    monkeypatch.setenv("LINGXI_WPS_SID", SECRET)
    done = run("doctor")
    assert (done.returncode, len(marked("ok  ", done)), secure.prompts) == (0, 6, [])
    assert "socket" in endpoints(secure)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    done = run("doctor")
    assert done.returncode == 1
    assert re.search("FAIL  TLS: .*CERTIFICATE", done.stdout)


def test_it_names_a_retired_model_and_a_refused_upgrade(stand_in):
    retired = stand_in.models.pop()["key"]
    stand_in.reply("socket", 400, times=1)
    done = run("doctor")
    assert done.returncode == 0
    assert f"no longer offered: {retired}" in done.stdout
    assert "only on a new connection" in done.stdout


def test_a_run_that_shows_everything_is_recorded_and_replays(stand_in, lingxi):
    failing = tool("c_execute_code", {"code": "1 / 0"}, "", error="ZeroDivisionError")
    answer = (
        'It is 42.\n<tool_call>{"name": "show_number", "arguments": {"number": 42}}</tool_call>'
    )
    steps = CODE, frame("heartbeat"), failing, deliver(SECOND), text(answer)
    stand_in.script(steps, files=FILES | {SECOND: "42"})
    done = run("doctor", "--live", "--record", "run.json")
    assert (done.returncode, marked("note", done), len(stand_in.prompts)) == (0, [], 1), done.stdout
    assert "show_number" in stand_in.prompts[0]["text"]
    assert "calls a client's tool" in done.stdout
    recorded = Path("run.json").read_text("utf-8")
    assert not re.search(f"{SECRET}|Signature|1000000000000000", recorded)
    stand_in.replay("run.json")
    result = lingxi.ask("again")
    assert (result.text, [file.path.read_text() for file in result.files]) == (answer, ["42"] * 2)


@pytest.mark.parametrize(
    ("form", "syntax"),
    [(qwen, "Qwen"), (glm, "GLM"), (deepseek_v4_1, "DeepSeek DSML"), (kimi_k3, "Kimi K3")],
)
def test_it_names_the_syntax_that_the_model_wrote(stand_in, form, syntax):
    stand_in.script(CODE, text("It is 42.\n", form("show_number", {"number": 42})), files=FILES)
    passed = marked("ok  ", run("doctor", "--live", "-m", "GLM-5.3"))
    assert f"GLM-5.3 calls a client's tool, in the {syntax} syntax" in passed


@pytest.mark.parametrize(
    "written", ["<tool_call>show_number(42)</tool_call>", "[TOOL_CALLS]show_number[ARGS]{}"]
)
def test_it_quotes_a_call_in_an_unknown_syntax(stand_in, written):
    stand_in.script(CODE, text("It is 42.\n", written), files=FILES)
    assert written in marked("note", run("doctor", "--live"))[-1]


def test_what_the_model_chose_not_to_do_is_a_note(stand_in):
    stand_in.script(CODE, text("It is 42."), files=FILES)
    done = run("doctor", "--live")
    assert done.returncode == 0, done.stdout
    subjects = re.findall("`err`|outside|c_deliver|client's tool", "".join(marked("note", done)))
    assert subjects == ["`err`", "outside", "c_deliver", "client's tool"]


def test_it_names_what_differs(stand_in):
    card = tool("c_deliver_result", {"location": "somewhere"}, "")
    stand_in.script(CODE, card, text("42"), frame("brand.new"))
    done = run("doctor", "--live")
    assert done.returncode == 1
    subjects = re.findall("brand.new|downloaded|c_deliver", "".join(marked("FAIL", done)))
    assert subjects == ["brand.new", "downloaded", "c_deliver"]


def test_a_transcript_drops_ids_and_a_link_that_is_split_between_deltas():
    transcript = Transcript()
    echo = frame("user.input", user_id=987654321, nickname="Someone")
    for one in [echo, *text("see https://s.te", "st/o?Sig=abc by 98765", "4321")]:
        transcript.tap("frame", json.dumps(one))
    assert not re.search("abc|9876|4321|Someone", transcript.dumps({}))


def test_a_transcript_that_0_2_0_recorded_replays(stand_in, lingxi):
    stand_in.replay(Path(__file__).parent / "data/transcript-0.2.0.json")
    result = lingxi.ask("again")
    assert (result.text, [file.path.read_text() for file in result.files]) == ("It is 42.", ["42"])


def test_transcript_format_1_replays(stand_in, lingxi):
    log = [{"source": "frame", "data": one} for one in [*text("old"), frame("run.end")]]
    Path("old.json").write_text(json.dumps({"version": 1, "log": log, "files": {}}), "utf-8-sig")
    stand_in.replay("old.json")
    assert lingxi.ask("hi").text == "old"
