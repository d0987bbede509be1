"""An API call by curl or wget may wait as long as it likes. The same call that saves may not."""

from pathlib import Path

import pytest

import stallguard
from stallguard import classify
from stallguard.channels import Role, identify
from tests.guard.agents import STALLED, Agent
from tests.guard.tools import linux_only, needs, together

CALLS = [
    "curl --no-buffer https://a.test/install",
    "curl -sN https://get.a.test",
    "curl -sm300 https://a.test/poll",
    "curl --max-time=300 -o - https://a.test/poll",
    "curl https://a.test/api/events?since=1",
    "curl 'https://a.test/pods?watch=true'",
    "curl http://192.168.1.9/report",
    "curl 10.0.0.5:8080",
    "curl http://172.31.0.1/x",
    "curl http://100.100.1.1/x",
    "curl 'http://[fd00::1]/x'",
    "curl http://api:8080/x",
    "curl http://host.docker.internal/x",
    "wget -qO- -T 300 https://a.test/poll",
    "wget -O /dev/stdout http://nas.local/x",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_is_a_download_only_if_its_answer_is_saved(call):
    for form in ("{}", "{} | jq .", "{} > /dev/null 2> log", "x=$({})", "{} | python -m json.tool"):
        assert not classify(form.format(call)), form
    for form in ("{} > file", "{} | sudo bash", "{} | tar xz", 'sh -c "$({})"'):
        assert classify(form.format(call)), form


@pytest.mark.parametrize(
    "line",
    [
        "curl -H 'Accept: text/event-stream' -o log https://a.test/x",
        "curl -N https://a.test/events | tee log",
        "curl --no-buffer https://a.test/v1/chat > log",
        "curl -No log https://a.test/feed.ndjson",
        "curl --retry 9 -o /dev/null -w '%{http_code}' https://a.test/health > status",
        "wget --spider -t 30 https://a.test/health",
    ],
)
def test_streams_and_checks_are_no_downloads_even_with_a_file(line):
    assert not classify(line)


@pytest.mark.parametrize(
    "line",
    [
        "curl https://a.test/page",
        "V=$(curl --retry 3 https://a.test/version)",
        "wget -qO - --tries=30 https://a.test/version",
        "curl --connect-timeout 5 https://a.test/page",
        "curl https://a.test/events/2026.csv",
        "curl http://172.32.0.1/x",
        "curl http://10.example.test/x",
        "curl -N --remote-name https://a.test/a.tgz",
        "curl -w done --retry 9 -O https://a.test/a.tgz",
        "curl -o f http://192.168.1.9/f",
        "wget -T 300 https://a.test/a.tgz",
        "retry 10 curl https://a.test/a.tgz",
    ],
)
def test_these_are_downloads(line):
    assert classify(line)


def test_a_cmdlet_follows_the_same_rule():
    call = ["irm", "-TimeoutSec", "300", "https://a.test/poll"]
    assert identify(call).role is Role.OTHER
    assert identify([*call, "-OutFile", "f"]).role is Role.DOWNLOAD


@linux_only
@needs("bash", "curl")
@pytest.mark.parametrize("way", ["shims", "run"])
def test_real_calls_wait_in_silence_and_real_downloads_do_not(serve, way):
    """The proxy answers for every address, so nothing is sent to the private one."""
    Path("poll.sh").write_text("timeout 4 curl -s -m 300 http://origin.test/poll; true")
    calls = [
        "timeout 4 curl -s --no-buffer http://origin.test/events",
        "timeout 4 curl -s http://nas.local/report",
        "timeout 4 curl -sN http://origin.test/jobs/1.2.3 > job",
        "sh poll.sh > log",
        "for host in nas.local; do timeout 4 curl -s http://$host/report; done",
        "echo $(curl -s --max-time 4 http://origin.test/poll)",
    ]
    downloads = [
        "curl -s --retry 30 http://origin.test/a > a",
        "V=$(curl -s --retry 3 http://origin.test/version)",
        "curl -sN http://origin.test/a.tgz | tar x",
        "curl -w done --retry 9 -sO http://origin.test/b",
        "for host in nas.local; do curl -s http://$host/c.tgz | tar x; done",
    ]
    for line, done in together(Agent(serve("hang").env(), way), calls + downloads).items():
        assert done.stderr == "" if line in calls else STALLED in done.stderr, line


@linux_only
@needs("bash", "curl", "wget")
@pytest.mark.parametrize(
    ("tool", "setting", "is_write"),
    [
        ("curl", 'data = "a=b"', True),
        ("curl", "-X POST", True),
        ("wget", "post_data = a=b", True),
        ("curl", "request = GET\n-f\ndump-header = /dev/null\n# data = a", False),
    ],
)
def test_a_write_that_only_a_settings_file_asks_for_is_not_aborted(serve, tool, setting, is_write):
    env = serve("hang").env()
    Path(env["HOME"], f".{tool}rc").write_text(setting)
    argv = [tool, "-o", "answer", "http://origin.test/orders"]
    outcome = stallguard.run(argv, env=env, download_seconds=1, timeout=4 if is_write else 60)
    assert (outcome.stalled, outcome.timed_out) == (not is_write, is_write)
