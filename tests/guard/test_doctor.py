"""`stallguard doctor`, and the recordings that it makes."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from stallguard import Guard, config, sampling
from stallguard.cli.doctor import command
from stallguard.cli.dsh import PLUGIN
from stallguard.detect.replay import replay
from stallguard.doctor import checks, trials
from stallguard.dsh import profiles
from stallguard.sampling import Reading, trace
from stallguard.shims import folder as shims_folder
from tests.guard.panels import STALLGUARD
from tests.guard.sandboxes import sandbox
from tests.guard.tools import linux_only, posix_only
from tests.wine import IN_WINE

# To turn a user's report into a test, put its file here.
RECORDINGS = sorted(Path(__file__).with_name("data").glob("doctor/*.json"))


def doctor(*words, **variables):
    env = os.environ | {"PYTHONUTF8": "1"} | variables
    return subprocess.run([*STALLGUARD, *words], env=env, capture_output=True, encoding="utf-8")


def wrong_verdicts(recording):
    traces = trace.loads(recording.read_bytes())
    assert traces
    # In the trials, a probe of the hung server fails. Recordings from 0.2.0 have no probes.
    for each in filter(lambda each: "/hung/" in str(each.watched.command), traces):
        pids = tuple({process.pid for shot in each.snapshots for process in shot.processes})
        each.snapshots[:] = [shot._replace(dead_sources=pids) for shot in each.snapshots]
    return [
        each.watched.command
        for each in traces
        if any(verdict.action == "abort" for verdict in replay(each))
        != ("/hung/" in str(each.watched.command))
    ]


@pytest.fixture
def only_curl(monkeypatch, tmp_path_factory):
    """A PATH with one tool, since each costs two trials."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    folder = tmp_path_factory.mktemp("bin")
    for name in ("curl", "sh", "bash"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(trials, "BUDGET", 1)
    return folder


@pytest.mark.parametrize(
    "tools", [pytest.param("curl", marks=posix_only), pytest.param("all", marks=pytest.mark.slow)]
)
def test_each_installed_tool_is_guarded_and_the_recording_replays(
    serve, request, monkeypatch, tools
):
    if tools == "curl":
        request.getfixturevalue("only_curl")
        monkeypatch.setattr(trials, "find_spec", lambda module: None)
    users_proxy = serve()
    elsewhere = ("http_proxy", "HTTPS_PROXY", "PIP_EXTRA_INDEX_URL", "npm_config_registry")
    env = dict.fromkeys(elsewhere, users_proxy.url) | {"STALLGUARD_CONFIG": None}
    done = CliRunner(env=env).invoke(command, ["--record", "report.json"])
    assert (done.exit_code, done.stderr) == (0, ""), done.stdout
    for tool in trials.installed_tools():
        assert f"{tool} is guarded" in done.stdout
    assert f"{'cannot' if IN_WINE else 'can'} count the bytes of each connection" in done.stdout
    assert "The shims are off" in done.stdout
    assert users_proxy.requests == []
    assert wrong_verdicts(Path("report.json")) == []
    assert os.listdir() == ["report.json"]


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_a_stored_recording_replays(recording):
    assert wrong_verdicts(recording) == []


@posix_only
def test_a_sampler_that_sees_nothing_is_a_problem(only_curl, monkeypatch):
    monkeypatch.setattr(sampling, "read", lambda process: Reading())
    monkeypatch.setattr(trials, "TIMEOUT", 3)
    hung = trials.run_one(trials.Trial("curl", ["curl"], "hung"), Guard({"downloadSeconds": 1}))
    missed, blind = checks.downloads([hung])
    assert (missed.level, blind.level) == ("problem", "note")
    assert "curl is not guarded" in missed.text
    assert "cannot count" in blind.text


def test_a_tool_that_cannot_run_is_not_called_guarded():
    broken = [sys.executable, "-c", "raise SystemExit('libcurl is missing')"]
    finding, nothing_tried = checks.downloads(trials.run({"curl": broken}))
    assert (finding.level, nothing_tried.level) == ("note", "problem")
    assert finding.text.endswith("not known whether it is guarded. It said: libcurl is missing")


@pytest.mark.parametrize(
    ("text", "level", "words"),
    [
        ("{oops", "problem", "line 1"),
        ('{"enabled": false}', "problem", "config set enabled true"),
        ('{"watchDownloads": false}', "problem", "config set watchDownloads true"),
        ('{"downloadSecond": 5}', "note", "downloadSecond is not a setting"),
        ('{"overrides": {"bash": 7}}', "ok", "after 7 s"),
    ],
)
def test_the_settings_are_checked(text, level, words):
    config.location().parent.mkdir(parents=True)
    config.location().write_text(text)
    *_, finding = checks.settings()
    assert (finding.level, words in finding.text) == (level, True)


@posix_only
def test_shims_that_work_are_passed_by_or_are_gone(only_curl, monkeypatch):
    monkeypatch.setenv("STALLGUARD_CONFIG", "config.json")
    for name, value in shims_folder.install().applied_to(os.environ).items():
        monkeypatch.setenv(name, value)
    assert [each.text for each in checks.shell_shims()] == [
        "The shims are on in this shell: they stopped a hung curl."
    ]
    monkeypatch.setenv("PATH", str(only_curl), prepend=os.pathsep)
    [passed] = checks.shell_shims()
    assert (passed.level, str(only_curl / "curl") in passed.text) == ("problem", True)
    shutil.rmtree(os.environ["STALLGUARD_SHIMS"])
    [gone] = checks.shell_shims()
    assert (gone.level, "are missing" in gone.text) == ("problem", True)


@linux_only
@pytest.mark.parametrize(
    ("denial", "is_supervised", "status", "words"),
    [
        ("no socket", False, 1, ["cannot be tried here"]),
        ("no write at all", False, 1, ["cannot be tried here"]),
        ("no /proc", False, 1, ["hides its processes"]),
        ("no /proc", True, 0, ["hides its processes", "The supervisor works here"]),
        ("no write", True, 0, ["curl is guarded", "stopped a hung curl.", "supervisor works here"]),
    ],
)
@pytest.mark.slow
def test_an_agent_runs_the_doctor_in_its_sandbox(request, denial, is_supervised, status, words):
    command = [*sandbox(denial), *STALLGUARD, "doctor"]
    request.getfixturevalue("only_curl")
    if is_supervised:
        shell = [*STALLGUARD, "shell", "--download-seconds", "2", "--"]
        command = [*shell, "bash", "-c", f"{shlex.join(command)}; exit"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
    assert [each for each in words if each not in done.stdout] == []


@posix_only
def test_a_supervisor_that_does_not_act_is_not_trusted(only_curl):
    finding = checks.supervisor({"curl": ["curl"]}, seconds=2, if_absent="problem")
    assert (finding.level, "did not stop a hung curl" in finding.text) == ("problem", True)


def test_the_dsh_plugin_is_absent_installed_or_has_lost_its_python(monkeypatch):
    def levels():
        return [each.level for each in checks.dsh(PLUGIN)]

    assert levels() == []
    (profiles.dsh_home() / "profiles/web").mkdir(parents=True)
    assert levels() == ["note"]
    for python, level in [(sys.executable, "ok"), ("/gone/python", "problem")]:
        monkeypatch.setattr(sys, "executable", python)
        with profiles.editing(None) as patches:
            patches.install(PLUGIN)
        assert levels() == [level]
    (profiles.dsh_home() / profiles.PATCH_FILE).write_text("[oops")
    assert levels() == ["problem"]


@pytest.mark.parametrize("file", ["notes.txt", "missing/report.json"])
def test_a_file_that_must_not_or_cannot_be_written_is_refused_at_once(file):
    Path("notes.txt").write_text("mine")
    done = doctor("doctor", "--record", file, STALLGUARD_LANG="zh")
    assert (done.returncode, done.stdout, Path("notes.txt").read_text()) == (2, "", "mine")
    assert "记录文件" in done.stderr or "无法写入" in done.stderr
