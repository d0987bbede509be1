"""Each real tool against a server that hangs, cuts it off, trickles, or is merely slow."""

import itertools
import shutil

import pytest

import stallguard
from tests.guard.origins import Origin
from tests.guard.tools import EACH_TOOL, TOOLS, linux_only, needs, project, survivors, together

BUDGET = 1
MODES = ("hang", "cut", "trickle", "slow")
# A trickle's notice needs a sample between its first and fourth budget, on a crowded machine too.
BUDGETS = dict.fromkeys(MODES, BUDGET) | {"trickle": 3}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """Every tool in every mode, all at once: the folder that they ran in, and their outcomes."""
    folder = tmp_path_factory.mktemp("downloads")

    def run(case):
        tool, mode = case
        with Origin(mode, only="" if mode == "hang" else tool.archive) as origin:
            options = project(origin, folder / tool.program / mode)
            return stallguard.run(tool.line, download_seconds=BUDGETS[mode], lang="en", **options)

    present = [tool for tool in TOOLS.values() if shutil.which(tool.program)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STALLGUARD_CONFIG", str(folder / "none.json"))
        return folder, together(run, list(itertools.product(present, MODES)), seconds=110)


@linux_only
@pytest.mark.xdist_group("downloads")  # So that one worker runs them for all of these tests.
@pytest.mark.parametrize("tool", EACH_TOOL)
def test_only_a_stalled_download_is_aborted(tool, downloads):
    folder = downloads[0] / tool.program
    outcomes = {mode: downloads[1][tool, mode] for mode in MODES}

    slow = outcomes.pop("slow")
    assert (slow.returncode, slow.stalled, slow.hint, slow.notices) == (0, False, None, ())
    assert slow.elapsed > 3 * BUDGET
    assert tool.fetched(folder / "slow")
    for mode, outcome in outcomes.items():
        assert (mode, outcome.returncode, outcome.stalled) == (mode, 124, True)
        assert outcome.stall.invocation.step.channel == tool.channel
        assert outcome.elapsed >= BUDGET
        assert outcome.tool_result.endswith(outcome.hint)
    assert outcomes["trickle"].elapsed >= 4 * BUDGETS["trickle"]
    assert len(outcomes["trickle"].notices) == 1
    assert not survivors(folder)


@linux_only
@needs("curl")
def test_the_hint_knows_where_it_stopped(serve):
    def run(mode):
        origin = serve("hang" if mode == "connect" else mode)
        env = origin.env()
        if mode == "connect":
            env = origin.env(http_proxy=origin.unanswered())
        stall = stallguard.run(TOOLS["curl"].line, env=env, download_seconds=BUDGET).stall
        return stall.phase, stall.cause

    assert together(run, ["connect", "hang", "cut", "trickle"]) == {
        "connect": ("connecting", "silent"),
        "hang": ("waiting", "silent"),
        "cut": ("transfer", "silent"),
        "trickle": ("transfer", "trickle"),
    }


@linux_only
@needs("git", "pip")
def test_tools_are_asked_politely_and_tidy_up(serve, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def run(name):
        options = project(serve("cut", only=TOOLS[name].archive), tmp_path / name)
        options["env"]["TMPDIR"] = str(scratch)
        return stallguard.run(TOOLS[name].line, download_seconds=BUDGET, **options)

    outcomes = together(run, ["git", "pip"])

    assert outcomes["git"].stalled
    assert "Cloning into" in outcomes["git"].stderr
    assert not (tmp_path / "git" / "repo").exists()
    assert outcomes["pip"].stalled
    assert not list(scratch.iterdir())


@linux_only
@needs("git", "npm", "uv")
def test_a_download_by_a_child_of_the_tool_is_the_tools_own(serve, tmp_path):
    def run(line):
        options = project(serve("hang"), tmp_path / str(len(line)))
        return stallguard.run(line, download_seconds=BUDGET, **options).stalled

    lines = [
        "pip install --target lib git+http://origin.test/repo.git",
        "python -m pip download sample",
        "npm install git+http://origin.test/repo.git",
        "uv pip install --target lib sample",
        "git init -q && git -c protocol.version=0 submodule add http://origin.test/repo.git",
    ]
    assert together(run, lines) == dict.fromkeys(lines, True)


@linux_only
@needs("curl", "wget")
def test_max_seconds_caps_a_healthy_download_but_not_the_step_after(serve):
    guard = stallguard.Guard({"maxSeconds": 1})
    line = TOOLS["curl"].line

    capped = guard.run(line, env=serve("slow", rate=10_000).env())
    paced = guard.run(f"{TOOLS['wget'].line} --limit-rate 20k", env=serve().env())
    spared = guard.run(f"{line}; sleep 2", env=serve().env())

    assert (capped.stall.cause, capped.stall.seconds) == ("cap", 1)
    assert paced.stall.cause == "cap"
    assert (spared.stalled, spared.returncode) == (False, 0)


@linux_only
@needs("curl")
def test_settings_that_spare_a_download(serve):
    env = serve("hang").env()
    cases = {
        "off": {"enabled": False, "downloadSeconds": 1, "timers": {"exec": 1}},
        "unwatched": {
            "scenes": {"download": {"enabled": False, "seconds": 1}},
            "timers": {"exec": 1},
        },
        "overridden": {"downloadSeconds": 1, "overrides": {"bash": 20}},
    }

    def run(name):
        guard = stallguard.Guard(cases[name])
        outcome = guard.run("curl -sO --max-time 3 http://origin.test/file.bin", env=env)
        return outcome.returncode, [(event.kind, event.action) for event in guard.history]

    assert together(run, cases) == {
        "off": (28, []),
        "unwatched": (28, [("exec", "notice")]),
        "overridden": (28, [("download", "failed")]),  # It gave up by itself, and gets a hint.
    }
