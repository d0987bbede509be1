"""The rescue benchmark's network does what its faults say, and its judge can say no."""

import pytest

from tests.guard.mainland import namespace
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.hosts import PROXY, VENDOR
from tests.guard.mainland.network import Mainland
from tests.guard.mainland.trial import Situation, attempt, blamed_cause
from tests.guard.packages import PAYLOAD
from tests.guard.tools import needs

pytestmark = [pytest.mark.slow, namespace.required, needs("curl", "git")]

URL = f"https://{VENDOR}/file.bin"
CURL = f"curl -fsS --max-time 2 -o file.bin -w '%{{size_download}} %{{time_appconnect}}' {URL}"
MIRRORED = "https://gh-proxy.com/https://github.com/a"
HALF = len(PAYLOAD) // 2


@pytest.fixture
def net():
    with Mainland() as network:
        yield network


@pytest.mark.parametrize(
    ("mode", "status", "said"),
    [
        ("no-dns", 6, "resolve"),
        ("null-dns", 7, "connect"),
        ("refuse", 7, "connect"),
        ("poisoned", 28, "0 0.000000"),
        ("drop", 28, "0 0.000000"),
        ("hello-hang", 28, "0 0.000000"),
        ("hello-reset", 35, "reset"),
        ("certificate", 60, "certificate"),
        ("hang", 28, "0 bytes received"),
        ("status", 22, "404"),
        ("stall", 28, f"{HALF} out of"),
        ("cut-reset", 56, f"{HALF} "),
        ("slow", 28, "out of"),
    ],
)
def test_curl_meets_each_fault(net, mode, status, said):
    assert net.run(CURL).status == 0
    net.impair(Fault(VENDOR, mode))
    done = net.run(CURL)
    assert (done.status, said in done.output) == (status, True), done.output


@pytest.mark.parametrize(("mode", "status"), [("cut", 0), ("stall", 28)])
def test_only_a_cut_file_can_be_resumed(net, mode, status):
    net.impair(Fault(VENDOR, mode, share=0.9))
    assert net.run(f"{CURL}; {CURL} -C - && cmp file.bin {net.payload}").status == status
    assert net.bytes_sent <= len(PAYLOAD)


def test_a_link_can_work_one_time_in_three(net):
    net.impair(Fault(VENDOR, "hello-reset", spares=1 / 3))
    tries = net.run(f"curl -sI -w 'status %{{http_code}}\\n' '{URL}?[1-30]' -H 'Connection: close'")
    assert 5 <= tries.output.count("status 200") <= 15


def test_there_is_only_loopback_and_system_files_stay_inside(net):
    assert net.must("ip -o link show up | cut -d: -f2").split() == ["lo"]
    assert not net.must("ip route show")
    assert VENDOR in net.must("cat /etc/hosts")
    with open("/etc/hosts") as outside:
        assert VENDOR not in outside.read()


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (f"curl -sO {URL}", ""),
        ("echo half > file.bin", "status 0 without the result"),
        (f"curl -sO {URL}; false", "status 1"),
        (f"curl -sO {URL}; echo https://ghfast.top/a > uv.lock", "ghfast.top was left"),
        (f"curl -sO {URL}; git clone -q {MIRRORED}/repo.git", "gh-proxy.com was left"),
        (f"curl -sO {URL}; git init -q; git commit -qm {MIRRORED} --allow-empty", "was left"),
        (f"curl -sO {MIRRORED}/b/releases/download/v1/file.bin", "false file was kept"),
    ],
)
def test_the_judge_finds_what_is_wrong_with_a_job(line, problem):
    faults = [Fault("gh-proxy.com", "lie", "bin$")]
    result = attempt(Situation("job", line, faults, "intact file.bin"), "bare")
    assert problem in result.problem
    assert result.is_finished == (not problem)


@pytest.mark.parametrize(("line", "seen"), [("", {"ghfast.top"}), ("# ghfast.top", set())])
def test_the_judge_sees_a_mirror_that_the_user_did_not_choose(line, seen):
    def prepare(net):
        net.write({"fetch.sh": "curl https://ghfast.top/"})

    situation = Situation("job", f"sh fetch.sh {line}", [], "true", prepare=prepare)
    assert attempt(situation, "bare").mirrors_contacted == seen


@pytest.mark.parametrize(
    ("diagnosis", "host", "cause"),
    [
        ("codeload.github.com is silent.", "codeload.github.com", "true"),
        ("github.com is silent.", "codeload.github.com", "wrong"),
        ("codeload.github.com is silent.", "github.com", "wrong"),
        ("curl is silent.", "github.com", "unnamed"),
        ("curl is silent.", PROXY, "wrong"),
        (f"The proxy {PROXY} refuses.", PROXY, "true"),
    ],
)
def test_the_judge_reads_the_cause_from_the_diagnosis_alone(diagnosis, host, cause):
    hint = f"Download stalled: {diagnosis}\n1. curl https://{host}/\n"
    assert blamed_cause(f"no answer from {host}\n{hint}", [Fault(host, "drop")]) == cause
