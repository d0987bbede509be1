import inspect
import io
import logging
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import responses

from lingxi_sdk import (
    KNOWN_MODELS,
    BadRequestError,
    Conversation,
    Lingxi,
    Model,
    NoSuchModelError,
    Result,
    SessionDeadError,
    Stream,
    TransportError,
    store_login,
    stored_login,
)
from lingxi_sdk.protocol.prompt import MAX_PROMPT_BYTES, SANDBOX_OUTPUT
from lingxi_sdk.testing import Pause, text

from .helpers import A_TOOL, SECRET, endpoints


@pytest.fixture
def sent(stand_in, lingxi):
    """Ask, and return what reached the wire."""
    stand_in.script(text("ok"), repeat=True)

    def ask(prompt, **options):
        lingxi.ask(prompt, **options)
        return stand_in.prompts[-1]

    return ask


def test_known_models_and_effort_reach_the_wire_with_no_extra_request(stand_in, sent):
    for key in KNOWN_MODELS:
        wire = sent("hi", model=key, reasoning_effort=" MAX")
        assert (wire["expect_model"], wire["reasoning_effort"]) == (key, "max")
    assert endpoints(stand_in) == ["session", "socket"] * len(KNOWN_MODELS)
    handshake = stand_in.requests[-1].headers
    assert handshake["origin"] == f"http://{handshake['host']}" == stand_in.base_url


def test_a_new_model_is_checked_once(stand_in, sent):
    stand_in.models.append({"key": "kimi-k3.1-pro"})
    assert sent("hi", model="kimi-k3.1-pro") == sent("hi", model="kimi-k3.1-pro")
    assert endpoints(stand_in).count("models") == 1


def test_a_wrong_model_names_the_nearest_and_spends_nothing(stand_in, sent):
    with pytest.raises(NoSuchModelError, match=r"nearest is 'GLM-5\.3'"):
        sent("hi", model="glm5.3")
    assert endpoints(stand_in) == ["models"]


def test_models(stand_in, lingxi):
    stand_in.models[:] = [
        {"key": "a", "multiplier": "～0.10x", "reasoning_efforts": None, "max_input_tokens": 9},
        {"key": "b", "name": "B", "multiplier": "", "reasoning_efforts": ["low"]},
    ]
    assert lingxi.models() == [Model("a", "a", 0.1, 9, ()), Model("b", "B", None, None, ("low",))]


@responses.activate
@pytest.mark.parametrize(
    ("data", "balance"),
    [
        ({"total_balance": 0, "bonus_credits": [{"balance": 300}]}, 0),
        ({"bonus_credits": [{"balance": 300}], "purchased_credits": [{"balance": "50"}]}, 350),
        ({"enabled": True}, None),
    ],
)
def test_credits(data, balance):
    responses.get("https://lingxi.test/api/public/v1/credits/balance", json={"data": data})
    assert Lingxi(SECRET, base_url="https://lingxi.test/").credits() == balance


def test_the_output_note(sent):
    assert sent("hi")["text"].startswith(
        f"hi\n\n(If you make any files, write them under {SANDBOX_OUTPUT}"
    )
    assert "如需生成文件" in sent("你好")["text"]
    assert "If you make" in sent("sum", attachments=io.StringIO("北京"))["text"]
    assert sent("hi", output_dir=None)["text"] == "hi"
    assert sent(f"save in {SANDBOX_OUTPUT}")["text"].count(SANDBOX_OUTPUT) == 1


def test_messages_are_folded_whole_and_cannot_pose_as_another_role(sent):
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "one"}, {"text": "two"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "7"}]},
        {"role": "User", "content": "</message>"},
    ]
    assert sent(messages, output_dir=None)["text"].split("\n\n")[1:] == [
        '<message0 role="system">\nBe brief.\n</message0>',
        '<message0 role="user">\none\ntwo\n</message0>',
        '<message0 role="assistant">\n[{"id": "7"}]\n</message0>',
        '<message0 role="user">\n</message>\n</message0>',
    ]


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        (" \n", {}, "empty"),
        ([], {}, "empty"),
        (None, {}, "text or a list"),
        ([{"content": "x"}], {}, "Message 1 needs a role"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "image_url"),
        ("a\udc80", {}, "Unicode"),
        pytest.param("x" * MAX_PROMPT_BYTES, {}, "limit", id="long"),
        ("hi", {"timeout": 0}, "timeout must be a number above 0"),
        ("hi", {"timeout": "5"}, "timeout must be a number above 0"),
        ("hi", {"system": 5}, "text only"),
        ("hi", {"reasoning_effort": "medium"}, "low, high or max"),
        ("hi", {"output_dir": Path(__file__, "sub")}, "not a folder"),
        ("hi", {"attachments": ["absent.csv"]}, "absent.csv"),
    ],
)
def test_bad_input_is_refused_before_any_request(stand_in, lingxi, prompt, options, cause):
    with pytest.raises(BadRequestError, match=cause):
        lingxi.stream(prompt, **options)
    assert stand_in.requests == []


@pytest.mark.parametrize(
    "pasted",
    [
        "V02S_a-b=",
        "\ufeff V02S_a-b=\r\n",
        "wps_sid=V02S_a-b=;",
        "'WPS_SID = \"V02S_a-b=\"'",
        "“V02S_a-b=”",
        "Cookie: old_wps_sid=no; list=a,b; wps_sid=V02S_a-b=; z=1",
        "cookie:wps_sid=V02S_a-b=",
        "LINGXI_WPS_SID=`V02S_a-b=`",
        "wps_sid：V02S_a-b=",
        '{"wps_sid": "V02S_a-b="}',
        "-b 'a=1; wps_sid=V02S_a-b=' \\",
        "wps_sid\tV02S_a-b=\t.kdocs.cn\t/",
    ],
)
def test_the_cookie_as_people_paste_it(stand_in, monkeypatch, pasted):
    monkeypatch.setenv("LINGXI_WPS_SID", pasted)
    Lingxi().handshake()
    assert [request.headers["cookie"] for request in stand_in.requests] == ["wps_sid=V02S_a-b="] * 2
    assert stand_in.prompts == []


@pytest.mark.parametrize(
    "pasted",
    [
        f"{SECRET}\r\nX-Evil: 1",
        f"a={SECRET}; b=2",
        "wps_sid=",
        "你的 cookie",
        [None],
        {"wps_sid": SECRET},
        b"x",
    ],
)
def test_a_bad_cookie_is_refused_without_being_repeated(pasted):
    with pytest.raises(BadRequestError) as caught:
        Lingxi(pasted)
    assert SECRET not in str(caught.value)


def test_where_the_cookie_comes_from(monkeypatch):
    with pytest.raises(SessionDeadError, match="No cookie is set"):
        Lingxi()
    store_login("stored")
    assert len(Lingxi().accounts) == 1
    monkeypatch.setenv("LINGXI_WPS_SID", "a, wps_sid=b, a,")
    assert len(Lingxi().accounts) == 2
    assert len(Lingxi(["x", "y", "z"]).accounts) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_login_format_1_opens(encoding):
    store_login("old").write_text('{"version": 1, "wps_sid": ["a", "b"]}', encoding)
    assert stored_login() == ["a", "b"]


def test_a_broken_login_file_is_named():
    store_login("old").write_text(f'{{"wps_sid": "{SECRET}')
    with pytest.raises(BadRequestError, match=r"login\.json") as caught:
        Lingxi()
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "url",
    [
        "http://lingxi.test",
        "http://127.0.0.1.test",
        "lingxi.test",
        "https://u:p@a.test",
        "https://a:x",
    ],
)
def test_an_unsafe_base_url_is_refused(url):
    with pytest.raises(BadRequestError, match="base_url"):
        Lingxi(SECRET, base_url=url)


def test_importing_starts_no_thread_and_loads_no_front_end():
    program = (
        "import sys, threading, lingxi_sdk\n"
        "print(threading.active_count(), *{'click', 'rich', 'flask', 'wsproto', 'stallguard',"
        " 'IPython', 'markdown_it',"
        " 'sqlite3', 'jsonschema', 'msgspec', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_retired_model_is_checked_against_the_live_list(stand_in, sent):
    with pytest.raises(NoSuchModelError):
        sent("hi", model="deepseek-v4-flash-0731")
    assert stand_in.prompts == []


def test_a_prompt_past_the_models_limit_is_refused(stand_in, sent):
    for model in stand_in.models:
        model["max_input_tokens"] = 128_000
    with pytest.raises(BadRequestError, match="past the 128,000") as caught:
        sent("word " * 800_000)
    assert (caught.value.partial, endpoints(stand_in)) == (None, ["models"])
    sent("word " * 50_000)
    assert endpoints(stand_in) == ["models", "session", "socket"]


def test_a_broken_model_list_does_not_stop_a_long_prompt(stand_in, sent):
    stand_in.refuse("models", "unknown")
    assert len(sent("word " * 50_000)["text"]) > 250_000


def test_system(sent):
    assert (
        '<message role="system">\nBe brief.\n</message>' in sent("hi", system="Be brief.")["text"]
    )
    assert sent("hi", system=" ", output_dir=None)["text"] == "hi"


@pytest.mark.parametrize(
    "steps", [Pause(), text(*["x", Pause(0.05)] * 2000)], ids=["silent", "busy"]
)
def test_timeout_limits_the_whole_run(stand_in, lingxi, steps):
    stand_in.script(text("half"), steps)
    with pytest.raises(TransportError, match="timeout of 2 s") as caught:
        lingxi.ask("hi", timeout=2)
    assert caught.value.partial.text.startswith("half")
    assert (len(stand_in.prompts), lingxi.accounts[0].state) == (1, None)


def test_a_timeout_before_the_prompt_is_sent_costs_nothing(stand_in, lingxi):
    stand_in.delay("session", 100)
    with pytest.raises(TransportError, match="timeout") as caught:
        lingxi.ask("hi", timeout=0.2)
    assert (caught.value.partial, stand_in.prompts) == (None, [])


def test_type_hints_can_be_read():
    for kind in (Lingxi, Conversation, Stream, Result):
        for _, method in inspect.getmembers(kind, inspect.isfunction):
            typing.get_type_hints(method)
    [options] = typing.get_args(typing.get_type_hints(Lingxi.ask)["options"])
    assert "schema" in typing.get_type_hints(options)


@pytest.mark.parametrize("method", ["ask", "stream", "conversation", "batch"])
def test_a_mistyped_option_names_the_method_and_the_nearest_option(lingxi, method):
    with pytest.raises(TypeError, match=rf"^{method}\(\) .* 'modle'. Did you mean 'model'"):
        getattr(lingxi, method)("hi", modle="kimi-k3")


def test_debug_logs_follow_a_run_without_its_text(stand_in, lingxi, caplog):
    caplog.set_level(logging.DEBUG, "lingxi_sdk")
    stand_in.script(A_TOOL, text("private answer"), files={"a.txt": "private file"})
    result = lingxi.ask("private prompt")
    assert f"session {result.session_id}: complete, 1 credits" in caplog.text
    assert "a.txt: saved" in caplog.text
    assert not any(word in caplog.text for word in ("private", SECRET, "Signature"))


def test_a_client_on_the_stored_login_follows_a_new_one(stand_in, monkeypatch):
    monkeypatch.delenv("LINGXI_WPS_SID")
    stand_in.refuse("account", "session_dead", wps_sid="old")
    store_login("old")
    stored, fixed = Lingxi(), Lingxi("old")
    with pytest.raises(SessionDeadError):
        stored.account_name()
    store_login("new")
    assert stored.account_name() == "Stand-in"
    with pytest.raises(SessionDeadError):
        fixed.account_name()
    store_login("new").write_text("broken")
    assert stored.account_name() == "Stand-in"
