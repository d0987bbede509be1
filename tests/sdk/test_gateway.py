import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pytest
import requests

from lingxi_sdk import store_login
from lingxi_sdk.gateway import create_app, ledger, paid_run
from lingxi_sdk.testing import Cut, Pause, error, question, reasoning, text, tool, usage

from .helpers import A_TOOL, lingxi_command, sdk_threads, serving, wait_for

CHAT = {"model": "kimi-k3", "messages": [{"role": "user", "content": "hi"}]}
KEY = {"Authorization": "Bearer k=ey"}
BASH = {"type": "function", "function": {"name": "bash"}}
RETRY = KEY | {"x-stainless-retry-count": "1"}
DSH_RETRIES_ON = (
    r"(?i)\d|rate.?limit|time(d )?out|network|connection|socket|fetch|terminated|premature"
)


@pytest.fixture
def client(stand_in):
    with (
        serving("--api-key", "key") as (url, _),
        openai.OpenAI(base_url=url, api_key="key") as real,
    ):
        yield real


@pytest.fixture
def post(lingxi):
    """Calls to the app as a user would mount it."""
    browser = create_app("k=ey", lingxi, output_dir="project", max_streams=2).test_client()

    def send(headers=KEY, data=None, buffered=True, has_left=lambda: False, **fields):
        return browser.post(
            "/v1/chat/completions",
            data=data or json.dumps(CHAT | fields),
            headers=headers,
            buffered=buffered,
            environ_overrides={"waitress.client_disconnected": has_left},
        )

    return send


def chunks(response):
    *lines, last = response.text.split("\n\n")[:-1]
    assert last == "data: [DONE]"
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def content(response):
    if response.is_json:
        return response.json["choices"][0]["message"]["content"]
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks(response))


def test_the_openai_package_streams_and_waits(stand_in, client):
    stand_in.script(reasoning("hm"), A_TOOL, text("55"), usage(9, 4), files={"a": "a"}, repeat=True)
    assert "kimi-k3" in [model.id for model in client.models.list()]
    as_dsh_sends = {
        "stream_options": {"include_usage": True},
        "store": False,
        "tools": [BASH],
        "reasoning_effort": "medium",
    }
    *seen, last = client.chat.completions.create(**CHAT, **as_dsh_sends, stream=True)
    deltas = [chunk.choices[0].delta for chunk in seen]
    streamed = "".join(delta.content or "" for delta in deltas)
    assert "".join(getattr(d, "reasoning_content", "") for d in deltas) == "hm\n[Run code: Sum]\n"
    assert [c.choices[0].finish_reason for c in seen if c.choices[0].finish_reason] == ["stop"]
    assert (last.choices, last.usage.total_tokens, last.usage.credits) == ([], 13, 1)
    assert stand_in.prompts[0]["reasoning_effort"] == "high"

    whole = client.chat.completions.create(**CHAT)
    assert whole.choices[0].message.content == streamed.replace(last.id, whole.id)
    assert re.search(r"print\(55\).*55.*`a` \(1 byte\)", streamed, re.S)
    assert {path.parent.name for path in Path("lingxi-output").glob("*/a")} == {last.id, whole.id}


@pytest.mark.parametrize("stream", [True, False])
def test_a_cut_off_answer_raises_and_is_billed_once(stand_in, client, stream):
    stand_in.script(text("half"), Cut(), repeat=True)
    for message in ("did not finish", "repeats one"):
        with pytest.raises(openai.APIError, match=message):
            list(client.chat.completions.create(**CHAT, stream=stream))
    assert len(stand_in.prompts) == 1


def test_a_client_that_times_out_gets_the_paid_answer_when_it_asks_again(stand_in, client):
    stand_in.script(Pause(5), text("paid"))
    stand_in.script(text("new"))

    def send():  # As Node does: nothing marks a retry.
        connection = HTTPConnection(client.base_url.host, client.base_url.port)
        key = {"Authorization": "Bearer key"}
        connection.request("POST", "/v1/chat/completions", json.dumps(CHAT), key)
        return closing(connection)

    with send():
        wait_for(lambda: stand_in.prompts)
    for answer, prompts in [("paid", 1), ("new", 2)]:
        with send() as connection:
            [choice] = json.load(connection.getresponse())["choices"]
        assert (choice["message"]["content"], len(stand_in.prompts)) == (answer, prompts)


def test_an_answer_that_ends_after_its_client_left_waits_for_the_retry(stand_in, post):
    stand_in.script(text("paid"))
    stand_in.script(text("new"))
    post(has_left=lambda: bool(stand_in.prompts))
    assert [content(post()), content(post())] == ["paid", "new"]


def test_a_run_that_no_client_comes_back_for_is_closed(stand_in, post, monkeypatch):
    monkeypatch.setattr(paid_run, "UNATTENDED_SECONDS", 0)
    stand_in.script(Pause())
    post(has_left=lambda: bool(stand_in.prompts))
    wait_for(lambda: not sdk_threads())
    assert post().json["error"]["code"] == "repeated_request"


def test_a_client_that_leaves_before_the_prompt_is_out_spends_nothing(stand_in, client):
    stand_in.script(text("ok"))
    stand_in.delay("session", 6)
    with pytest.raises(openai.APITimeoutError):
        client.with_options(max_retries=0).chat.completions.create(**CHAT, timeout=3)
    wait_for(lambda: stand_in.requests and not stand_in.open_connections)
    stand_in.delay("session", 0)
    assert stand_in.prompts == []
    assert client.chat.completions.create(**CHAT).choices[0].message.content == "ok"


def test_stop_then_regenerate_gives_the_stopped_runs_answer(stand_in, client):
    stand_in.script(text("first ", Pause(2), "half"))
    stand_in.script(text("new"))
    with client.chat.completions.create(**CHAT, stream=True) as stream:
        assert [next(stream).choices[0].delta.content for _ in "ab"] == ["", "first "]
    time.sleep(0.5)  # The user's next click.
    for answer, prompts in [("first half", 1), ("new", 2)]:
        again = client.chat.completions.create(**CHAT, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in again) == answer
        assert len(stand_in.prompts) == prompts


def test_a_stopped_stream_that_ends_alone_keeps_its_answer(stand_in, post):
    stand_in.script(reasoning("hm"), text("paid"))
    post(stream=True, buffered=False).close()
    wait_for(lambda: not sdk_threads())
    assert (content(post(stream=True)), len(stand_in.prompts)) == ("paid", 1)


def test_a_retry_is_known_by_its_meaning(stand_in, post):
    stand_in.script(text("half"), Cut(), repeat=True)
    members = {"a": {"type": "string"}, "b": {"type": "string"}}

    def code(order, **fields):
        properties = {name: members[name] for name in order}
        tool = {"type": "function", "function": {"name": "f", "parameters": properties}}
        return post(tools=[tool], **fields).json["error"]["code"]

    assert code("ab", metadata={"attempt": "1"}) == "answer_incomplete"
    assert code("ba", metadata={"attempt": "2"}) == "repeated_request"
    assert code("a") == code("ab", model="GLM-5.3") == "answer_incomplete"


def test_after_422_only_a_retry_that_cannot_be_automatic_is_sent(stand_in, post):
    stand_in.script(text("no JSON"), repeat=True)
    typed = {"response_format": {"type": "json_object"}}
    assert [post(headers, **typed).status_code for headers in (KEY, RETRY, KEY)] == [422, 400, 422]
    assert [post(stream=True, **typed).status_code for _ in "ab"] == [200, 400]
    assert len(stand_in.prompts) == 3


def test_100_identical_streams_at_once(stand_in, client):
    stand_in.script(Pause(), repeat=True)
    with ExitStack() as stack, ThreadPoolExecutor(100) as threads:
        create = client.chat.completions.create
        for stream in threads.map(lambda _: create(**CHAT, stream=True), range(100)):
            stack.enter_context(stream)
        wait_for(lambda: len(stand_in.prompts) == stand_in.open_connections == 100)


def test_a_key_is_made_once_and_required(stand_in):
    keys = []
    for _ in range(2):
        with serving() as (url, output):
            keys.append(output.readline().split()[-1].decode())
            assert requests.get(f"{url}/models").status_code == 401
            assert requests.get(f"{url}/models", headers={"Authorization": f"Bearer {keys[0]}"}).ok
    assert keys[0] == keys[1]


def test_the_key_that_0_2_0_stored_still_works(stand_in):
    stored = Path(os.environ["LINGXI_CONFIG_DIR"], "gateway.json")
    stored.parent.mkdir()
    stored.write_text('{\n  "version": 1,\n  "api_keys": [\n    "lx-old"\n  ]\n}')
    with serving() as (url, _):
        assert requests.get(f"{url}/models", headers={"Authorization": "Bearer lx-old"}).ok


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"headers": {"Authorization": "Bearer ké"}}, 401, "key"),
        ({"data": "{"}, 400, "not JSON"),
        ({"data": "[" * 100_000}, 400, "not JSON"),
        ({"data": " " * (2**24 + 1)}, 413, "16,777,216"),
        ({"messages": "hi"}, 400, "list of messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "image_url"),
        ({"tool_choice": "required"}, 400, "tool_choice"),
        ({"tool_choice": {"type": "function"}}, 400, "tool_choice"),
        ({"tool_choice": "sometimes"}, 400, "tool_choice"),
        ({"tools": [{"type": "function", "function": {}}]}, 400, "name"),
        ({"response_format": {"type": "json_schema"}}, 400, "schema"),
        ({"response_format": {"type": "json_schema", "schema": {"type": 1}}}, 400, "JSON Schema"),
        ({"messages": [{"role": "user", "content": " "}], "tools": [BASH]}, 400, "empty"),
        ({"messages": [{"role": "boss", "content": "hi"}]}, 400, "role"),
        ({"messages": []}, 400, "empty"),
        ({"data": "[]"}, 400, "object"),
        ({"n": 2}, 400, "n must be 1"),
        ({"stream": "false"}, 400, "stream"),
        ({"reasoning_effort": "huge"}, 400, "huge"),
        ({"model": "gpt"}, 404, "nearest"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_spent(stand_in, post, request_, status, cause):
    response = post(**request_)
    assert (response.status_code, response.headers["x-should-retry"]) == (status, "false")
    assert cause in response.json["error"]["message"]
    assert stand_in.prompts == []


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ("session_dead", 401),
        ("quota", 402),
        ("rate_limit", 429),
        ("transport", 502),
        ("unavailable", 503),
    ],
)
def test_states_become_statuses_and_an_unspent_request_may_repeat(stand_in, post, state, status):
    stand_in.refuse("session", state, times=1)
    stand_in.script(A_TOOL, files={"a": "a"})
    assert post(stream=True).status_code == status
    again = post(RETRY, stream=True)
    assert all(chunk["choices"] for chunk in chunks(again))
    assert again.headers["x-should-retry"] == "false"
    assert Path("project/a").exists()


@pytest.mark.parametrize("steps", [[text("half"), error("socket timeout 503")], [reasoning("hm")]])
def test_a_failure_mid_stream_is_one_error_chunk_that_invites_no_retry(stand_in, post, steps):
    stand_in.script(steps)
    *before, last = chunks(post(stream=True))
    assert list(last) == ["error"]
    assert not re.search(DSH_RETRIES_ON, json.dumps(last))
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in before)


@pytest.mark.parametrize(
    ("signal", "status", "code", "words"),
    [
        ("AuditFailed", 400, "bad_request", "moderation"),
        ("InsufficientCredits", 402, "quota", "out of credits"),
        ("UserUnauthorized", 401, "session_dead", "lingxi login"),
    ],
)
def test_the_client_is_told_why_a_run_failed(stand_in, post, signal, status, code, words):
    stand_in.script(text("half"), error("timeout 503", code=signal), repeat=True)
    response = post()
    assert response.status_code == status
    for details in (response.json["error"], chunks(post(stream=True))[-1]["error"]):
        assert (details["code"], words in details["message"]) == (code, True)
        assert not re.search(DSH_RETRIES_ON, details["message"])
    assert words in post().json["error"]["message"]
    assert len(stand_in.prompts) == 2


@pytest.mark.parametrize("stream", [True, False])
def test_the_agents_question_is_a_normal_reply(stand_in, post, stream):
    stand_in.script(question("Which year?", "2025", "2026"), Pause())
    assert "Which year?" in content(post(stream=stream))


@pytest.mark.parametrize("stream", [True, False])
def test_only_the_answers_own_fences_start_a_line(stand_in, post, stream):
    output = "a\r```\nb\x0c```\u2028```\n<<<<<<< SEARCH"
    scratch = tool("c_execute_code", {"code": "x = 1\n\n```\ny = 2"}, output)
    stand_in.script(text("calc.py"), scratch, scratch, text("```py\nreal\n```"), files={"a": "a"})
    lines = content(post(stream=stream)).splitlines()
    assert [line for line in lines if line[:1] not in ">"] == ["calc.py", "```py", "real", "```"]
    assert lines.count("> x = 1") == 2


def test_half_an_emoji_or_an_image_does_not_block_the_rest_of_a_chat(stand_in, post):
    stand_in.script(text("ok"))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "cut \ud83d, whole 😀"}, image]},
        {"role": "assistant", "content": None},
        {"role": "tool", "tool_call_id": "c", "content": [image]},
    ]
    assert content(post(messages=messages)) == "ok"
    sent = stand_in.prompts[0]["text"]
    assert "cut \ufffd, whole 😀" in sent
    assert (sent.count("'image_url' was left out"), "AAAA" in sent) == (2, False)


def test_a_running_gateway_uses_a_new_login(stand_in, monkeypatch):
    monkeypatch.delenv("LINGXI_WPS_SID")
    store_login("V02S-expired")
    stand_in.refuse("session", "session_dead", wps_sid="V02S-expired")
    stand_in.script(text("ok"))
    browser = create_app("k=ey").test_client()
    assert browser.post("/v1/chat/completions", json=CHAT, headers=KEY).status_code == 401
    store_login("V02S-fresh")
    assert content(browser.post("/v1/chat/completions", json=CHAT, headers=KEY)) == "ok"


def test_a_browser_may_ask_first_and_then_needs_the_key(lingxi):
    browser = create_app("k=ey", lingxi).test_client()
    wanted = {"Access-Control-Request-Headers": "authorization,x-stainless-os"}
    preflight = browser.options("/v1/responses", headers=wanted)
    assert preflight.status_code == 200
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    refused = browser.post("/v1/responses", json={"input": "hi"})
    assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, "*")


def test_one_model_by_its_id(lingxi):
    browser = create_app("k=ey", lingxi).test_client()
    assert browser.get("/v1/models/GLM-5.3", headers=KEY).json["id"] == "GLM-5.3"
    missing = browser.get("/v1/models/openai/gpt", headers=KEY)
    assert (missing.status_code, missing.json["error"]["code"]) == (404, "no_such_model")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
def test_another_host_and_a_port_that_is_in_use(stand_in):
    with serving("--host", "127.0.0.2", "--api-key", "k=ey") as (url, _):
        address = urlsplit(url)
        assert address.hostname == "127.0.0.2"
        assert requests.get(f"{url}/models", headers=KEY).ok
        second = lingxi_command("serve", "--host", "127.0.0.2", "--port", address.port)
    assert (second.returncode, "Try another --port" in second.stderr) == (1, True)


@pytest.mark.parametrize("stream", [True, False])
def test_an_equal_request_is_sent_again_unless_it_says_it_is_a_retry(stand_in, post, stream):
    for answer in ("one", "two"):
        stand_in.script(text(answer))
    answers = [content(post(headers, stream=stream)) for headers in (KEY, KEY, RETRY)]
    assert (answers, len(stand_in.prompts)) == (["one", "two", "two"], 2)


def test_a_failed_request_may_be_sent_again_after_the_window(stand_in, post, monkeypatch):
    monkeypatch.setattr(ledger, "WINDOW_SECONDS", 0)
    stand_in.script(Cut())
    stand_in.script(text("ok"))
    assert [post().status_code, post(RETRY).status_code] == [502, 200]


def test_a_silent_run_sends_empty_deltas(stand_in, post, monkeypatch):
    monkeypatch.setattr(paid_run, "KEEP_ALIVE_SECONDS", 1)
    stand_in.script(Pause(2), text("ok"))
    assert chunks(post(stream=True))[1]["choices"] == [
        {"index": 0, "delta": {}, "finish_reason": None}
    ]


def test_a_run_with_nothing_to_show_sends_text_for_dsh(stand_in, post, monkeypatch):
    monkeypatch.setattr(paid_run, "VISIBLE_KEEP_ALIVE_SECONDS", 0)
    stand_in.script(text("{", "}"))  # JSON is held back until the end.
    response = post(stream=True, response_format={"type": "json_object"})
    assert chunks(response)[1]["choices"][0]["delta"] == {"reasoning_content": "…"}
    assert content(response) == "{}"


def test_past_the_limit_of_streams_is_refused_until_a_client_leaves(stand_in, post):
    stand_in.script(Pause(), repeat=True)
    held = [post(stream=True, buffered=False) for _ in "ab"]
    assert "limit of 2 streams" in post(stream=True).json["error"]["message"]
    held.pop().close()
    held.append(post(stream=True, buffered=False, model="GLM-5.3"))
    wait_for(lambda: len(stand_in.prompts) == 3)
    for response in held:
        response.close()


def test_a_prompt_that_outgrows_the_model_is_refused_in_openais_words(stand_in, post):
    stand_in.models.append({"key": "small", "max_input_tokens": 5000})
    response = post(model="small", messages=[{"role": "user", "content": "word " * 5000}])
    details = response.json["error"]
    assert (response.status_code, details["code"]) == (400, "context_length_exceeded")
    assert ("exceeds the context window" in details["message"], stand_in.prompts) == (True, [])


def test_tokens_are_estimated_if_the_service_counts_none(stand_in, post):
    stand_in.script(text("word" * 10))
    counts = post(messages=[{"role": "user", "content": "word" * 100}]).json["usage"]
    assert (counts["prompt_tokens"], counts["completion_tokens"]) == (100, 10)
