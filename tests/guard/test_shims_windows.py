"""The shims as Windows has them: launchers that are .exe files, in front of .exe and .cmd tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import stallguard
from stallguard.process.start import Child
from stallguard.shims.folder import write_exe
from tests.guard.agents import STALLGUARD, assert_aborted_once
from tests.guard.origins import Origin
from tests.guard.tools import FILE, TOOLS, eventually, project

PACKAGE = Path(stallguard.__file__).parent
pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

SLEEP = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
ECHO = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
CURL = """import sys, urllib.request
for byte in iter(lambda reply=urllib.request.urlopen(sys.argv[-1]): reply.read(1), b""):
    sys.stdout.buffer.write(byte)
    sys.stdout.flush()
"""


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """It needs no conftest.py, whose libraries Wine's Python lacks."""
    monkeypatch.chdir(tmp_path)
    with Origin("hang") as origin:
        yield origin


@pytest.fixture
def shell(origin, tmp_path):
    """Runs a command under `stallguard shell`, with ./bin first on PATH."""
    env = project(origin, tmp_path)["env"]
    env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{env['PATH']}"
    env["PYTHONPATH"] = str(PACKAGE.parent)
    Path("bin").mkdir()
    start = [*STALLGUARD, "shell", "--download-seconds", "3", "--lang", "en", "--"]
    return lambda *command: subprocess.run(
        [*start, *command], env=env, capture_output=True, encoding="utf-8"
    )


def exe(name, program):
    write_exe(Path("bin", f"{name}.exe").absolute(), program)


@pytest.mark.parametrize("verb", ["status", "pull"])
def test_an_exe_gets_the_call_unchanged(shell, verb):
    exe("git", ECHO)
    arguments = [verb, "HEAD^", "a&b", "%PATH%", 'say "x"', "", "中文", "C:\\a b\\"]
    done = shell("git", *arguments)
    assert (done.returncode, done.stderr) == (7, "")
    assert json.loads(done.stdout) == arguments


@pytest.mark.parametrize("verb", ["test", "install"])
def test_a_batch_file_gets_the_call_unchanged(shell, verb):
    Path("bin/npm.cmd").write_text(f'@"{sys.executable}" -c "{ECHO}" %*')
    arguments = [verb, "a@^1", "b@>=2", "c&d"]
    assert json.loads(shell("npm", *arguments).stdout) == arguments


def test_python_dash_m_pip_is_aborted(shell):
    assert_aborted_once(shell(sys.executable, "-m", *TOOLS["pip"].line.split()))


def test_a_cut_off_script_is_held_back(shell, origin):
    exe("curl", CURL)
    origin.mode, origin.files["/file.bin"] = "cut", b"whole\ncut off here"
    done = shell("curl", FILE)
    assert (done.returncode, done.stdout) == (124, "")


def test_a_command_dies_with_its_guard():
    argv = [*STALLGUARD, "run", "--", sys.executable, "-c", SLEEP]
    env = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as guard:
        command = psutil.Process(int(guard.stdout.readline()))
        guard.kill()
    eventually(lambda: not command.is_running())


def test_a_process_that_asks_to_leave_the_job_starts_and_is_still_seen():
    """Git Bash asks at every exec."""
    start = f"subprocess.Popen({[sys.executable, '-c', SLEEP]}, creationflags=0x1000000)"
    argv = [sys.executable, "-c", f"import subprocess, sys; sys.exit({start}.pid)"]
    with Child(argv, "call", None, os.environ, b"", capture=True) as child:
        assert child.wait(30)
        listed = child.job.pids()
    left = psutil.Process(child.process.returncode)  # It also outlives the call.
    left.kill()
    assert left.pid in listed


def test_pythons_chinese_is_read_in_any_code_page():
    echo = [sys.executable, "-c", "print(input())"]
    assert stallguard.run(echo, input="中文").stdout.strip() == "中文"
    assert stallguard.run([sys.executable, "-c", "print(chr(0x4E2D))"]).stdout.strip() == "中"
