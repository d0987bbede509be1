"""The rules of a stall, on made-up readings: also those that only other systems give."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallguard.channels import identify
from stallguard.detect.download_state import Clock
from stallguard.detect.process_roles import Member, Transfer
from stallguard.sampling import Connection, Reading, Wait, macos

BUDGET, RATE = 30, 1024


def stall(reading_at, line="pip install sample", seconds=600):
    """When and why a download stalls, looked at once a second. None if it never does."""
    member = Member(1, 0, tuple(line.split()))
    transfer, clock = Transfer(identify(member.argv), [member], []), Clock(BUDGET, RATE, 0)
    for now in range(seconds):
        clock.update(now, transfer, {1: reading_at(now)})
        if clock.is_running and clock.meter.stall:
            return now, clock.meter.stall
    return None


def connected(received=0, key=0, **fields):
    return Reading(connections=(Connection(key, received),), **fields)


@pytest.mark.parametrize(
    ("reading_at", "expected"),
    [
        pytest.param(lambda t: connected(), (30, "silent"), id="no reply"),
        pytest.param(lambda t: connected(min(t, 10) * 10**7), (40, "silent"), id="cut off"),
        pytest.param(lambda t: connected(t // 5 * 5), (120, "trickle"), id="keep-alives"),
        pytest.param(lambda t: connected(t * 1000), (120, "trickle"), id="just below the rate"),
        pytest.param(lambda t: connected(t * 1200), None, id="just above the rate"),
        pytest.param(lambda t: connected(t // 25 * 40_000), None, id="bursts"),
        pytest.param(lambda t: connected(5000, key=t // 15), (30, "silent"), id="handshakes"),
        pytest.param(
            lambda t: Reading(
                written=t // 15 * 1800, connections=(Connection(t // 15, 0, unsent=1500),)
            ),
            (30, "silent"),
            id="TLS greetings that a firewall drops",
        ),
        pytest.param(lambda t: connected(written=t * 10**6), (30, "silent"), id="output"),
        pytest.param(lambda t: connected(cpu=t / 20), (30, "silent"), id="a spinner"),
        pytest.param(lambda t: connected(cpu=t / 2), None, id="computing"),
        pytest.param(lambda t: connected(runnable=True), None, id="starved of CPU"),
        pytest.param(lambda t: connected(stored=t * 9999, written=t * 9999), None, id="unpacking"),
        pytest.param(
            lambda t: connected(stored=t * 4096, written=t * 80), (30, "silent"), id="a log file"
        ),
        pytest.param(
            lambda t: connected(
                key=(n := t // 15), stored=n * 4096, written=n * 250, logged=n * 250
            ),
            (30, "silent"),
            id="a line in the log for each attempt",
        ),
        pytest.param(lambda t: connected(listening=False), None, id="polling a lock"),
        pytest.param(
            lambda t: connected(wait=Wait.LOCK if t < 100 else None),
            (130, "silent"),
            id="a whole budget after a lock",
        ),
        pytest.param(
            lambda t: connected() if t > 28 else Reading(), (59, "silent"), id="a late connection"
        ),
        pytest.param(
            lambda t: connected(key=t // 8) if t % 8 < 3 else Reading(),
            (30, "silent"),
            id="backing off",
        ),
        pytest.param(
            lambda t: connected() if t < 30 else Reading(), (30, "silent"), id="its own timeout"
        ),
        pytest.param(
            lambda t: connected() if t < 5 else Reading(), None, id="one slow reply, then a pause"
        ),
        pytest.param(
            lambda t: connected(key=t // 2, stored=t * 4096, written=t * 1500),
            None,
            id="small files, a connection each",
        ),
        pytest.param(
            lambda t: Reading(connections=(Connection(0, 0, sent=t * 10**5),)), None, id="sending"
        ),
        pytest.param(
            lambda t: Reading(connections=(Connection(0, 10**6, unread=10**5),)),
            None,
            id="slower than its network",
        ),
        pytest.param(lambda t: connected(None), None, id="no counter at all"),
        pytest.param(lambda t: connected(None, estimate=7), (30, "silent"), id="a quiet machine"),
        pytest.param(lambda t: connected(None, estimate=t * 50), (120, "trickle"), id="some noise"),
        pytest.param(lambda t: connected(None, estimate=t * 9999), None, id="a busy machine"),
    ],
)
def test_when_a_download_stalls(reading_at, expected):
    assert stall(reading_at) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("curl --retry 9 http://a.test/", (30, "silent")),
        ("npm install", (30, "silent")),
        ("wget -w 99 http://a.test/ http://b.test/", None),
        ("flock lock curl http://a.test/", None),
        ("apt install sample", None),
        ("npx sample", None),
    ],
)
def test_idling_without_a_connection(line, expected):
    assert stall(lambda t: Reading(offline=True), line) == expected


@given(st.lists(st.integers(1, BUDGET - 1), min_size=1, max_size=30))
def test_a_download_with_a_budgets_worth_of_bytes_in_every_budget_never_stalls(gaps):
    totals = [n * BUDGET * RATE for n, gap in enumerate(gaps) for _ in range(gap)]
    assert stall(lambda t: connected(totals[t]), seconds=len(totals)) is None


def test_nettops_report_is_read_by_protocol_and_local_port():
    report = """,bytes_in,bytes_out,
curl.71,5130,617,
tcp4 10.0.0.2:50147<->10.0.0.1:443,5120,517,
tcp6 2001:db8::2.50148<->2001:db8::1.443,10,100,
quic4 10.0.0.2:50147<->10.0.0.1:443,7,8,
tcp4 *:22<->*:*,,,
"""
    assert macos.flows(report) == {
        ("tcp", 50147): (5120, 517),
        ("tcp", 50148): (10, 100),
        ("udp", 50147): (7, 8),
    }
