"""Recordings of real tools, replayed through the real decision."""

import json

import pytest

from stallguard.detect.replay import replay
from stallguard.sampling import Connection, Reading, trace
from stallguard.sampling.snapshot import Limits, Process, Snapshot, Watched
from tests.guard.situations import SITUATIONS, TRACES, recorded
from tests.guard.systems import SYSTEMS, as_seen_by

STALLED = [name for name, each in SITUATIONS.items() if each.expected.startswith("abort")]
SPARED = [name for name in SITUATIONS if name not in STALLED]
PATIENT = ("git-trickle",)  # It gets a notice first, since it may yet be alive.


def findings(recording):
    """A recording goes on past its first abort, which a real command would not."""
    found = [each for each in replay(recording) if each.cause != "crawl"]
    aborts = [each for each in found if each.action == "abort"]
    return found[: found.index(aborts[0]) + 1] if aborts else found


def summary(verdict):
    in_script = verdict.action == "abort" and verdict.scope.targets
    return "abort in script" if in_script else verdict.action


def test_every_situation_is_recorded():
    assert sorted(path.stem for path in TRACES.iterdir()) == sorted(SITUATIONS)


@pytest.mark.parametrize("name", SITUATIONS)
def test_on_linux(name):
    situation, recording = SITUATIONS[name], recorded(name)
    found = findings(recording)

    expected = [] if situation.expected == "nothing" else [situation.expected]
    assert [summary(each) for each in found] == (["notice"] if name in PATIENT else []) + expected
    if situation.fetcher:
        assert {each.download.fetcher.step.tool for each in found} <= {situation.fetcher}
    if found:
        assert situation.budget <= found[0].quiet < 2 * situation.budget
    else:
        assert recording.snapshots[-1].time > 5 * situation.budget


@pytest.mark.parametrize("system", SYSTEMS)
def test_other_systems_abort_what_has_stalled(system):
    def ending(name):
        # These systems need more time than was recorded, so the last state is held.
        recording = as_seen_by(system, recorded(name))
        del recording.snapshots[-1]  # It may show the command being ended.
        last = recording.snapshots[-1]
        last = last._replace(dead_sources=tuple(each.pid for each in last.processes))
        recording.snapshots.extend(last._replace(time=last.time + n) for n in range(1, 20))
        return [summary(each) for each in findings(recording)][-1:]

    names = [name for name in STALLED if "retry-loop" not in name]  # A loop has no last state.
    assert {name: ending(name) for name in names} == {
        name: [SITUATIONS[name].expected] for name in names
    }


@pytest.mark.parametrize("system", SYSTEMS)
def test_other_systems_spare_the_rest(system):
    def is_aborted(name):
        return any(each.action == "abort" for each in replay(as_seen_by(system, recorded(name))))

    assert [name for name in SPARED if is_aborted(name)] == []


class TestWhatRelease020Recorded:
    RAW_TERMINAL = TRACES.with_name("recording-0.2.0.json")

    @pytest.mark.parametrize("path", [RAW_TERMINAL, *TRACES.with_name("doctor").iterdir()])
    def test_it_opens_whole(self, path):
        """All but `raw_terminal`, which nothing reads any more."""
        text = path.read_text(encoding="utf-8")
        again = trace.dumps(trace.loads(text))
        assert json.loads(again) == json.loads(text.replace(',"raw_terminal":true', ""))

    def test_it_replays_to_the_verdicts_of_that_release(self):
        recordings = trace.loads(self.RAW_TERMINAL.read_bytes())
        found = [[(round(v.time, 1), v.action) for v in replay(each)] for each in recordings]
        assert found == [[(5.7, "abort")], [(2.3, "abort")], [(2.5, "notice")]]


class TestTheFileFormat:
    def recording(self, command, argv):
        reading = Reading(connections=(Connection(("tcp", 50000), 5, address="10.1.2.3"),))
        snapshot = Snapshot(0.25, (Process(7, 1, argv, reading, source_ports=(7890,)),))
        return trace.Trace(Watched(command, 7, argv, platform="win32"), Limits(30, 1), [snapshot])

    def test_a_recording_is_read_as_it_was_written(self):
        recording = recorded("npm-script-curl")
        assert trace.loads(trace.dumps([recording])) == [recording]

    @pytest.mark.parametrize(
        "argv",
        [
            ("git", "clone", "https://me:hunter2@a.test/b.git"),
            ("curl", "-u", "me:hunter2", "https://a.test/"),
            ("curl", "-H", "Authorization: Bearer hunter2hunter2", "https://a.test/"),
            ("wget", "--password", "it's hunter2", "https://a.test/"),
            ("bash", "-c", "API_TOKEN=hunter2 curl 'https://a.test/?sig=hunter2'"),
            ("curl", "https://a.test/bot-hunter2-from-a-variable/file"),
        ],
    )
    def test_credentials_and_addresses_are_left_out(self, argv, monkeypatch):
        monkeypatch.setenv("BOT_TOKEN", "bot-hunter2-from-a-variable")
        text = trace.dumps([self.recording(list(argv), argv)])

        assert "hunter2" not in text
        assert "10.1.2.3" not in text
        (loaded,) = trace.loads(text)
        assert (loaded.watched.argv[0], loaded.watched.platform) == (argv[0], "win32")

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            (json.dumps({"version": 2, "traces": []}), "version 2"),
            ("[]", "not a stallguard recording"),
            ('{"version": 1, "traces": [{}]}', "not a stallguard recording"),
        ],
    )
    def test_another_file_is_refused_with_the_cause(self, text, cause):
        with pytest.raises(ValueError, match=cause):
            trace.loads(text)
