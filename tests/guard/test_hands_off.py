"""The guard stays out of the user's shell, and out of its own way."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stallguard
from stallguard.command import report, supervise
from stallguard.process.start import MARKER, Child
from stallguard.process.tree import Tree
from tests.guard.agents import STALLGUARD, script
from tests.guard.load import busy_cores
from tests.guard.tools import FILE, TOOLS, eventually, linux_only, needs, survivors
from tests.guard.world import MIRROR, world

__all__ = ["world"]
pytestmark = [linux_only, needs("bash", "curl", "git")]

BASH = shutil.which("bash")
WAYS = {"run": ["run", "--retry-mirrors", "--"], "shell": ["shell", "--retry-mirrors", "--"]}
VARIABLES = "compgen -e | grep -vE '^(STALLGUARD_|PYTHONPATH$|BASH_ENV$)'"
LINES = {
    "a read-only name": ("set -e; readonly tool=x; git init -q .; echo $tool", "x\n"),
    "a saved path": ("PATH=a:$PATH; OLD=$(which go); PATH=b:$PATH; $OLD version", "a\n"),
    "a PATH that is set": ("PATH=/usr/bin:/bin; git init -q .; echo $PATH", "/usr/bin:/bin\n"),
    "a PATH that is popped": ("PATH=a:$PATH; PATH=b:$PATH; go; PATH=${PATH#*:}; go", "b\na\n"),
    "a child's PATH": ("PATH=a:/bin bash -c 'go; echo $PATH'", "a\na:/bin\n"),
    "a missing locale": (f"env LC_ALL=xx_XX.UTF-8 curl -sO {FILE}; echo $?", "0\n"),
    "a restricted shell": (f"bash -rc 'curl -sO {FILE}; echo $?'", "0\n"),
    "exporting everything": (
        f'old=$({VARIABLES}); set -a; git init -q .; [ "$old" = "$({VARIABLES})" ] && echo same',
        "same\n",
    ),
}


@pytest.fixture(params=WAYS.values(), ids=WAYS)
def guarded(request):
    def guarded(*argv, env):
        command = [*STALLGUARD, *request.param, *argv]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    return guarded


@pytest.mark.parametrize(("line", "expected"), LINES.values(), ids=LINES)
def test_a_script_runs_as_it_does_bare(guarded, serve, line, expected):
    for name in ("a", "b"):
        script(f"{name}/go", f"echo {name}")
    script("setup.sh", line, BASH)
    done = guarded("./setup.sh", env=serve().env())
    assert (done.returncode, done.stdout, done.stderr) == (0, expected, "")


@pytest.mark.parametrize("condition", ["test -f mine ||\n", "[ -f want ] && "])
def test_a_download_that_the_shell_skips_is_not_run(world, condition):
    world.write("mine", "my own")
    outcome = world.run(f"{condition}curl -o mine {FILE}")
    assert (world.read("mine"), outcome.hint) == ("my own", None)
    assert world.origin.requests == world.mirror.requests == []


@needs("cmake", "make")
def test_a_build_that_saved_a_shims_path_works_after_the_cache_is_cleared(guarded, serve):
    env = serve().env()
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.10)\nproject(app NONE)\nfind_package(Git REQUIRED)\n"
        "add_custom_target(stamp ALL ${GIT_EXECUTABLE} --version)\n"
    )
    assert guarded("cmake", "-B", "build", env=env).returncode == 0
    assert "shims-" in Path("build/CMakeCache.txt").read_text()
    shutil.rmtree(Path(env["HOME"], ".cache"), ignore_errors=True)
    assert b"git version" in subprocess.check_output(["cmake", "--build", "build"], env=env)


@pytest.mark.parametrize("retry", ["--retry-mirrors", "--no-retry-mirrors"])
def test_a_killed_guard_leaves_no_variable_on_disk(serve, tmp_path, retry):
    origin = serve("hang")
    env = origin.env(API_KEY="made-up-secret", TMPDIR=str(tmp_path))
    argv = [*STALLGUARD, "run", retry, "-c", f"true && curl -sO {FILE}"]
    with subprocess.Popen(argv, env=env) as guard:
        eventually(lambda: origin.requests)
        guard.kill()
    eventually(lambda: not survivors(tmp_path))
    files = [path for top in (tmp_path, Path(env["HOME"])) for path in top.rglob("*")]
    assert [path for path in files if path.is_file() and b"up-secret" in path.read_bytes()] == []


def test_the_guards_own_children_are_not_the_commands_work():
    """We ask pip for its settings with the command's variables, which have the command's marker."""
    with Child(["cat"], "ours", None, os.environ, b"", capture=False) as command:
        argv = ["sh", "-c", "cat; true"]
        with subprocess.Popen(argv, env={MARKER: "ours"}, stdin=subprocess.PIPE):
            members = Tree(command.process.pid, "ours", command).members(fresh=True)
        assert [each.pid for each in members] == [command.process.pid]
        assert command.wait(30)


@pytest.mark.slow
@needs("pip")
def test_on_a_busy_machine_pip_is_switched_before_its_budget_ends(world):
    with busy_cores():
        outcome = world.run(TOOLS["pip"].line, world.settings(downloadSeconds=600), timeout=120)
    assert (outcome.returncode, outcome.mirror) == (0, MIRROR)


class TestAnErrorOfOurs:
    def fail(self, *_, **__):
        raise IndexError

    @pytest.mark.parametrize("line", [f"curl -sO {FILE}", f"true; curl -sO {FILE}"])
    def test_in_a_hint_leaves_the_abort_and_a_short_hint(self, serve, monkeypatch, line):
        monkeypatch.setattr(report.hints, "download", self.fail)
        outcome = stallguard.run(line, env=serve("hang").env(), download_seconds=1, lang="en")
        assert (outcome.returncode, outcome.stalled) == (124, True)
        assert "was aborted" in outcome.hint

    def test_in_the_supervisor_leaves_the_command_to_run_once(self, monkeypatch):
        monkeypatch.setattr(supervise, "Monitor", self.fail)
        outcome = stallguard.run([sys.executable, "-c", "import time; time.sleep(1); print(1)"])
        assert (outcome.returncode, outcome.stdout) == (0, "1\n")
        assert stallguard.run("sleep 100", timeout=0.5).timed_out


def test_an_error_in_the_callers_callback_ends_the_command(serve, tmp_path):
    fetch = [sys.executable, "-c", f"import urllib.request as r; r.urlopen('{FILE}')"]
    with pytest.raises(ValueError, match="no progress"):
        stallguard.run(fetch, env=serve("hang").env(), download_seconds=1, lang="en", on_notice=int)
    assert not survivors(tmp_path)


@needs("npm")
def test_a_download_that_fails_in_an_npm_script_is_explained(world):
    world.origin.mode = "reset"
    world.write("package.json", f'{{"scripts": {{"setup": "curl -sSO {FILE}"}}}}')
    assert "origin.test" in world.run("npm run setup", retry_mirrors=False).hint
