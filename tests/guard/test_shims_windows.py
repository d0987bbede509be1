"""The shims as Windows has them: launchers that are .exe files, in front of .exe and .cmd tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from stallguard.shims.folder import write_exe
from tests.guard.agents import STALLGUARD, assert_aborted_once
from tests.guard.tools import FILE, TOOLS, project

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

ECHO = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
CURL = """import sys, urllib.request
for byte in iter(lambda reply=urllib.request.urlopen(sys.argv[-1]): reply.read(1), b""):
    sys.stdout.buffer.write(byte)
    sys.stdout.flush()
"""


@pytest.fixture
def origin(serve):
    return serve("hang")


@pytest.fixture
def shell(origin, tmp_path):
    """Runs a command under `stallguard shell`, with ./bin first on PATH."""
    env = project(origin, tmp_path)["env"]
    env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{env['PATH']}"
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
