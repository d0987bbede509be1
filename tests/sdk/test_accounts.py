import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lingxi_sdk import LingxiError, QuotaError, RateLimitError, TransportError
from lingxi_sdk.testing import Cut, Pause, error, text

from .helpers import leaving_nothing


@pytest.fixture
def pool(stand_in):
    stand_in.script(text("ok"), repeat=True)
    return stand_in.client(["first", "second"])


def cookies_tried(stand_in):
    return [r.headers["cookie"][8:] for r in stand_in.requests if r.endpoint == "session"]


@pytest.mark.parametrize("endpoint", ["session", "socket"])
@pytest.mark.parametrize(
    ("state", "seconds"),
    [
        ("session_dead", 1800),
        ("quota", 600),
        ("unavailable", 30),
        ("transport", 30),
        ("unknown", 30),
    ],
)
def test_a_failed_account_cools_down_and_the_next_serves(stand_in, pool, endpoint, state, seconds):
    stand_in.refuse(endpoint, state, wps_sid="first")
    assert pool.ask("hi").text == pool.ask("hi").text == "ok"
    assert cookies_tried(stand_in) == ["first", "second", "second"]
    first, second = pool.accounts
    assert (first.state, second.state) == (state, None)
    assert seconds / 2 < first.rests_for <= seconds


@pytest.mark.parametrize(("state", "serves"), [("quota", "first"), ("session_dead", "second")])
def test_only_a_dead_cookie_cools_down_for_every_model(stand_in, pool, state, serves):
    stand_in.refuse("session", state, times=1)
    pool.ask("hi", model="kimi-k3")
    pool.ask("hi", model="GLM-5.3")
    assert cookies_tried(stand_in)[-1] == serves


@pytest.mark.parametrize("state", ["no_such_model", "bad_request"])
def test_a_wrong_request_penalises_nobody(stand_in, pool, state):
    stand_in.refuse("session", state)
    with pytest.raises(LingxiError):
        pool.ask("hi")
    assert cookies_tried(stand_in) == ["first"]
    assert pool.accounts[0].state is None


@pytest.mark.parametrize(
    ("ending", "kind"), [(error("智点不足"), QuotaError), (Cut(), TransportError)]
)
def test_a_failure_after_the_prompt_marks_the_account_but_is_not_retried(
    stand_in, pool, ending, kind
):
    stand_in.script(ending)
    with pytest.raises(kind):
        pool.ask("hi")
    assert (len(stand_in.prompts), pool.accounts[0].state) == (1, kind.state)


def test_when_all_cool_down_the_error_says_why_and_how_long(stand_in, pool):
    stand_in.refuse("session", "session_dead", wps_sid="first")
    stand_in.refuse("session", "quota", wps_sid="second")
    for _ in range(2):
        with pytest.raises(
            QuotaError, match=r"#1 session_dead 1\d{3} s, #2 quota \d{3} s"
        ) as caught:
            pool.ask("hi")
    assert 500 < caught.value.retry_after <= 600
    assert cookies_tried(stand_in) == ["first", "second"]


def test_rate_limits_double_and_a_sole_account_is_always_tried(stand_in, lingxi):
    stand_in.refuse("session", "rate_limit", times=10)
    stand_in.script(text("ok"))
    for seconds in (2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        with pytest.raises(RateLimitError):
            lingxi.ask("hi")
        assert seconds - 2 < lingxi.accounts[0].rests_for <= seconds
    lingxi.ask("hi")
    assert lingxi.accounts[0].state is None


def test_retry_after_is_obeyed_and_never_shortened(stand_in, lingxi):
    stand_in.reply("session", 429, headers={"Retry-After": "900"}, times=1)
    stand_in.refuse("session", "unknown")
    for _ in range(2):
        with pytest.raises(LingxiError):
            lingxi.ask("hi")
    assert lingxi.accounts[0].rests_for > 800


def test_an_account_serves_again_after_its_cooldown(stand_in, pool):
    stand_in.refuse("session", "rate_limit", times=1)
    pool.ask("hi")
    time.sleep(pool.accounts[0].rests_for + 0.05)
    pool.ask("hi")
    assert cookies_tried(stand_in) == ["first", "second", "first"]


def test_one_client_serves_100_threads(stand_in, lingxi):
    for number in range(100):
        stand_in.script(text(Pause(0.5), str(number)))
    with leaving_nothing(stand_in), ThreadPoolExecutor(100) as threads:
        results = list(threads.map(lingxi.ask, ["hi"] * 100))
    assert sorted(int(result.text) for result in results) == list(range(100))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_and_leaves_the_parents_run_alone(stand_in, lingxi):
    stand_in.script(text("a", Pause(1), "b"))
    stand_in.script(text("child"))
    with lingxi.stream("hi") as stream:
        next(stream)
        if not (child := os.fork()):
            status = 1
            try:
                lingxi.close()
                status = lingxi.ask("hi").text != "child"
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert stream.result.text == "ab"
