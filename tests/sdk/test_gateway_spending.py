"""What limits a gateway's spending, and where that spending shows."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from lingxi_sdk import History
from lingxi_sdk.gateway import create_app
from lingxi_sdk.testing import Cut, Pause, text

from .helpers import lingxi_command, serving

KEY = {"Authorization": "Bearer key"}
TASK = [{"role": "system", "content": "Private rules"}, {"role": "user", "content": "Fix it"}]


@pytest.fixture
def gateway(lingxi):
    def start(**options):
        app = create_app("key", lingxi, **options)

        def post(messages):
            if not isinstance(messages, list):
                messages = [{"role": "user", "content": f"Question {messages}"}]
            body = {"messages": messages}
            return app.test_client().post("/v1/chat/completions", json=body, headers=KEY)

        return post

    return start


def statuses(post, count):
    return [post(number).status_code for number in range(count)]


def test_the_command_caps_its_credits_and_logs_each_runs_last_user_message(stand_in):
    stand_in.script(text("Fixed."), credits=30, repeat=True)
    with serving("--api-key", "key", "--max-credits", "50") as (url, _):
        replies = [
            requests.post(f"{url}/responses", json={"input": TASK}, headers=KEY) for _ in "abc"
        ]
    assert [reply.status_code for reply in replies] == [200, 200, 402]
    assert "spent 60 credits" in replies[-1].json()["error"]["message"]
    assert [(run.prompt, run.credits) for run in History().runs()] == [("Fix it", 30)] * 2
    assert lingxi_command("ask", "-c", "More").returncode != 0
    assert len(stand_in.prompts) == 2


@pytest.mark.parametrize(("max_credits", "prompts"), [(50, 2), (200, 7), (0, 0), (1000, 12)])
def test_the_cap_holds_for_requests_at_once(stand_in, gateway, max_credits, prompts):
    stand_in.script(Pause(0.05), text("ok"), credits=30, repeat=True)
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(gateway(max_credits=max_credits), range(12)))
    assert sorted(r.status_code for r in replies) == [200] * prompts + [402] * (12 - prompts)
    assert len(stand_in.prompts) == prompts


def test_a_cut_run_counts_as_much_as_the_others(stand_in, gateway):
    stand_in.script(text("half"), Cut())
    stand_in.script(text("ok"), credits=30, repeat=True)
    assert statuses(gateway(max_credits=50), 3) == [502, 200, 402]


def test_a_capped_gateway_stops_if_no_run_reports_a_cost(stand_in, gateway):
    stand_in.script(text("half"), Cut(), repeat=True)
    assert statuses(gateway(max_credits=50), 4) == [502, 502, 502, 402]


def test_a_cut_run_is_logged_but_nothing_is_while_the_history_is_off(
    stand_in, gateway, monkeypatch
):
    stand_in.script(text("half"), Cut(), repeat=True)
    post = gateway(history=History())
    post("on")
    post("on")
    gateway()("no history given")
    monkeypatch.setenv("LINGXI_HISTORY", "off")
    post("off")
    [run] = History().runs()
    assert (run.prompt, run.text, bool(run.error)) == ("Question on", "half", True)


@pytest.mark.parametrize(
    "contents",
    [
        ["Fix it", "<system-reminder>\nRules\n</system-reminder>", "Current runtime context. A"],
        [["<system-reminder>Skills</system-reminder>", "Fix it"]],
        ["Earlier", "Fix it", "<environment_context>A folder</environment_context>"],
    ],
)
def test_the_log_has_the_users_words_and_not_the_clients_notes(stand_in, gateway, contents):
    stand_in.script(text("ok"))
    gateway(history=History())([{"role": "user", "content": content} for content in contents])
    assert [run.prompt for run in History().runs()] == ["Fix it"]


def test_a_damaged_history_does_not_cost_the_answer(stand_in, gateway, tmp_path, caplog):
    stand_in.script(text("ok"))
    (tmp_path / "history.db").write_text("not a database " * 100)
    assert gateway(history=History("history.db"))("hi").status_code == 200
    assert "Cannot use the history" in caplog.text


def nudged(number):
    return [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Use a tool."}]


def called(number, result="failed", command="make"):
    arguments = json.dumps({"command": command}, indent=number)
    call = {"id": f"call_{number}", "function": {"name": "bash", "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def warned_by_dsh(number):
    warning = f"Repeated tool call detected:\n- consecutive_calls: {number}"
    return [*called(number), {"role": "user", "content": warning}]


def asked_anew(number):
    question = {"role": "user", "content": f"<question>Is {2 * number} even?</question>"}
    return [{"role": "assistant", "content": "Yes."}, question]


def by_codex(state):
    return lambda n: called(n, f"Chunk ID: a{n}\nWall time: 0.{n} seconds\nProcess {state}")


@pytest.mark.parametrize(
    ("one_round", "rounds", "is_refused"),
    [
        (nudged, 4, False),
        (nudged, 5, True),
        (called, 5, True),
        (warned_by_dsh, 5, True),
        (asked_anew, 20, False),
        (by_codex("exited with code 1"), 5, True),
        (by_codex("running with session ID 1"), 20, False),
        (lambda n: called(n, result=f"{n}%"), 20, False),
        (lambda n: called(n, command=f"touch {n}"), 20, False),
        (lambda n: called(n, command=f"touch {n % 2}"), 9, False),
        (lambda n: called(n, command=f"touch {n % 2}"), 10, True),
    ],
)
def test_an_agent_that_goes_in_circles_is_stopped(stand_in, gateway, one_round, rounds, is_refused):
    stand_in.script(text("ok"), repeat=True)
    history = [*TASK, *(message for n in range(rounds) for message in one_round(n))]
    post = gateway()
    code = post(history).json.get("error", {}).get("code")
    assert (code, len(stand_in.prompts)) == (("repeated_answer", 0) if is_refused else (None, 1))
    assert post([*history, {"role": "user", "content": "Try another way."}]).status_code == 200
