import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import openai
import pytest
import requests

from lingxi_sdk.gateway import completion, create_app, ledger
from lingxi_sdk.testing import Cut, Pause, error, reasoning, text, usage

from .helpers import A_TOOL, serving, wait_for

CHAT = {"model": "kimi-k3", "messages": [{"role": "user", "content": "hi"}]}
KEY = {"Authorization": "Bearer k=ey"}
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

    def send(headers=KEY, data=None, buffered=True, **fields):
        body = data or json.dumps(CHAT | fields)
        return browser.post("/v1/chat/completions", data=body, headers=headers, buffered=buffered)

    return send


def chunks(response):
    *lines, last = response.text.split("\n\n")[:-1]
    assert last == "data: [DONE]"
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def test_the_openai_package_streams_and_waits(stand_in, client):
    stand_in.script(reasoning("hm"), A_TOOL, text("55"), usage(9, 4), files={"a": "a"}, repeat=True)
    assert "kimi-k3" in [model.id for model in client.models.list()]
    as_dsh_sends = {
        "stream_options": {"include_usage": True},
        "store": False,
        "tools": [{"type": "function", "function": {"name": "bash"}}],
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


def test_a_clients_own_timeout_is_billed_once(stand_in, client):
    stand_in.script(Pause(), repeat=True)
    with pytest.raises(openai.BadRequestError, match="repeats one"):
        client.chat.completions.create(**CHAT, timeout=2)
    wait_for(lambda: not stand_in.open_connections)
    assert len(stand_in.prompts) == 1


def test_a_client_that_leaves_before_the_prompt_is_out_spends_nothing(stand_in, client):
    stand_in.script(text("ok"))
    stand_in.delay("session", 2)
    with pytest.raises(openai.APITimeoutError):
        client.with_options(max_retries=0).chat.completions.create(**CHAT, timeout=0.5)
    wait_for(lambda: stand_in.requests and not stand_in.open_connections)
    stand_in.delay("session", 0)
    assert stand_in.prompts == []
    assert client.chat.completions.create(**CHAT).choices[0].message.content == "ok"


def test_a_client_that_leaves_stops_the_run(stand_in, client):
    stand_in.script(Pause())
    with client.chat.completions.create(**CHAT, stream=True) as stream:
        assert next(stream).choices[0].delta.role == "assistant"
    wait_for(lambda: not stand_in.open_connections)
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(**CHAT, stream=True)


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
    again = post(KEY | {"x-stainless-retry-count": "1"}, stream=True)
    assert all(chunk["choices"] for chunk in chunks(again))
    assert again.headers["x-should-retry"] == "false"
    assert Path("project/a").exists()


@pytest.mark.parametrize("steps", [[text("half"), error("socket timeout 503")], [reasoning("hm")]])
def test_a_failure_mid_stream_is_one_error_chunk_that_invites_no_retry(stand_in, post, steps):
    stand_in.script(steps)
    *before, last = chunks(post(stream=True))
    assert last["choices"] == []
    assert not re.search(DSH_RETRIES_ON, json.dumps(last))
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in before)


def test_a_success_may_repeat_unless_marked_as_a_retry(stand_in, post, monkeypatch):
    stand_in.script(text("ok"), repeat=True)
    retry = KEY | {"x-stainless-retry-count": "1"}
    assert [post().status_code, post().status_code, post(retry).status_code] == [200, 200, 400]
    monkeypatch.setattr(ledger, "WINDOW_SECONDS", 0)
    time.sleep(0.05)
    assert post(retry).status_code == 200


def test_a_silent_run_sends_empty_deltas(stand_in, post, monkeypatch):
    monkeypatch.setattr(completion, "KEEP_ALIVE_SECONDS", 1)
    stand_in.script(Pause(2), text("ok"))
    assert chunks(post(stream=True))[1]["choices"] == [
        {"index": 0, "delta": {}, "finish_reason": None}
    ]


def test_past_the_limit_of_streams_is_refused(stand_in, post):
    stand_in.script(Pause(), repeat=True)
    held = [post(stream=True, buffered=False, user=name) for name in "ab"]
    assert "limit of 2 streams" in post(stream=True).json["error"]["message"]
    for response in held:
        response.close()
    post(stream=True, buffered=False).close()
    wait_for(lambda: len(stand_in.prompts) == 3 and not stand_in.open_connections)
