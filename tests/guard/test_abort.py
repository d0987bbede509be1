"""What an abort ends, in which order, and what it keeps."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

import stallguard
from stallguard import config
from stallguard.process import terminate
from tests.guard.tools import FILE, REPO, linux_only, needs, project, survivors, together

pytestmark = [linux_only, needs("curl", "git", "wget")]

HUNG = f"curl -s {FILE}"


@pytest.fixture
def run(serve, tmp_path):
    origin = serve("hang")

    def run(line, **options):
        options.setdefault("env", origin.env())
        return stallguard.run(line, download_seconds=1, lang="en", **options)

    run.origin = origin
    yield run
    for process in survivors(tmp_path):
        process.kill()


def test_the_rest_of_the_line_does_not_run(run, tmp_path):
    lines = [
        f"{HUNG}; touch ran",
        f"{HUNG} || touch ran",
        f"trap '' TERM; {HUNG}; touch ran",
        f"trap 'echo caught' TERM INT; {HUNG}; touch ran",
        f"set -m; {HUNG}; touch ran",
        f"for n in 1 2; do ({HUNG}; touch ran); done; touch ran",
        f'sh -c "$({HUNG}; echo touch ran)"; touch ran',
        f"bash <({HUNG}; echo touch ran)",
        f"timeout 60 env A=1 sh -c '{HUNG}; touch ran'; touch ran",
        f"echo {FILE} | xargs curl -s; touch ran",
        f"url={FILE}; curl -s $url; touch ran",
        f"bash <<EOF\n{HUNG}; touch ran\nEOF\ntouch ran",
        f"echo '{HUNG}; touch ran' | sh",
        f"$(which curl) -s {FILE}; touch ran",
        f"exec > >(tee log) 2>&1; {HUNG}",
        f"{HUNG} 2> >(tee log); touch ran",
        f"{HUNG} 2> >(while read -r line; do echo $line; done); touch ran",
        f"{HUNG} & {HUNG} & wait; touch ran",
        f"(sleep 100; touch ran) & {HUNG}",
        f"while sleep 0.1; do echo beat; done & git clone {REPO}; touch ran",
    ]
    assert together(lambda line: run(line).stalled, lines) == dict.fromkeys(lines, True)
    assert not (tmp_path / "ran").exists()
    assert not survivors(tmp_path)


@pytest.mark.parametrize("shell", [pytest.param(s, marks=needs(s)) for s in ("zsh", "dash")])
def test_in_other_shells(run, shell, tmp_path):
    lines = [f"{HUNG}; touch ran", f"sleep 100 & {HUNG}", f"{HUNG} | sh; touch ran"]
    stalled = together(lambda line: run(line, shell=shell).stalled, lines)
    assert stalled == dict.fromkeys(lines, True)
    assert not (tmp_path / "ran").exists()
    assert not survivors(tmp_path)


def test_a_piped_script_never_runs_its_cut_off_line(run, tmp_path):
    arrived = b"trap '' TERM INT\necho begun\ntouch cut"
    run.origin.mode = "cut"
    run.origin.files["/install.sh"] = arrived + b"-off".ljust(len(arrived))
    get = "wget -qO- http://origin.test/install.sh"
    lines = [f"{get} | sh", f"{get} | bash -s -- -y", f"{get} | tee copy | bash", f"bash <({get})"]
    lines += [f"{{ {get}; true; }} | bash", f"{get} | (cd . && bash)"]

    assert together(lambda line: run(line).stalled, lines) == dict.fromkeys(lines, True)
    assert not (tmp_path / "cut").exists()
    assert not survivors(tmp_path)


def test_output_so_far_is_kept_and_an_exit_trap_runs(run):
    outcome = run(f"trap 'echo tidied' EXIT; echo 之前; echo warned >&2; {HUNG}; echo after")

    assert outcome.stdout == "之前\ntidied\n"
    assert outcome.stderr.startswith("warned\n")
    assert outcome.tool_result.startswith("之前\ntidied\nwarned\n")


@needs("npx")
def test_a_runner_is_aborted_although_its_process_hides_its_options(run, tmp_path):
    assert run("npx -y sample", **project(run.origin, tmp_path)).stalled


def test_a_variable_may_hold_a_path(run, tmp_path):
    assert run(HUNG, env=run.origin.env(OUT=tmp_path)).stalled


def test_output_that_a_filter_was_holding_is_kept(run):
    lines = [f"git clone {REPO} a 2>&1 | tail -5", f"git clone {REPO} b 2>&1 | grep into | cat"]
    seen = [(each.stalled, each.stdout[:12]) for each in together(run, lines).values()]
    assert seen == [(True, "Cloning into")] * 2


@pytest.mark.parametrize(
    ("before", "saved", "stalls"),
    [
        ({"downloadSeconds": 600}, '{"downloadSeconds": 1}', True),
        ({"downloadSeconds": 2}, '{"downloadSeconds": 600}', False),
        ({"downloadSeconds": 2}, '{"enabled": false}', False),
        ({"downloadSeconds": 2}, '{"downloadSeconds": ', True),
    ],
)
def test_a_running_command_follows_a_save(run, tmp_path, before, saved, stalls):
    path = tmp_path / "settings.json"
    config.update(before, path)
    (tmp_path / "saved").write_text(saved)
    line = f"sleep 0.4; mv saved settings.json; {HUNG} -O"
    outcome = stallguard.Guard(path).run(line, env=run.origin.env(), timeout=30 if stalls else 4)
    assert (outcome.stalled, outcome.timed_out) == (stalls, not stalls)


def test_the_history_hides_a_credential_from_the_commands_variables(run):
    guard, secret = stallguard.Guard({"downloadSeconds": 1}), "zq81hunter2hunter2"
    outcome = guard.run(["curl", f"{FILE}/{secret}"], env=run.origin.env(BOT_TOKEN=secret))
    assert outcome.stalled
    assert secret not in repr(guard.history) + outcome.hint


def test_what_ignores_the_polite_signal_is_forced_later(run, tmp_path):
    outcome = run(f"trap '' TERM; {HUNG}; true")

    assert outcome.elapsed >= outcome.stall.elapsed + terminate.GRACE
    assert (outcome.survivors, survivors(tmp_path)) == ((), [])


@pytest.mark.parametrize("capture", [True, False])
def test_orphans_and_new_sessions_end_but_a_daemon_and_a_stranger_live(run, tmp_path, capture):
    with subprocess.Popen(["sleep", "103"]) as stranger:
        line = f"(sleep 100 &); setsid sleep 101 & (setsid sleep 102 &); {HUNG}; true"
        assert run(line, capture=capture).stalled
        left = sorted(process.cmdline()[1] for process in survivors(tmp_path))
        stranger.kill()
    assert left == ["102", "103"]


def test_the_history_has_the_abort_in_both_languages_without_the_password(run):
    guard = stallguard.Guard({"downloadSeconds": 1})
    outcome = guard.run(
        ["git", "clone", "http://me:s3cret@origin.test/repo.git"], env=run.origin.env(), lang="zh"
    )

    (event,) = guard.history
    assert (event.action, event.kind, event.budget) == ("aborted", "download", 1)
    assert (event.channel, event.host) == ("git", "origin.test")
    assert event.texts["zh"] == outcome.hint != event.texts["en"]
    assert "s3cret" not in repr(event) + repr(outcome)


def test_a_prompt_that_nobody_can_answer_is_named(run, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    run.origin.mode = "login"
    (tmp_path / "ask").write_text("#!/bin/sh\nsleep 100\n")
    (tmp_path / "ask").chmod(0o755)
    lines = [
        f"GIT_ASKPASS=./ask git clone {REPO}",
        "sleep 100 | pip download -i http://origin.test/simple --trusted-host origin.test sample",
    ]

    assert together(lambda line: run(line).stall.cause, lines) == dict.fromkeys(lines, "prompt")


class TestUnderSudo:
    """The signals are refused by a stand-in, so that the test needs no second user."""

    @pytest.fixture
    def refuse(self, monkeypatch):
        kill = os.kill

        def refuse(name):
            def guarded(pid, number):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if psutil.Process(pid).name() == name:
                        raise PermissionError
                kill(pid, number)

            monkeypatch.setattr(os, "kill", guarded)

        yield refuse
        monkeypatch.setattr(os, "kill", kill)

    def test_a_child_that_cannot_be_signalled_is_reported(self, run, refuse, tmp_path):
        refuse("curl")
        outcome = run(["curl", "-s", FILE])

        (left,) = survivors(tmp_path)
        assert (outcome.returncode, outcome.survivors) == (124, (left.pid,))
        assert f"sudo kill {left.pid}" in outcome.hint

    @needs("dash")
    def test_a_download_is_left_to_hang_rather_than_cut_short_for_root(self, run, refuse, tmp_path):
        refuse("dash")
        outcome = run(f"{HUNG} | dash")

        left = {process.pid: process.name() for process in survivors(tmp_path)}
        assert {left[pid] for pid in outcome.survivors} >= {"curl", "dash"}


@needs("pwsh")
def test_a_cmdlet_is_aborted_only_as_the_last_statement(run, serve):
    def stalled(line):
        env = serve("hang" if line.endswith("bin") else "ok").env(POWERSHELL_TELEMETRY_OPTOUT="1")
        return run(line, shell="pwsh", env=env | {"POWERSHELL_UPDATECHECK": "Off"}).stalled

    get = f"Invoke-WebRequest -OutFile file.bin {FILE}"
    assert together(stalled, [get, f"{get}; Start-Sleep 4"]) == {
        get: True,
        f"{get}; Start-Sleep 4": False,
    }


THREADED_PIP = f"""#!{sys.executable}
import sys, threading, urllib.request
if "install" not in sys.argv:  # The guard also asks it for its settings.
    sys.exit()
for _ in range(8):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
try:
    urllib.request.urlopen("{FILE}")
except KeyboardInterrupt:
    print("cleaned up")
"""


def test_a_python_tool_with_threads_gets_to_clean_up(run, tmp_path):
    (tmp_path / "pip").write_text(THREADED_PIP)
    (tmp_path / "pip").chmod(0o755)
    outcomes = together(lambda _: run(["./pip", "install", FILE]), range(3))
    assert [(each.stalled, each.stdout) for each in outcomes.values()] == [
        (True, "cleaned up\n")
    ] * 3
