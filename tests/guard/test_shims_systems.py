"""What shells and shims do on Windows and macOS, as far as it can be decided or run here."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

import stallguard
from stallguard import shims
from stallguard.parsing.git_bash import as_bash_path
from stallguard.process import launch, messages, powershell
from stallguard.process.tree import without_servers
from stallguard.shims import folder, systems
from tests.guard.agents import STALLED, Agent, assert_aborted_once, script
from tests.guard.tools import FILE, eventually, needs, posix_only

QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}


def test_windows_powershell_gets_a_policy_and_a_line_that_it_can_read():
    old = powershell.argv(r"C:\Windows\powershell.exe", "a && b", "win32")
    new = powershell.argv("pwsh.exe", "a && b", "win32")
    assert "RemoteSigned" in old
    assert "&&" not in old[-1]
    assert "RemoteSigned" not in new
    assert "a && b" in new[-1]


@posix_only
@needs("pwsh")
def test_a_line_without_chains_does_what_powershell_7_does_with_them():
    lines = [
        "echo a && echo b",
        "false && echo b && echo c",
        "false && echo b || echo c; echo d",
        "true || echo b && echo c",
        "false || false || echo 'x && y' \"it's `\" || z\" # && comment",
        "true &&\n  echo a |\n  sort &&  echo `\n b\necho c",
        '1..2 | % { false || echo $_ } && echo "$(echo in)" a#b',
        "echo @'\nit's && here\n'@ && echo b",
    ]
    rewritten = list(map(powershell.without_chains, lines))
    assert rewritten[0] == "echo a ; if ($?) { echo b }"

    def output(lines):
        program = "".join(f"{line}\necho ---\n" for line in lines)
        argv = ["pwsh", "-NoProfile", "-Command", program]
        return subprocess.check_output(argv, env=os.environ | QUIET, text=True).split("---")

    assert output(rewritten) == output(lines)


@posix_only
@needs("pwsh")
@pytest.mark.parametrize(
    ("line", "status"),
    [("sh -c 'exit 7' # why", 7), ("sh -c 'exit 7'; echo on", 0), ("Get-Item missing", 1)],
)
def test_powershell_keeps_a_failing_status(line, status):
    assert stallguard.run(line, shell="pwsh", env=os.environ | QUIET).returncode == status


@posix_only
@needs("bash", "curl")
@pytest.mark.parametrize(("caller", "form"), [("bash", '"a\'b"'), ("sh", "'a''b'")])
def test_a_hint_is_written_for_the_shell_that_called_the_shim(serve, caller, form):
    """A session that PowerShell began may run its commands in Git Bash. `sh` reads no hook."""
    Path("config.json").write_text('{"mirrors": {"http://origin.test": ["http://mirror.test"]}}')
    env = serve("hang").env(STALLGUARD_CONFIG="config.json", **{shims.SHELL: "powershell"})
    done = Agent(env)(f'curl -A "a\'b" -sO {FILE}', (caller, "-c"))
    assert f"1. curl -A {form} " in done.stderr


def test_git_bash_is_told_paths_in_its_own_form():
    assert as_bash_path(r"C:\Users\张 三\x", "win32") == "/c/Users/张 三/x"
    assert as_bash_path(r"/odd\name", "linux") == r"/odd\name"


@pytest.mark.parametrize("git", [r"D:\Git\cmd\git.exe", r"D:\Git\mingw64\bin\git.exe"])
def test_claude_code_is_told_where_git_bash_is(git):
    found = {"CLAUDE_CODE_GIT_BASH_PATH": r"D:\Git\bin\bash.exe"}
    exists = set(found.values()).__contains__
    assert systems.git_bash_for_claude_code({"git": git}, {}, exists) == found
    assert systems.git_bash_for_claude_code({"git": git}, dict.fromkeys(found, "own"), exists) == {}
    assert systems.git_bash_for_claude_code({"git": r"E:\git.exe"}, {}, exists) == {}


@posix_only
def test_a_redirected_cache_folder_is_named_by_its_real_place(monkeypatch, tmp_path):
    Path("real").mkdir()
    Path("seen").symlink_to("real")
    monkeypatch.setenv("HOME", str(tmp_path / "seen"))
    assert Path(folder.install().prefixes["PATH"]).is_relative_to(tmp_path / "real")


def test_on_macos_no_system_shell_gets_to_remove_dyld_variables():
    system, homebrew = {"/bin/bash"}, {"/bin/bash", "/opt/homebrew/bin/bash"}
    dyld = {"DYLD_LIBRARY_PATH": "/lib"}
    assert systems.shim_shell("darwin", {}, system.__contains__) == "/bin/bash -p"
    assert systems.shim_shell("darwin", dyld, system.__contains__) is None
    assert systems.shim_shell("darwin", dyld, homebrew.__contains__) == "/opt/homebrew/bin/bash -p"


@posix_only
@needs("bash", "curl")
@pytest.mark.parametrize("shell", [None, "/bin/sh"], ids=["python", "sh"])
def test_a_shim_that_bash_does_not_run(serve, monkeypatch, shell):
    monkeypatch.setattr(systems, "shim_shell", lambda: shell)
    done = Agent(serve("hang").env())(f"curl --version; curl -sO {FILE}")
    assert_aborted_once(done)
    assert done.stdout.startswith("curl ")


@posix_only
def test_condas_launcher_of_pip_is_guarded(serve):
    """On Windows, pip.exe starts `python pip-script.py`."""
    script("pip-script.py", f"import urllib.request\nurllib.request.urlopen('{FILE}')")
    assert STALLED in Agent(serve("hang").env())("python pip-script.py install x").stderr


class Seen(NamedTuple):
    pid: int
    parent: int
    is_shell: bool = False
    listens: bool = False

    def is_listening(self):
        return self.listens


def test_on_windows_a_server_that_lost_its_starter_is_a_daemon():
    line = [Seen(1, 0), Seen(2, 1, listens=True)]
    git_bash = [Seen(3, 90, is_shell=True), Seen(4, 3, listens=True), Seen(5, 91)]
    postgres = [Seen(6, 92), Seen(7, 6, listens=True), Seen(8, 7)]
    assert without_servers([*line, *git_bash, *postgres], root=1) == [*line, *git_bash]


@posix_only
@needs("tail")
def test_tail_is_found_where_pipes_cannot_be_followed(monkeypatch):
    monkeypatch.setattr(messages.sys, "platform", "darwin")
    with subprocess.Popen(["sh", "-c", "cat | tail -n 4"], stdin=subprocess.PIPE) as line:
        shell = psutil.Process(line.pid)
        eventually(lambda: [each.name() for each in shell.children()] == ["cat", "tail"])
        cat, tail = shell.children()
        assert tail in messages._tails_beside(cat)


def test_arguments_for_a_batch_file_are_quoted():
    line = launch.batch_line([r"C:\a b\npm.cmd", "add", "a@^1", "b>=2&c", "%A%", 'q"', "d e\\", ""])
    words = r'''"C:\a b\npm.cmd" add "a@^1" "b>=2&c" "%%cd:~,%A%%cd:~,%" "q""" "d e\\" ""'''
    assert line == f'cmd.exe /e:on /v:off /d /s /c "{words}"'
    with pytest.raises(ValueError, match="line break"):
        launch.batch_line(["npm.cmd", "a\nb"])


@pytest.mark.skipif(os.name != "nt", reason="needs cmd.exe")
def test_a_batch_file_on_the_commands_path_gets_its_arguments_as_text(tmp_path):
    code = "import json, sys; print(json.dumps(sys.argv[1:]))"
    (tmp_path / "show.cmd").write_text(f'@"{sys.executable}" -c "{code}" %*\n')
    words = ["a@^1", "b>=2", "c&d|e", 'q"q', "d e\\", ""]
    env = {**os.environ, "PATH": f"{tmp_path};{os.environ['PATH']}"}
    assert json.loads(stallguard.run(["show", *words], env=env).stdout) == words


def test_on_windows_only_an_exe_or_a_node_launcher_gets_a_shim(tmp_path):
    files = {
        "condabin/conda.bat": "", "Scripts/conda.exe": "",
        "maven/mvn": "", "maven/mvn.cmd": "",
        "scoop/scoop.ps1": "",
        "mine/git": "", "Git/git.exe": "",
        "msys/wget.exe": "", "msys/msys-2.0.dll": "",
        "Docker/docker": "", "Docker/docker.exe": "",
        "node/npm": "", "node/npm.cmd": r'node "%~dp0\node_modules\npm\bin\npm-cli.js" %*',
    }  # fmt: skip
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    folders = [os.path.dirname(name) for name in files]
    found = systems.windows_programs([Path(name).stem for name in files], folders)
    assert found == {"docker": str(Path("Docker/docker.exe")), "npm": str(Path("node/npm.cmd"))}
