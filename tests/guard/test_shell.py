"""`stallguard shell` supervises an agent's whole tree, and the agent cannot tell."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import psutil
import pytest
import requests

from stallguard import config
from tests.guard.agents import STALLED, STALLGUARD, script
from tests.guard.panels import panel_process
from tests.guard.tools import FILE, eventually, linux_only, needs, survivors, together

pytestmark = [linux_only, needs("bash", "curl")]

SHELL = [*STALLGUARD, "shell", "--download-seconds", "1", "--lang", "en", "--"]
CURL = shutil.which("curl")  # By its path, it passes the shims by.
# An agent that runs each argument in bash, all at once, and prints what its model would read.
AGENT = """
import json, os, socket, subprocess, sys, tempfile
from concurrent.futures import ThreadPoolExecutor

def run(line):
    argv = ["bash", "-c", line]
    if sys.argv[1] == "pipe":
        done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return done.returncode, done.stdout.decode()
    if sys.argv[1] == "file":
        with tempfile.TemporaryFile() as log:
            status = subprocess.call(argv, stdout=log, stderr=log)
            log.seek(0)
            return status, log.read().decode()
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(argv, stdout=theirs, stderr=theirs)
    output = ours.makefile().read()
    return process.wait(), output

os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
print(json.dumps(list(ThreadPoolExecutor(20).map(run, sys.argv[2:]))))
"""


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def shell(*argv, **options):
    options = {"capture_output": True, "text": True, "timeout": 60, **options}
    return subprocess.run([*SHELL, *argv], **options)


def agent_runs(lines, env, stream="pipe"):
    done = shell(*python(AGENT, stream, *lines), env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(zip(lines, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize("stream", ["socket", *(slow(name) for name in ("pipe", "file"))])
def test_a_download_is_aborted_and_explained_once_however_it_was_started(serve, stream):
    script("get.sh", f"{CURL} -sO {FILE}")
    lines = [
        f"curl -sO {FILE}",
        f"{CURL} -sO {FILE}",
        f"export PATH={Path(CURL).parent}; curl -sO {FILE} && echo ran",
        f"env -i http_proxy=$http_proxy {CURL} -sO {FILE}",
        f"{CURL} -sO {FILE} 2> /dev/null && echo ran",
        f"set -o pipefail; {CURL} -sO {FILE} 2>&1 | grep done",
        "./get.sh",
    ]
    for line, (status, output) in agent_runs(lines, serve("hang").env(), stream).items():
        assert status != 0, line
        assert output.count(STALLED) == 1, line
        assert "ran" not in output.split()


def test_the_line_goes_on_and_finds_no_cut_file(serve):
    line = f"{CURL} -sO {FILE}; ls file.bin*"
    status, output = agent_runs([line], serve("cut").env(), "file")[line]
    assert status == 0
    assert output.startswith(f"\n{STALLED}")
    assert output.endswith("\nfile.bin.partial\n")


def test_half_a_script_is_never_run(serve, tmp_path):
    origin = serve("cut")
    origin.files["/install.sh"] = b"touch half" + b" " * 100_000 + b"whole\n"
    get = f"{CURL} -s http://origin.test/install.sh"
    lines = [f"{get} | sh", f'sh -c "$({get})"', f"bash <({get})", f"{get} 2>&1 | cat | sh"]
    for line, (status, output) in agent_runs(lines, origin.env()).items():
        assert (status != 0, output.count(STALLED)) == (True, 1), line
    assert not Path("half").exists()
    assert not survivors(tmp_path)


def test_a_shell_or_a_script_that_is_given_is_a_command(serve):
    env = serve("hang").env()
    script("setup.sh", f"{CURL} -sO {FILE}")
    script("piped.sh", f"{CURL} -s {FILE} | {sys.executable} - || exit")
    given = [("bash", "-c", f"{CURL} -sO {FILE}"), ("./setup.sh",), ("./piped.sh",)]
    for argv, done in together(lambda argv: shell(*argv, env=env), given).items():
        assert (done.returncode != 0, done.stderr.count(STALLED)) == (True, 1), argv


def test_the_agent_and_its_servers_are_left_alone(serve):
    """A command that starts after them is aborted, so their budgets have run out too."""
    code = f"""
import os, subprocess, sys, threading, time, urllib.request
fetch = "import urllib.request; urllib.request.urlopen({FILE!r})"
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
servers = [[{CURL!r}, "-sO", {FILE!r}], [sys.executable, "-c", fetch], ["./server", fetch]]
few = dict(http_proxy=os.environ["http_proxy"])  # MCP's own library passes few variables on.
servers = [subprocess.Popen(argv, env=env, **pipes) for argv in servers for env in (None, few)]
threading.Thread(target=exec, args=[fetch], daemon=True).start()
time.sleep(2)
subprocess.run(["bash", "-c", "{CURL} -sO {FILE}"], **pipes)
for server in servers:
    print(server.poll())
    server.kill()
    print(server.stdout.read())
"""
    Path("agent.py").write_text(code)
    script("server", f'sleep 1; exec {sys.executable} -c "$1"', "/usr/bin/env bash")
    script("launcher", f"{sys.executable} agent.py; exit")
    env, given = serve("hang").env(), [(sys.executable, "agent.py"), ("./launcher",)]
    for done in together(lambda argv: shell(*argv, env=env), given).values():
        assert (done.stdout, done.stderr) == ("None\nb''\n" * 6, "")


def test_no_abort_if_the_agent_cannot_be_told(serve):
    code = f"""
import subprocess, time
line = ["bash", "-c", "{CURL} -sO {FILE}"]
unheard = subprocess.Popen(line, stderr=subprocess.DEVNULL)
time.sleep(2)
subprocess.run(line, capture_output=True)
print(unheard.poll())
unheard.kill()
"""
    done = shell(*python(code), env=serve("hang").env())
    assert (done.stdout, done.stderr) == ("None\n", "")


def test_a_socket_gets_the_hint_with_a_python_that_lacks_pidfd_open(serve):
    """As conda's does."""
    code = "import os; vars(os).pop('pidfd_open', None); from stallguard import cli; cli.main()"
    guard = python(code, *SHELL[len(STALLGUARD) :])
    argv = [*guard, *python(AGENT, "socket", f"{CURL} -sO {FILE}")]
    assert STALLED.encode() in subprocess.check_output(argv, env=serve("hang").env(), timeout=60)


def test_without_pidfd_getfd_a_pipe_gets_the_hint_and_a_socket_only_the_panel(serve):
    """As under Docker's default seccomp profile."""
    code = """from stallguard import cli
from stallguard.process import messages
messages._duplicate_stderr = lambda pid: None
cli.main()"""
    guard = python(code, *SHELL[len(STALLGUARD) :])
    origin, line = serve("hang"), f"{CURL} -sO {FILE}"
    env = origin.env(STALLGUARD_CONFIG=str(config.location()))
    assert STALLED.encode() in subprocess.check_output(
        [*guard, *python(AGENT, "pipe", line)], env=env
    )
    argv = [*guard, *python(AGENT, "socket", line)]
    with panel_process() as panel, subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as agent:
        url = urljoin(panel.url, "state.json")
        try:
            [event] = eventually(lambda: requests.get(url).json()["recent"])
            [call] = eventually(lambda: requests.get(url).json()["running"])
        finally:
            origin.closing.set()
        [(status, output)] = json.load(agent.stdout)
    assert (event["action"], event["told"], call["command"]) == ("notice", False, line)
    assert (status > 0, output) == (True, "")


def test_a_program_that_stalls_gets_a_notice_and_runs_on(serve):
    fetch = f"import urllib.request; urllib.request.urlopen('{FILE}')"
    argv = [*SHELL, "bash", "-c", f'{sys.executable} -c "{fetch}"']
    with subprocess.Popen(argv, env=serve("hang").env(), stderr=subprocess.PIPE) as guard:
        assert b"no progress" in guard.stderr.readline() + guard.stderr.readline()
        guard.terminate()
        assert guard.wait(30) == -signal.SIGTERM


class TestInvisible:
    def test_streams_descriptors_and_status(self):
        line = """trap '' HUP; "$@" sh -c 'kill -HUP $$; cat - /dev/fd/5; exit 7' 5<<<more"""
        done = subprocess.run(["bash", "-c", line, "-", *SHELL], input=b"\xff", capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (7, b"\xffmore\n", b"")

    @pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
    def test_it_dies_of_the_signal_that_the_agent_died_of(self, name):
        done = shell("sh", "-c", f"kill -{name[3:]} $$")
        assert (done.returncode, done.stderr) == (-getattr(signal, name), "")

    def test_a_missing_program(self):
        done = shell("no-such-agent")
        assert done.returncode == 127
        assert "no-such-agent" in done.stderr

    def test_each_signal_reaches_the_agent(self):
        names = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGWINCH", "SIGTSTP"]
        code = """import signal, sys
for name in sys.argv[1:]:
    signal.signal(getattr(signal, name), lambda n, _: print(signal.Signals(n).name, flush=True))
print(flush=True)
sys.stdin.read()"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [*SHELL, *python(code, *names)], start_new_session=True, **pipes
        ) as guard:
            guard.stdout.readline()
            for name in names:
                guard.send_signal(getattr(signal, name))
                assert guard.stdout.readline() == f"{name}\n"
        assert guard.returncode == 0

    def test_a_callers_kill_reaches_the_agent(self, tmp_path):
        argv = [*SHELL, "sh", "-c", "sleep 1; echo; exec sleep 100"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as guard:
            guard.stdout.readline()
            guard.kill()
        eventually(lambda: not survivors(tmp_path))

    @pytest.mark.parametrize("part", ["tree.Tree.__init__", "tree.Tree.members", "terminate._end"])
    def test_its_own_failure_does_not_reach_the_agent(self, serve, part):
        code = f"""import pathlib, stallguard.cli
from stallguard.process import terminate, tree
def fail(*_, **__):
    pathlib.Path("failed").touch()
    raise RuntimeError
{part} = fail
stallguard.cli.main()"""
        line = f"{CURL} -sO {FILE} & until [ -e failed ]; do sleep 0.1; done; kill $!; exit 5"
        argv = python(code, *SHELL[len(STALLGUARD) :], "bash", "-c", line)
        done = subprocess.run(argv, env=serve("hang").env(), capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (5, b"")


class TestTerminal:
    @pytest.fixture
    def terminal(self, serve):
        """A person's own shell, with job control."""
        pexpect = pytest.importorskip("pexpect")
        env = serve("hang").env(PS1="ready> ", TERM="dumb")
        with pexpect.spawn("bash", ["--norc"], env=env, encoding="utf-8", timeout=60) as terminal:
            terminal.expect("ready> ")
            yield terminal

    def start(self, terminal, code):
        Path("agent.py").write_text(code)
        terminal.sendline(" ".join([*SHELL, sys.executable, "agent.py"]))
        terminal.expect("started True")

    @pytest.mark.parametrize("stop", ["", "signal.signal(signal.SIGTSTP, stop_itself)"])
    def test_ctrl_z_and_fg(self, terminal, stop):
        code = f"""import os, signal, sys
def stop_itself(*_):
    os.write(1, b"screen restored")
    os.kill(os.getpid(), signal.SIGSTOP)
{stop}
print("started", sys.stdin.isatty())
for line in sys.stdin:
    print("got", line)"""
        self.start(terminal, code)
        for word in ("one", "two"):
            terminal.sendcontrol("z")
            terminal.expect("(?s)screen restored.*Stopped" if stop else "Stopped")
            terminal.sendline("fg")
            terminal.expect("agent.py\r\n(?!ready)")
            tree = psutil.Process(terminal.pid).children(recursive=True)
            eventually(lambda tree=tree: all(each.status() != "stopped" for each in tree))
            terminal.sendline(word)
            terminal.expect(f"got {word}")

    def test_ctrl_c_arrives_once_and_an_ignored_ctrl_z_stops_nothing(self, terminal):
        code = """import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
signal.signal(signal.SIGTSTP, signal.SIG_IGN)
print("started", sys.stdin.isatty())
while not seen: time.sleep(0.01)
time.sleep(1)
print("count", len(seen))"""
        self.start(terminal, code)
        terminal.sendcontrol("z")
        terminal.sendintr()
        terminal.expect("count 1")
        assert "Stopped" not in terminal.before

    def test_a_persons_shell_outlives_every_abort(self, terminal):
        terminal.sendline(" ".join(["PS1='inner> '", *SHELL, "bash --norc"]))
        terminal.expect("\ninner> ")
        terminal.sendline(f"{CURL} -sO {FILE}")
        terminal.expect(f"(?s){STALLED}.*inner> ")
        terminal.sendline(f"x=$({CURL} -s http://origin.test/install.sh)")
        terminal.expect("no progress")
        terminal.sendintr()
        terminal.expect("inner> ")
        terminal.sendline("exit 4")
        terminal.sendline("echo status $?")
        terminal.expect("status 4")
