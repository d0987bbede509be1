"""How a run ends: failure codes in any frame, other end events, questions and blocks."""

import time
from email.utils import formatdate
from pathlib import Path

import pytest
from wsproto.frame_protocol import FrameProtocol

from lingxi_sdk import (
    LingxiError,
    ModerationError,
    Notice,
    QuestionError,
    RateLimitError,
    TransportError,
)
from lingxi_sdk.run import time_limits
from lingxi_sdk.testing import Close, Pause, StandIn, frame, question, text, tool

from .helpers import A_TOOL, endpoints, leaving_nothing, wait_for

ASKED = {"questions": [{"question": "Which year?", "options": [{"label": "2025"}, "2026"]}]}


@pytest.mark.parametrize(
    ("last", "state"),
    [
        (frame("run.end", code="InsufficientCredits"), "quota"),
        (frame("run.end", error={"code": "DailyQuotaExhausted"}), "quota"),
        (frame("run.end", msg="智点不足，请充值"), "quota"),
        (frame("run.end", status="failed"), "unknown"),
        (frame("done", error="something new"), "unknown"),
        (
            {"event": "run.end", "result": "UserUnauthorized", "data": {"result": ""}},
            "session_dead",
        ),
        ({"result": "AuditFailed"}, "bad_request"),
        ({"data": {"code": "AuditFailed"}}, "bad_request"),
        ({"code": 429, "msg": "slow down"}, "rate_limit"),
        (frame("turn.end", result="AIError"), "unknown"),
        (frame("brand.new", v7code=401020001), "session_dead"),
        (frame("component.content", delta="", code="AuditFailed"), "bad_request"),
        (frame("component.content", delta="") | {"result": "AuditFailed"}, "bad_request"),
        (frame("error", msg="数据不存在"), "unavailable"),
    ],
    ids=str,
)
def test_a_failure_code_counts_in_any_frame(stand_in, lingxi, last, state):
    stand_in.script(text("half"), last)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    assert (caught.value.state, caught.value.partial.text) == (state, "half")
    assert isinstance(caught.value, ModerationError) == (state == "bad_request")


def test_what_only_looks_like_a_failure(stand_in, lingxi):
    stand_in.script(
        frame("user.input", message="Why do I get InsufficientCredits?"),
        frame("component.end", type="c_read_file", status=404, code="PermissionDenied"),
        tool("c_execute_code", {"code": "AuditFailed"}, {"result": "AuditFailed"}),
        text("AuditFailed"),
        frame("run.end", code=0, status="finished", result="ok", error={"code": 0}, reason="stop"),
        bare=True,
    )
    assert lingxi.ask("hi").text == "AuditFailed"


@pytest.mark.parametrize("event", ["stream.end", "done"])
def test_other_end_events_are_success(stand_in, lingxi, event):
    stand_in.script(text("all")[:-1], {"event": event}, bare=True)
    assert lingxi.ask("hi").text == "all"


def test_a_failed_run_reports_its_cost(stand_in, lingxi):
    stand_in.script(frame("run.end", code="AIError", credit_consumed=3), bare=True)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    assert caught.value.partial.credits == 3


@pytest.mark.parametrize(
    "wire",
    [b"\x80\x01B", b"\x01\x01B" + bytes(FrameProtocol(False, []).send_data("{}"))],
    ids=["no start", "no end"],
)
def test_a_lost_fragment_is_an_error(stand_in, lingxi, wire):
    stand_in.script(text("A"), wire, text("C"))
    with pytest.raises(TransportError, match="fragment") as caught:
        lingxi.ask("hi")
    assert caught.value.partial.text == "A"


def test_a_frame_with_a_bom_is_read(stand_in, lingxi):
    stand_in.script('\ufeff{"event":"component.content","data":{"type":"c_text","delta":"B"}}')
    assert lingxi.ask("hi").text == "B"


@pytest.mark.parametrize(
    "content", ['{"output": "a\\ud83d"}', {"arguments": '{"code": "a\\uD83D"}'}], ids=str
)
def test_half_an_emoji_in_nested_json_is_replaced(stand_in, lingxi, content):
    stand_in.script(
        frame("component.end", type="c_execute_code", full_content=content), repeat=True
    )
    conversation = lingxi.conversation()
    assert "a\ufffd".encode() in conversation.ask("hi").markdown.encode()
    conversation.ask("again")


def test_a_failed_tool_shows_its_error(stand_in, lingxi):
    failed = {"code": "1/0", "err": "ZeroDivisionError"}
    stand_in.script(
        frame("component.end", type="c_execute_code", full_content=failed),
        tool("c_urlfetch", {"url": "u"}, "", error="404"),
    )
    result = lingxi.ask("hi")
    assert [(call.arguments, call.error) for call in result.tool_calls] == [
        ({"code": "1/0"}, "ZeroDivisionError"),
        ({"url": "u"}, "404"),
    ]
    assert "**Error:**\n\n```\nZeroDivisionError\n```" in result.markdown


@pytest.mark.parametrize(
    ("steps", "asked"),
    [
        (question("Which year?", "2025", "2026"), "Which year?\n- 2025\n- 2026"),
        ([tool("c_ask_user_question", ASKED, None), Pause()], "Which year?\n- 2025\n- 2026"),
        ([tool("c_bash_auth", {"command": "rm x"}, None), Close()], "rm x"),
        (
            [frame("component.content", type="c_permission", delta="May I?"), Pause()],
            "May I?",
        ),
    ],
)
def test_a_question_ends_the_run_and_the_next_turn_answers_it(
    stand_in, lingxi, monkeypatch, steps, asked
):
    monkeypatch.setattr(time_limits, "QUESTION_SECONDS", 0.3)
    stand_in.script(A_TOOL, text("First:"), steps, files={"draft.md": "so far"})
    stand_in.script(text("Done"))
    conversation, events = lingxi.conversation(), []
    with leaving_nothing(stand_in), pytest.raises(QuestionError) as caught:
        events.extend(conversation.stream("Report"))
    assert (caught.value.question, caught.value.partial.text) == (asked, f"First:\n\n{asked}")
    assert [event.kind for event in events if isinstance(event, Notice)] == ["question"]
    assert Path("lingxi-output/draft.md").read_text() == "so far"
    assert lingxi.accounts[0].state is None
    conversation.ask("2026")
    assert asked in stand_in.prompts[1]["text"]


def test_a_permission_that_the_service_grants_is_no_question(stand_in, lingxi, monkeypatch):
    monkeypatch.setattr(time_limits, "QUESTION_SECONDS", 0.3)
    stand_in.script(tool("c_permission", {"brief": "Write"}, "granted"), Pause(0.6), text("Done"))
    assert lingxi.ask("hi").text == "Done"


@pytest.mark.parametrize("endpoint", ["session", "socket"])
@pytest.mark.parametrize(
    ("status", "page"),
    [(403, "<html>请重新登录 VPN</html>"), (401, "\n<html>")],
)
def test_a_firewall_is_not_an_expired_cookie(stand_in, lingxi, endpoint, status, page):
    stand_in.reply(endpoint, status, page.encode())
    with pytest.raises(TransportError, match="firewall or proxy blocked"):
        lingxi.ask("hi")
    assert lingxi.accounts[0].rests_for <= 30


@pytest.mark.parametrize("endpoint", ["session", "socket"])
@pytest.mark.parametrize("body", [b"", b"Forbidden"])
def test_a_403_that_is_no_web_page_is_an_expired_cookie(stand_in, lingxi, endpoint, body):
    stand_in.reply(endpoint, 403, body)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    assert caught.value.state == "session_dead"


@pytest.mark.parametrize("status", [400, 403, 426])
def test_a_refused_upgrade_is_tried_once_on_a_new_connection(stand_in, lingxi, status):
    stand_in.reply("socket", status, times=1)
    stand_in.script(text("ok"))
    assert lingxi.ask("hi").text == "ok"
    assert endpoints(stand_in) == ["session", "socket", "socket"]
    stand_in.reply("socket", status)
    with pytest.raises(LingxiError, match=f"HTTP {status}") as caught:
        lingxi.ask("hi")
    assert (caught.value.partial, len(stand_in.requests)) == (None, 6)


def test_retry_after_may_be_a_date(stand_in, lingxi):
    date = formatdate(time.time() + 600, usegmt=True)
    stand_in.reply("session", 429, headers={"Retry-After": date})
    with pytest.raises(RateLimitError) as caught:
        lingxi.ask("hi")
    assert 500 < caught.value.retry_after <= 600


@pytest.mark.parametrize("use_tls", [False, True])
def test_every_ending_sends_a_close_frame(tls, use_tls):
    with StandIn(tls if use_tls else None) as server:
        server.script(text("the server closes"))
        server.script(text("the server stays"), frame("run.end"), Pause(), bare=True)
        server.script(text("the caller leaves"), Pause())
        lingxi = server.client()
        lingxi.ask("1")
        lingxi.ask("2")
        with lingxi.stream("3") as stream:
            next(stream)
        wait_for(lambda: not server.open_connections)
        assert server.close_codes == [1000] * 3


def test_the_stand_in_can_cut_an_emoji_in_two(stand_in, lingxi):
    stand_in.script(text("a\ud83d", "\ude00"))
    assert lingxi.ask("hi").text == "a😀"
