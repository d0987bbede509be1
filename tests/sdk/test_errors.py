import logging
import pickle
import traceback

import pytest
import responses
import websocket

from lingxi_sdk import AccountState, BadRequestError, Lingxi, LingxiError, SessionDeadError
from lingxi_sdk.testing import Close, error, frame, text

from .helpers import A_TOOL, SECRET

SIGNALS = [
    (200, {"result": "AuditFailed"}, "bad_request"),
    (401, {"msg": "暂时无法回答此问题"}, "bad_request"),
    (401, {"result": "UserUnauthorized", "hint": "用户无权限"}, "session_dead"),
    (200, {"result": "UserUnauthorized", "msg": "", "data": None}, "session_dead"),
    (200, {"v7code": 401020001, "data": {"session_id": "1"}}, "session_dead"),
    (200, {"error": {"code": "not_login"}, "data": {}}, "session_dead"),
    (403, {"result": "PermissionDenied", "hint": "无权限"}, "bad_request"),
    (403, {}, "session_dead"),
    (403, {"result": "InsufficientCredits"}, "quota"),
    (402, {}, "quota"),
    (200, {"error": {"message": "积分不足"}}, "quota"),
    (429, {}, "rate_limit"),
    (200, {"code": 429}, "rate_limit"),
    (200, {"hint": "指定模型暂不可用"}, "no_such_model"),
    (400, {"v7code": 400000007}, "bad_request"),
    (404, {}, "unavailable"),
    (500, {"result": "SQLNoRows"}, "unavailable"),
    (503, {"msg": "request 429401 failed"}, "unknown"),
]


@pytest.mark.parametrize("source", ["session", "socket", "frame"])
@pytest.mark.parametrize(("status", "body", "state"), SIGNALS)
def test_one_table_for_replies_handshakes_and_frames(stand_in, lingxi, source, status, body, state):
    if source == "frame":
        stand_in.script(frame("error", **body, status=status))
    else:
        stand_in.reply(source, status, body)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    assert caught.value.state == state
    assert (caught.value.partial is not None) == (source == "frame")


@pytest.mark.parametrize("state", AccountState)
def test_each_state_has_a_class_that_survives_pickling(stand_in, lingxi, state):
    stand_in.refuse("session", state)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.state, str(copy)) == (state, str(caught.value))
    assert type(copy) is not LingxiError


@pytest.mark.parametrize("event", ["error", "run.error", "force.stop", "run.cancelled"])
def test_every_failure_event(stand_in, lingxi, event):
    stand_in.script({"event": event, "data": "why"})
    with pytest.raises(LingxiError, match=f"{event}: why"):
        lingxi.ask("hi")


def test_a_chunked_refusal_of_the_handshake_is_read(stand_in, lingxi):
    body = b'1d\r\n{"result":"PermissionDenied"}\r\n0\r\n\r\n'
    stand_in.reply("socket", 403, body, {"Transfer-Encoding": "chunked"})
    with pytest.raises(BadRequestError):
        lingxi.ask("hi")


def test_an_endless_refusal_of_the_handshake_is_cut_short(stand_in, lingxi):
    stand_in.reply("socket", 500, b"x" * 2**20)
    with pytest.raises(LingxiError, match="limit of"):
        lingxi.ask("hi")


@pytest.mark.parametrize(
    ("language", "advice"), [("en", "copy wps_sid"), ("zh_CN", "复制 wps_sid")]
)
def test_a_dead_cookie_says_where_to_get_one(stand_in, lingxi, monkeypatch, language, advice):
    monkeypatch.setenv("LINGXI_LANG", language)
    stand_in.refuse("models", "session_dead")
    with pytest.raises(SessionDeadError, match=advice):
        lingxi.models()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda s: s.reply("session", 500, {"msg": f"bad {SECRET}"}),
        lambda s: s.reply("session", 0),
        lambda s: s.reply("socket", 403, SECRET.encode(), {"Set-Cookie": f"wps_sid={SECRET}"}),
        lambda s: s.script(error(f"bad {SECRET}")),
        lambda s: s.script(Close(1008, SECRET)),
    ],
)
def test_the_cookie_is_in_no_error_log_or_repr(stand_in, lingxi, caplog, arrange):
    caplog.set_level(logging.DEBUG)
    arrange(stand_in)
    with pytest.raises(LingxiError) as caught:
        lingxi.ask("hi")
    report = traceback.TracebackException.from_exception(caught.value, capture_locals=False)
    assert SECRET not in "".join([*report.format(), caplog.text, repr(lingxi), repr(vars(lingxi))])
    assert caught.value.__context__ is None


def test_the_librarys_trace_never_sees_the_cookie_nor_its_log_a_signature(stand_in, lingxi, caplog):
    caplog.set_level(logging.DEBUG)
    stand_in.script(A_TOOL, text("a"), files={"a": "a"})
    websocket.enableTrace(True, logging.NullHandler())
    try:
        lingxi.ask("hi")
    finally:
        websocket.enableTrace(False)
    assert "Sec-WebSocket-Key" in caplog.text
    assert SECRET not in caplog.text
    assert "stand-in-signature" not in caplog.text


@responses.activate
@pytest.mark.parametrize("body", ["<html>Wi-Fi login</html>", '{"data": {}}', '{"data": null}', ""])
def test_a_malformed_reply_is_unknown(body):
    responses.get("https://lingxi.test/api/aioffice/v1/sessions/plans", body)
    with pytest.raises(LingxiError) as caught:
        Lingxi(SECRET, base_url="https://lingxi.test").models()
    assert caught.value.state is AccountState.unknown
