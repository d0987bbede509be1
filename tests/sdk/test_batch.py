import itertools
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from lingxi_sdk import (
    BadRequestError,
    LingxiError,
    NoSuchModelError,
    QuestionError,
    Result,
    SchemaMismatchError,
    TransportError,
)
from lingxi_sdk.batch import backoff, journal, scheduler
from lingxi_sdk.testing import Close, Cut, Pause, deliver, error, question, text

from .helpers import A_TOOL, SECRET, endpoints, leaving_nothing, wait_for

NUMBERS = [str(number) for number in range(20)]
PROGRAM = """if True:
    import sys, lingxi_sdk
    outcomes = lingxi_sdk.Lingxi().batch(sys.argv[1:], "journal", workers=2, output_dir=None)
    for outcome in outcomes:
        print(outcome, flush=True)
"""


def reply_to(prompt):
    """Echoes the prompt, unless it is one of a few words."""
    special = {
        "cut": [text("half"), Cut()],
        "hang": [text("half"), Pause()],
        "slow": [Pause(0.3), text("slow")],
        "ask": [question("Why?")[0], Close()],
        "broke": error("智点不足"),
    }
    return special.get(prompt, text(prompt))


@pytest.fixture
def batch(stand_in, lingxi, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(backoff, "FIRST_PAID_WAIT_SECONDS", 0.01)
    stand_in.respond(reply_to, credits=2)
    return lambda prompts, **options: lingxi.batch(prompts, output_dir=None, **options)


def sent(stand_in):
    return Counter(prompt["text"] for prompt in stand_in.prompts)


def summary(outcomes):
    """An answer's text, or whether a failed prompt was sent."""
    return [
        one.text if isinstance(one, Result) else "paid" if one.partial else "unsent"
        for one in outcomes
    ]


def start(*prompts):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *prompts], **pipes)


def test_outcomes_come_in_order_and_a_failure_is_only_its_own(stand_in, batch):
    prompts = ["slow", "cut", " ", {"prompt": "own", "model": "kimi-k3"}, {"modle": 1}, *NUMBERS]
    with leaving_nothing(stand_in):
        assert summary(batch(prompts)) == ["slow", "paid", "unsent", "own", "unsent", *NUMBERS]
    assert set(sent(stand_in).values()) == {1}
    assert [p["text"] for p in stand_in.prompts if p["expect_model"] == "kimi-k3"] == ["own"]
    assert list(Path().iterdir()) == []


def test_a_slow_prompt_does_not_hold_up_the_other_workers(stand_in, lingxi, batch):
    outcomes = []
    consumer = threading.Thread(target=outcomes.extend, args=[batch(["hang", *NUMBERS], workers=2)])
    consumer.start()
    wait_for(lambda: len(stand_in.prompts) == 21 and stand_in.open_connections == 1)
    lingxi.close()
    consumer.join()
    assert summary(outcomes)[:20] == ["paid", *NUMBERS[:19]]


def test_a_caller_that_stops_iterating_stops_the_spending(stand_in, batch):
    numbers = itertools.count()
    with closing(batch(map(str, numbers), workers=2)) as outcomes:
        next(outcomes)
        already_read = next(numbers)
        time.sleep(0.2)
    assert next(numbers) == already_read + 1
    assert len(stand_in.prompts) <= already_read


def test_a_slow_caller_is_not_outrun(stand_in, batch):
    for _ in itertools.islice(batch(map(str, itertools.count()), workers=1), 15):
        time.sleep(0.02)
    assert len(stand_in.prompts) <= 17


def test_a_rerun_pays_only_for_new_prompts(stand_in, batch):
    first = list(batch(["a", "a", "cut", "ask"], journal="j"))
    again = list(batch(["b", "ask", "a", "a", "a", "cut"], journal="j", timeout=99))
    assert summary(again) == ["b", "paid", "a", "a", "a", "paid"]
    assert sent(stand_in) == {"a": 3, "b": 1, "cut": 1, "ask": 1}
    assert again[2:4] == first[:2]
    assert (type(again[5]), str(again[5])) == (TransportError, str(first[2]))
    assert (type(again[1]), again[1].question) == (QuestionError, "Why?")
    assert again[5].partial == first[2].partial
    list(batch(["a", "cut"], journal="j", resend_failed=True))
    assert (sent(stand_in)["a"], sent(stand_in)["cut"]) == (3, 2)
    assert SECRET.encode() not in Path("j").read_bytes()
    assert sys.platform == "win32" or Path("j").stat().st_mode & 0o077 == 0


def test_other_options_make_it_another_prompt(stand_in, batch):
    Path("data.txt").write_text("1")
    variants = [{}, {"model": "kimi-k3"}, {"reasoning_effort": "max"}, {"system": "Be brief."}]
    for options in [*variants, {"attachments": "data.txt"}] * 2:
        list(batch(["a"], journal="j", **options))
    assert len(stand_in.prompts) == 5
    Path("data.txt").write_text("2")
    list(batch(["a"], journal="j", attachments="data.txt"))
    assert len(stand_in.prompts) == 6


def test_typed_answers_come_back_typed_from_the_journal(stand_in, batch):
    @dataclass
    class Score:
        value: int

    stand_in.script(text('{"value": 1}'))
    stand_in.script(text("no idea"))
    for _ in range(2):
        good, bad = batch(["a", "b"], journal="j", schema=Score, workers=1)
        assert (good.parsed, type(bad), bad.partial.text) == (
            Score(1),
            SchemaMismatchError,
            "no idea",
        )
    assert len(stand_in.prompts) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_rerun_after_a_kill_or_a_second_ctrl_c(stand_in, batch, stop):
    prompts = ["a", "hang", "b", "hang", "c", "d"]
    with start(*prompts) as process:
        wait_for(lambda: sent(stand_in)["hang"] == 2)
        process.send_signal(getattr(signal, stop))
        if stop == "SIGINT":
            assert "paid for (2)" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert sent(stand_in) == {"a": 1, "b": 1, "hang": 2}
    outcomes = list(batch(prompts, journal="journal"))
    assert summary(outcomes) == ["a", "paid", "b", "paid", "c", "d"]
    assert sent(stand_in) == Counter(prompts)
    assert outcomes[1].partial.session_id.startswith("1000")
    assert ("in flight" in str(outcomes[1])) == (stop == "SIGKILL")


def test_two_processes_on_one_journal_pay_once(stand_in, batch):
    with start("slow", *NUMBERS) as one, start("slow", *NUMBERS) as two:
        assert one.stdout.read().split() == two.stdout.read().split() == ["slow", *NUMBERS]
    assert set(sent(stand_in).values()) == {1}


def test_a_journal_that_stays_in_use_is_refused(batch, monkeypatch):
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0)
    with closing(batch(NUMBERS, journal="j")) as first:
        next(first)
        with pytest.raises(BadRequestError, match="another batch is using it"):
            next(batch(NUMBERS, journal="j"))


@pytest.mark.parametrize("setup", ["CREATE TABLE mine (a)", None])
def test_another_file_is_never_taken_for_a_journal(stand_in, batch, setup):
    if setup:
        with closing(sqlite3.connect("j")) as database:
            database.execute(setup)
    else:
        Path("j").write_text("my prompts\n")
    before = Path("j").read_bytes()
    with pytest.raises(BadRequestError, match=r"Cannot use .*j as the batch's journal"):
        list(batch(["a"], journal="j"))
    assert (Path("j").read_bytes(), stand_in.requests) == (before, [])


def test_a_full_disk_stops_the_sending_but_loses_no_answer(stand_in, batch, monkeypatch):
    set_up = journal.Journal._set_up

    def with_little_room(self, database):
        set_up(self, database)
        database.execute("PRAGMA max_page_count = 10")

    prompts = [number + "x" * 3000 for number in NUMBERS]
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "_set_up", with_little_room)
        outcomes = list(batch(prompts, journal="j"))
    assert "disk is full" in str(outcomes[-1])
    assert Counter(one.text for one in outcomes if isinstance(one, Result)) == sent(stand_in)
    list(batch(prompts, journal="j"))
    assert sent(stand_in) == Counter(prompts)


def test_retry_after_is_waited_out_by_all_workers(stand_in, batch):
    stand_in.reply("session", 429, headers={"Retry-After": "1"}, times=4)
    began = time.monotonic()
    assert summary(batch(NUMBERS, workers=4)) == NUMBERS
    assert time.monotonic() - began >= 1
    assert endpoints(stand_in).count("session") == 24


@pytest.mark.parametrize("state", ["rate_limit", "transport", "unknown"])
def test_a_free_refusal_is_tried_again(stand_in, batch, state):
    stand_in.refuse("session", state, times=5)
    assert summary(batch(NUMBERS)) == NUMBERS


@pytest.mark.parametrize("state", ["session_dead", "quota", "transport"])
def test_a_refusal_that_lasts_stops_the_batch(stand_in, batch, monkeypatch, state):
    monkeypatch.setattr(backoff, "FIRST_CONTACT_SECONDS", 0.05)
    stand_in.refuse("session", state)
    outcomes = list(batch(NUMBERS, workers=2, journal="j"))
    assert [(one.state, one.partial) for one in outcomes] == [(state, None)] * 20
    assert len(stand_in.requests) <= 8


def test_what_would_fail_for_every_prompt_stops_the_batch(stand_in, batch, monkeypatch):
    assert summary(batch(["a", "broke", "b"], workers=1)) == ["a", "paid", "unsent"]
    monkeypatch.setattr(scheduler, "MAX_LOST_IN_A_ROW", 2)
    assert summary(batch(["cut"] * 3, workers=1)) == ["paid", "paid", "unsent"]
    assert {type(one) for one in batch(NUMBERS, model="x", workers=1)} == {NoSuchModelError}
    assert endpoints(stand_in).count("models") == 1


@pytest.mark.parametrize(("limit", "answers"), [(0, 0), (1, 1), (7, 3), (8, 4)])
def test_max_credits(stand_in, batch, limit, answers):
    outcomes = list(batch(NUMBERS, max_credits=limit, workers=8, journal="j"))
    assert summary(outcomes) == NUMBERS[:answers] + ["unsent"] * (20 - answers)
    assert "max_credits" in str(outcomes[-1])
    assert summary(batch(NUMBERS, journal="j")) == NUMBERS
    assert sent(stand_in) == Counter(NUMBERS)


def test_answers_come_before_the_error_of_a_broken_input(batch):
    outcomes = []
    with pytest.raises(ZeroDivisionError):
        outcomes.extend(batch(str(6 // n) for n in (1, 2, 0, 3)))
    assert summary(outcomes) == ["6", "3"]


@pytest.mark.parametrize(
    ("prompts", "options"),
    [
        ("one text", {}),
        (Path("prompts.txt"), {}),
        (type("DataFrame", (list,), {"columns": ["prompt"]})(["prompt"]), {}),
        (["a"], {"workers": 0}),
        (["a"], {"max_credits": float("nan")}),
        (["a"], {"reasoning_effort": "medium"}),
        (["a"], {"attachments": "absent.csv"}),
    ],
)
def test_a_wrong_call_raises_at_once(batch, prompts, options):
    with pytest.raises(LingxiError):
        batch(prompts, **options)


def test_the_progress_bar_goes_to_stderr(batch, capsys):
    for outcome in batch(["a", "cut", "b"], progress_bar=True):
        print(type(outcome).__name__)
    printed = capsys.readouterr()
    assert printed.out == "Result\nTransportError\nResult\n"
    assert "3/3" in printed.err
    assert "1 failed" in printed.err


def test_another_account_takes_over_when_one_runs_out(stand_in, batch):
    pool = stand_in.client(["first", "second"])
    outcomes = pool.batch(["broke", "a", "broke", "b"], workers=1, output_dir=None)
    assert summary(outcomes) == ["paid", "a", "paid", "unsent"]


def test_a_prompt_is_not_sent_unless_its_row_is_on_disk(stand_in, batch, monkeypatch):
    def fail(descriptor):
        raise OSError("I/O error")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fail)
        assert summary(batch(["a"], journal="j")) == ["unsent"]
    assert stand_in.prompts == []
    assert summary(batch(["a"], journal="j")) == ["a"]


@pytest.mark.parametrize(
    ("first_runs", "prompts_sent"), [(["cut"], 2), (["free"], 3), (["cut"] * 9, 3)]
)
def test_max_credits_holds_when_the_first_runs_hide_the_price(
    stand_in, batch, first_runs, prompts_sent
):
    for run in first_runs:
        stand_in.script(reply_to(run), credits=0)
    stand_in.respond(reply_to, credits=30)
    *_, last = batch(NUMBERS, max_credits=50, workers=32)
    assert (len(stand_in.prompts), "max_credits" in str(last)) == (prompts_sent, True)


@pytest.fixture
def gate(stand_in):
    """Holds every answer back until it is set."""
    gate = threading.Event()
    stand_in.respond(lambda prompt: gate.wait(60) and text(prompt))
    yield gate
    gate.set()


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_ctrl_c_lets_the_paid_prompts_finish(stand_in, batch, gate):
    with start(*NUMBERS) as process:
        wait_for(lambda: len(stand_in.prompts) == 2)
        process.send_signal(signal.SIGINT)
        assert "Waiting" in process.stderr.readline()
        gate.set()
        printed, errors = process.communicate()
    assert (printed.split(), "KeyboardInterrupt" in errors) == (["0", "1"], True)
    assert len(stand_in.prompts) == 2
    assert summary(batch(NUMBERS, journal="journal")) == NUMBERS
    assert sent(stand_in) == Counter(NUMBERS)


def test_leaving_the_loop_keeps_the_paid_answers_in_the_journal(stand_in, batch, monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE_SECONDS", 0)
    with closing(batch(["a", "slow"], journal="j")) as outcomes:
        next(outcomes)
        wait_for(lambda: len(stand_in.prompts) == 2)
    assert summary(batch(["a", "slow"], journal="j")) == ["a", "slow"]


def test_after_a_rate_limit_inside_runs_one_prompt_tests_the_service(stand_in, batch, monkeypatch):
    waits = itertools.count()
    refused = backoff.Backoff.refused

    def count_waits(self, error, started_at, now):
        if started_at >= self.resume_at:
            stand_in.is_limited = next(waits) < 3
        return refused(self, error, started_at, now)

    stand_in.is_limited = True
    monkeypatch.setattr(backoff.Backoff, "refused", count_waits)
    stand_in.respond(
        lambda prompt: error("TooManyRequests") if stand_in.is_limited else text(prompt)
    )
    outcomes = summary(batch(NUMBERS, workers=4))
    assert outcomes == ["paid"] * (4 + 3) + NUMBERS[4 + 3 :]


@pytest.mark.filterwarnings("ignore::lingxi_sdk.MissingFilesWarning")
@pytest.mark.parametrize("endpoint", ["list", "download"])
def test_a_rerun_fetches_the_files_that_failed_to_download(stand_in, lingxi, endpoint):
    elsewhere = "/home/lingxi/workspace/b.txt"
    stand_in.script(A_TOOL, deliver(elsewhere), text("ok"), files={"a.txt": "1", elsewhere: "2"})
    stand_in.reply(endpoint, 404, times=1)
    [first] = lingxi.batch(["a"], "j")
    assert first.missing_files
    for file in first.files:
        file.path.write_text("edited")
    for _ in range(2):
        [again] = lingxi.batch(["a"], "j")
        assert ([file.name for file in again.files], again.missing_files) == (
            ["a.txt", "b.txt"],
            [],
        )
    assert sorted(path.name for path in Path("lingxi-output").iterdir()) == ["a.txt", "b.txt"]
    assert len(stand_in.prompts) == 1


def test_the_journal_and_the_agents_files_may_lie_in_an_attached_folder(stand_in, lingxi):
    Path("terms.txt").write_text("terms")
    stand_in.script(A_TOOL, text("ok"), files={"report.md": "report"}, repeat=True)
    for _ in range(2):
        assert summary(lingxi.batch(["a"], "j", attachments=".")) == ["ok"]
    assert len(stand_in.prompts) == 1
    with pytest.raises(BadRequestError, match="would go into the attached folder"):
        lingxi.batch(["a"], "j", attachments=".", output_dir=".")
