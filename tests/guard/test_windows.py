"""The guard on Windows: shims that are .exe files, job objects, consoles and code pages."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
import venv
from pathlib import Path

import psutil
import pytest

import stallguard
from stallguard.process import powershell
from stallguard.process.start import Child
from stallguard.shims import files, folder
from stallguard.shims.folder import write_exe
from tests.guard.agents import STALLED, STALLGUARD, assert_aborted_once
from tests.guard.tools import FILE, REPO, TOOLS, eventually, needs, project
from tests.wine import IN_WINE

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

GIT_BASH = r"C:\Program Files\Git\usr\bin\bash.exe"
BASH = next(filter(os.path.exists, [os.environ.get("MSYS2_BASH", GIT_BASH)]), None)
SLEEP = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
ECHO = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
# It stands in for curl, which Wine lacks.
CURL = """import sys, urllib.request
output = open(sys.argv[2], "wb", 0) if sys.argv[1] == "-o" else sys.stdout.buffer
for chunk in iter(lambda reply=urllib.request.urlopen(sys.argv[-1]): reply.read1(), b""):
    output.write(chunk)
    output.flush()
"""


@pytest.fixture
def origin(serve):
    return serve("hang")


@pytest.fixture
def env(origin, tmp_path):
    """A project for every tool, and ./bin first on PATH."""
    env = project(origin, tmp_path)["env"]
    Path("bin").mkdir()
    own = {name: os.environ[name] for name in os.environ if name.startswith("WIN_PD_")}
    return env | own | {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{env['PATH']}"}


@pytest.fixture
def shell(env):
    def shell(*command, options=("--download-seconds", "2")):
        argv = [*STALLGUARD, "shell", *options, "--", *command]
        return subprocess.run(argv, env=env, input="", capture_output=True, encoding="utf-8")

    return shell


def exe(name, program):
    write_exe(Path("bin", f"{name}.exe").absolute(), program)


@pytest.mark.parametrize("verb", ["status", "pull"])
def test_an_exe_gets_the_call_unchanged(shell, verb):
    exe("git", ECHO)
    arguments = [verb, "HEAD^", "a&b", "%PATH%", 'say "x"', "", "中文", "C:\\a b\\"]
    done = shell("git", *arguments)
    assert (done.returncode, done.stderr) == (7, "")
    assert json.loads(done.stdout) == arguments


@needs("npm")
@pytest.mark.parametrize("extra", ["a@^1 b@>=2 c&d 中文", "x\ny", "x" * 9000], ids=range(3))
def test_npm_gets_what_git_bash_and_powershell_could_give_it(shell, extra):
    done = shell("npm", "config", "get", "message", f"--message={extra}")
    assert (done.returncode, done.stdout) == (0, f"{extra}\n"), done.stderr


def test_conda_still_activates_in_the_callers_own_cmd(shell):
    Path("bin/conda.bat").write_text("@set ACTIVE=%2")
    Path("job.bat").write_text("@call conda activate work\n@echo %ACTIVE%")
    assert shell("cmd", "/c", "job.bat").stdout == "work\n"


@pytest.mark.skipif(not BASH, reason="needs Git Bash, or MSYS2's bash")
def test_the_shims_come_before_git_bashs_own_tools(env):
    """Its launcher puts /mingw64/bin first on PATH."""
    exe("git", ECHO)
    env = folder.install(env).applied_to(env)
    env["PATH"] = os.pathsep.join([str(Path(BASH).parents[2] / "mingw64/bin"), env["PATH"]])
    line = "type -p git; echo $STALLGUARD_SHELL"  # Under Wine, bash can run only its builtins.
    git, shell = subprocess.check_output([BASH, "-c", line], env=env, input=b"").splitlines()
    assert (b"/shims-" in git, shell) == (True, b"bash")


PIP = TOOLS["pip"].line.split()
REAL_TOOLS = {
    "pip": PIP,
    "python": [sys.executable, "-m", *PIP],
    "uv": ["uv", *PIP, "--python", sys.executable],
    "npm": TOOLS["npm"].line.split(),
    "curl": TOOLS["curl"].line.split(),
    "git": ["git", "clone", REPO],
}


@pytest.mark.parametrize("tool", [pytest.param(each, marks=needs(each)) for each in REAL_TOOLS])
def test_a_real_tool_is_aborted_by_its_shim(shell, origin, tool):
    if tool == "npm" and IN_WINE:
        pytest.skip("on a busy machine, Wine may need minutes for this")
    assert_aborted_once(shell(*REAL_TOOLS[tool]))
    assert origin.requests


def test_a_stalled_install_finishes_from_a_mirror(shell, env, origin, serve, tmp_path):
    origin.hosts["mirror.test"] = serve()
    mirrors = {"http://origin.test/simple": ["http://mirror.test/simple/"]}
    Path("config.json").write_text(json.dumps({"mirrors": mirrors}))
    env["STALLGUARD_CONFIG"] = "config.json"
    done = shell(*PIP, options=["--retry-mirrors"])
    assert (done.returncode, "mirror.test" in done.stderr) == (0, True), done.stderr
    assert TOOLS["pip"].fetched(tmp_path)


def test_the_supervisor_aborts_a_tool_that_is_called_by_its_path(shell):
    exe("curl", CURL)
    exe("bash", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[2].split()))")
    done = shell(r"bin\bash.exe", "-c", rf"bin\curl.exe -o file {FILE}")
    assert done.returncode != 0
    assert done.stderr.count(STALLED) == 1


def cut_off_and_then_dead(origin):
    """Wine shows no open files, so there only a probe that fails can prove a stall."""
    origin.mode = "cut"

    def die():
        eventually(lambda: origin.requests, seconds=100)
        time.sleep(0.5)  # The request is noted just before its mode is read.
        origin.mode = "hang"

    threading.Thread(target=die, daemon=True).start()


def test_a_cut_off_script_is_held_back(shell, origin):
    exe("curl", CURL)
    origin.files["/i.sh"] = b"complete\ncut off here"
    cut_off_and_then_dead(origin)
    done = shell("curl", "http://origin.test/i.sh")
    assert (done.returncode, done.stdout) == (124, "")


def test_only_the_file_that_the_arguments_name_is_renamed(env, origin):
    exe("curl", CURL)
    cut_off_and_then_dead(origin)
    Path("mine").write_text("mine")
    argv = [*STALLGUARD, "run", "--download-seconds", "2", "--", "curl", "-o", "new", FILE]
    with Path("mine").open("ab") as mine:
        assert subprocess.run(argv, env=env, stdout=mine).returncode == 124
    assert [path.name for path in Path().glob("*.partial")] == ["new.partial"]
    assert Path("mine").read_text() == "mine"


def test_a_saved_path_of_a_shim_works_after_an_uninstall(env, monkeypatch):
    exe("git", ECHO)
    venv.create("venv")
    monkeypatch.setattr(sys, "executable", os.path.abspath("venv/Scripts/python.exe"))
    monkeypatch.setattr(files, "LAUNCHER", os.path.abspath("venv/launcher.py"))
    shim = Path(folder.install(env).prefixes["PATH"], "git.exe")
    shutil.rmtree("venv")
    done = subprocess.run([shim, "pull"], env=env | {"PATH": ""}, input=b"", capture_output=True)
    assert (done.returncode, json.loads(done.stdout)) == (7, ["pull"])


@pytest.mark.parametrize(("stdin", "answer"), [("NUL", "False"), ("CONIN$", "True")])
def test_only_a_console_may_have_a_person_at_it(stdin, answer):
    ask = "from stallguard.process.start import has_terminal; print(has_terminal())"
    assert in_a_console(f"run([executable, '-c', {ask!r}], stdin=open({stdin!r}))") == answer


def test_a_powershell_line_leaves_the_consoles_code_page_as_it_was():
    """Python stands in for PowerShell, which changes the code page when it is told to use UTF-8."""
    change = "import ctypes; ctypes.windll.kernel32.SetConsoleOutputCP(65001)"
    argv = [sys.executable, "-c", change, powershell.argv("pwsh", "echo")[-1]]
    code = "import ctypes, stallguard; kernel = ctypes.windll.kernel32;"
    code += f"kernel.SetConsoleOutputCP(936); stallguard.run({argv!a}).returncode"
    assert in_a_console(f"{code} or print(kernel.GetConsoleOutputCP())") == "936"


def in_a_console(code):
    """The output of Python code that has a console of its own, with no window."""
    argv = [sys.executable, "-c", f"from subprocess import run; from sys import executable; {code}"]
    hidden = subprocess.CREATE_NO_WINDOW
    return subprocess.check_output(argv, input="", text=True, creationflags=hidden).strip()


def test_a_command_dies_with_its_guard():
    argv = [*STALLGUARD, "run", "--", sys.executable, "-c", SLEEP]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as guard:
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
