"""The panel's routes, and the reports that reach it from other processes."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest
import requests
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.test import Client

from stallguard import config, panel_client
from stallguard.history import Throughput
from stallguard.panel import Panel
from stallguard.panel.board import SILENCE, Board
from stallguard.panel.routes import STATIC
from tests.guard.panels import STALLGUARD, a_call, a_download, an_event, panel_process
from tests.guard.tools import eventually, needs

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")
GETS = ["", "main.js", "words.json", "state.json", "config.json"]
POSTS = ["ack", "config.json", "form", "preview"]


@pytest.fixture
def panel():
    with Panel() as panel:
        yield panel


@pytest.fixture
def call(panel):
    def call(route, body=None, path=panel.path, **headers):
        method = "GET" if body is None else "POST"
        client = Client(panel)
        return client.open(path + route, method=method, json=body, headers=headers, buffered=True)

    return call


def write_settings(text):
    config.location().parent.mkdir(parents=True, exist_ok=True)
    config.location().write_text(text)


@pytest.mark.parametrize(
    "wrong",
    [
        {"path": "/"},
        {"path": "/not-the-token-at-all/"},
        {"path": "/令牌/"},
        {"Host": "rebound.test"},
        {"Host": "localhost.rebound.test:80"},
        {"Host": "[::1"},
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
    ],
    ids=ascii,
)
def test_every_route_refuses_a_wrong_token_host_or_origin(call, panel, wrong):
    replies = [call(route, **wrong) for route in GETS]
    replies += [call(route, {"enabled": False}, **wrong) for route in POSTS]
    assert {reply.status_code for reply in replies} == {403}
    assert not any(panel.path in reply.text for reply in replies)
    assert not config.location().exists()


@pytest.mark.parametrize("host", ["localhost:8377", "127.0.0.1:9", "[::1]:8377"])
def test_loopback_names_are_admitted(call, host):
    statuses = {call(route, Host=host, Origin=f"http://{host}").status_code for route in GETS}
    assert statuses == {200}


def test_a_mounted_panel_starts_at_its_first_request_and_knows_its_hosts():
    panel = Panel(token="a-token-of-my-own", hosts=["Build.test"])
    site = Client(DispatcherMiddleware(NotFound(), {"/guard": panel}))
    try:
        path, host = "/guard/a-token-of-my-own", {"Host": "build.test"}
        assert site.get(path, headers=host).location == f"http://build.test{path}/"
        panel_client.event(an_event())
        eventually(lambda: site.get(f"{path}/state.json").json["mode"] == "alert")
    finally:
        panel.close()


def test_a_guessable_token_is_refused():
    with pytest.raises(ValueError, match="16 or more"):
        Panel(token="admin")


def test_closing_leaves_no_thread_and_no_address():
    with Panel():
        assert len(list(panel_client.addresses())) == 1
    assert "stallguard-panel" not in [thread.name for thread in threading.enumerate()]
    assert list(panel_client.folder().iterdir()) == []


def test_the_page_needs_nothing_from_outside(call):
    assert "default-src 'self'" in call("").headers["Content-Security-Policy"]
    for file in STATIC.iterdir():
        served = call(file.name)
        assert served.data == file.read_bytes()
        assert not re.search(r"https?://(?!www\.w3\.org)\w", served.text)


def test_the_last_ten_events_are_kept_and_all_are_counted(call):
    actions = ["notice"] * 9 + ["aborted", "recovered", "searched", "failed"]
    for number, action in enumerate(actions):
        panel_client.event(an_event(action=action, command=str(number)))
    eventually(lambda: call("state.json").json["stats"]["stalls"] == 4)
    state = call("state.json").json
    assert [event["command"] for event in state["recent"]] == [str(n) for n in range(12, 2, -1)]
    assert state["stats"] == {"stalls": 4, "switches": 2, "notices": 9}


def test_acknowledging_spares_an_event_that_was_not_seen(call):
    panel_client.event(an_event())
    panel_client.event(an_event())
    eventually(lambda: len(call("state.json").json["recent"]) == 2)
    assert call("ack?seen=1", {}).json["mode"] == "alert"
    assert call("ack?seen=2", {}).json["mode"] == "idle"
    assert call("ack").status_code == 405


def test_a_silent_call_is_forgotten():
    now = [0]
    board = Board(clock=lambda: now[0])
    board.running(a_call())
    assert board.state()["mode"] == "watching"
    now[0] = SILENCE + 1
    assert board.state()["mode"] == "idle"


def test_the_rate_is_steady_then_zero_in_a_pause_and_has_no_spike_after_it():
    throughput, rates = Throughput(), []
    checks = [[a_download(received=35_000 * n)] for n in range(1, 7)]
    checks += [[]] * 4
    checks += [[a_download(pid=8, received=900_000 + 35_000 * n)] for n in range(4)]
    for number, downloads in enumerate(checks):
        throughput.update(0.7 * number, downloads)
        rates.append(throughput.rate and round(throughput.rate))
    assert rates == [*[None] * 3, *[50_000] * 5, 0, 0, *[None] * 3, 50_000]
    assert throughput.received == 210_000 + 1_005_000


def test_a_first_burst_is_not_shown_as_the_rate_and_one_missed_sample_changes_nothing():
    throughput, rates = Throughput(), set()
    for quarter in range(3, 20):  # 50 kB arrive once a second.
        downloads = [] if quarter == 13 else [a_download(received=50_000 * (quarter // 4))]
        throughput.update(quarter / 4, downloads)
        rates.add(throughput.rate)
    assert rates == {None, 50_000}


def test_downloads_side_by_side_add_up_and_one_without_a_count_has_no_rate():
    throughput = Throughput()
    for second in range(3):
        throughput.update(second, [a_download(pid=pid, received=100 * second) for pid in (1, 2)])
    assert throughput.rate == 200
    throughput.update(3, [a_download(received=None)])
    assert throughput.rate is None


def test_the_largest_event_arrives(call):
    wide = "🐳" * 20_000
    panel_client.event(an_event(command=wide, tool=wide, texts={"en": wide, "zh": "\udcff" + wide}))
    [event] = eventually(lambda: call("state.json").json["recent"])
    assert event["texts"]["en"] == wide[: panel_client.MAX_HINT - 1] + "…"


def test_what_is_no_report_is_dropped(call):
    [address] = panel_client.addresses()
    forged = json.dumps(["0" * 32, "event", an_event()._asdict()]).encode()
    misshapen = json.dumps([address.key, "event", {"at": 1}]).encode()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in (forged, misshapen, b"", b"\xff", b"[" * 5000, b"[1,2,3]"):
            sender.sendto(datagram, ("127.0.0.1", address.port))
    panel_client.event(an_event(command="real"))
    recent = eventually(lambda: call("state.json").json["recent"])
    assert [event["command"] for event in recent] == ["real"]


def test_a_save_changes_only_what_was_sent(call):
    write_settings('{"mine": 1, "timers": {"read": 5}, "overrides": {"a.b": 3, "c": 4}}')
    reply = call("config.json", {"maxSeconds": 90, "overrides": {"a.b": None}}).json
    assert config.read() == {
        "mine": 1,
        "timers": {"read": 5},
        "overrides": {"c": 4},
        "maxSeconds": 90,
    }
    assert reply["config"]["maxSeconds"] == 90
    assert "mine" in reply["warnings"][0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"timers": {"read": "soon"}}, "timers.read"),
        ({"mirrors": {"pip": ["ftp://mirror.test"]}}, "mirrors.pip"),
        ([], "JSON object"),
        ({"presets": {"fetch": {"en": "x" * (1 << 20)}}}, "limit"),
    ],
    ids=["number", "url", "list", "huge"],
)
def test_a_bad_save_names_its_cause(call, body, cause):
    reply = call("config.json", body)
    assert reply.status_code in (400, 413)
    assert cause in reply.json["error"]
    assert not config.location().exists()


def test_a_broken_file_is_shown_and_kept(call):
    write_settings('{\n"enabled": tru}')
    assert "line 2" in call("state.json").json["problem"]
    assert "line 2" in call("config.json", {"enabled": True}).json["error"]
    assert config.location().read_text() == '{\n"enabled": tru}'


def test_a_mirrors_password_is_neither_shown_nor_lost(call):
    private = "https://me:hunter2@nexus.test/simple"
    config.update({"mirrors": {"pip": [private]}})
    shown = call("config.json")
    [masked] = shown.json["config"]["mirrors"]["pip"]
    saved = call("config.json", {"mirrors": {"pip": ["https://open.test", masked]}})
    assert "hunter2" not in shown.text + saved.text

    moved = call("config.json", {"mirrors": {"pip": [masked.replace("nexus", "other")]}})
    assert "***" in moved.json["error"]
    assert config.load().mirrors == {"pip": ("https://open.test", private)}


def test_the_preview_fills_a_template(call):
    body = {"scene": "search", "lang": "en", "template": "{{seconds}} s, {{typo}}"}
    assert call("preview", body).json["text"].startswith("15 s, {{typo}}")
    assert call("preview", body | {"scene": "other"}).status_code == 400


@needs("curl")
def test_a_guard_in_another_process_is_seen_from_start_to_abort(serve):
    env = serve("hang").env(STALLGUARD_CONFIG=str(config.location()))
    line = ["curl", "-sO", "http://me:hunter2@origin.test/file.bin"]
    with panel_process() as panel:

        def state():
            reply = requests.get(f"{panel.url}state.json")
            assert "hunter2" not in reply.text
            return reply.json()

        run = [*STALLGUARD, "run", "--download-seconds", "4", "--", *line]
        with subprocess.Popen(run, env=env):
            [running] = eventually(lambda: [c for c in state()["running"] if c["download"]])
        assert running["command"] == "curl -sO http://***@origin.test/file.bin"
        assert running["download"]["host"] == "origin.test"
        [event] = eventually(lambda: state()["recent"])
        assert event["action"] == "aborted"
        assert "stalled" in event["texts"]["en"]
        assert "下载" in event["texts"]["zh"]
        eventually(lambda: not state()["running"])


def test_two_panels_both_hear(call):
    with panel_process() as other:
        panel_client.event(an_event())
        eventually(lambda: requests.get(f"{other.url}state.json").json()["recent"])
        eventually(lambda: call("state.json").json["recent"])


@posix
def test_the_command_binds_loopback_only_and_tidies_up():
    with panel_process() as panel:
        sockets = psutil.Process(panel.pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        [address] = panel_client.folder().iterdir()
        assert address.stat().st_mode & 0o777 == 0o600
        assert requests.get(panel.url).ok
    assert panel.returncode == 0
    assert not address.exists()


@posix
def test_a_frozen_or_killed_panel_holds_up_no_guard():
    with panel_process() as panel:
        psutil.Process(panel.pid).suspend()
        for _ in range(1000):  # Several times what its socket can hold.
            panel_client.event(an_event(texts={"en": "x" * 6000, "zh": "x" * 6000}))
        panel.kill()
    [address] = panel_client.folder().iterdir()
    os.utime(address, (0, time.time() - panel_client.STALE))
    assert list(panel_client.addresses()) == []
    assert not address.exists()


def test_a_living_panel_keeps_its_address_fresh_and_in_place(panel):
    [file] = panel_client.folder().iterdir()
    [address] = panel_client.addresses()
    os.utime(file, (0, 0))
    eventually(lambda: file.stat().st_mtime)
    file.unlink()
    assert eventually(lambda: list(panel_client.addresses())) == [address]


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [*STALLGUARD, "panel", "--no-browser", "--port", port]
        failed = subprocess.run(command, capture_output=True, text=True)
    assert failed.returncode == 1
    assert port in failed.stderr
    assert "Traceback" not in failed.stderr


@posix
def test_a_forked_worker_listens_for_itself(panel):
    program = """if True:
        import os
        from stallguard import panel_client
        from stallguard.panel import Panel
        with Panel() as panel:
            if not os.fork():
                panel.start()
                print(len(list(panel_client.addresses())), flush=True)
                panel.close()
                os._exit(0)
            os.wait()
            print(len(list(panel_client.addresses())))
    """
    printed = subprocess.check_output([sys.executable, "-c", program])
    assert printed.split() == [b"3", b"2"]
