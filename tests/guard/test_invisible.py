"""With no stall, a guarded command cannot be told from an unguarded one."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import stallguard
from stallguard.process import relay
from tests.guard import packages
from tests.guard.tools import FILE, REPO, eventually, linux_only, needs, posix_only, survivors
from tests.wine import not_in_wine

GUARD = [sys.executable, "-m", "stallguard", "run"]


def python(code):
    return [sys.executable, "-c", code]


def cli(*words, **options):
    return subprocess.run([*GUARD, *words], capture_output=True, **options)


class TestLibrary:
    def test_status_streams_folder_environment_and_input(self, tmp_path):
        (tmp_path / "here").mkdir()
        code = """import os, sys
sys.stdout.buffer.write(sys.stdin.buffer.read() + b"\\xff")
sys.stderr.write(os.environ["WORD"] + os.path.basename(os.getcwd()))
sys.exit(3)"""
        outcome = stallguard.run(python(code), "here", {**os.environ, "WORD": "in "}, "你好")

        assert outcome[:3] == (3, "你好\ufffd", "in here")
        assert (outcome.stalled, outcome.hint, outcome.notices) == (False, None, ())
        assert outcome.tool_result == "你好\ufffd\nin here\n[exit code 3]"

    @not_in_wine("has no PowerShell")
    def test_a_line_runs_in_the_default_shell(self):
        assert stallguard.run("echo 'a  b'").stdout.strip() == "a  b"

    def test_large_input_neither_blocks_nor_needs_a_reader(self):
        echo = python("import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)")
        assert stallguard.run(echo, input=b"x" * 3_000_000).stdout == "x" * 3_000_000
        assert stallguard.run(python("pass"), input=b"x" * 3_000_000).returncode == 0
        assert stallguard.run(echo, input="").stdout == ""

    @pytest.mark.parametrize("extra", [-1, 0, 1, 5_000_000])
    def test_output_past_the_cap_keeps_both_ends(self, extra):
        size = 2 * relay.KEPT + extra
        # In blocks, since Wine may end a process in the middle of one huge write.
        code = (
            f"import io, shutil, sys; data = io.BytesIO(b'<' + b'x' * {size - 2} + b'>'); "
            "shutil.copyfileobj(data, sys.stdout.buffer, 32768)"
        )
        text = stallguard.run(python(code)).stdout

        note = f"\n[... {extra} bytes omitted ...]\n" if extra > 0 else ""
        assert text.replace("x", "") == f"<{note}>"
        assert len(text) == min(size, 2 * relay.KEPT) + len(note)

    @pytest.mark.parametrize(
        ("arguments", "error", "cause"),
        [
            ({"command": []}, ValueError, "a list of arguments"),
            ({"command": b"true"}, ValueError, "a line of text"),
            ({"command": "true", "download_seconds": 0}, ValueError, "above 0"),
            ({"command": "true", "shell": True}, ValueError, "names a program"),
            ({"command": ["no-such-program"]}, FileNotFoundError, None),
        ],
    )
    def test_a_wrong_call_raises(self, arguments, error, cause):
        with pytest.raises(error, match=cause):
            stallguard.run(**arguments)

    @posix_only
    def test_a_background_child_holds_neither_the_call_nor_loses_its_pipes(self, tmp_path):
        line = "(until [ -e go ]; do sleep 0.05; done; echo late && touch lived) & echo early"
        assert stallguard.run(line).stdout == "early\n"
        (tmp_path / "go").touch()
        eventually((tmp_path / "lived").exists)

    @posix_only
    def test_an_interrupt_ends_the_command(self, tmp_path):
        def interrupt():
            eventually((tmp_path / "begun").exists)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

        previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        fill_the_pipe = "head -c 200000 /dev/zero"  # It ends only once the guard is reading.
        with pytest.raises(KeyboardInterrupt):
            stallguard.run(f"sleep 100 & {fill_the_pipe}; touch begun; sleep 100; touch ran")
        signal.signal(signal.SIGUSR1, previous)

        assert not survivors(tmp_path)
        assert not (tmp_path / "ran").exists()

    @posix_only
    def test_without_a_terminal_kill_0_spares_the_caller(self):
        code = "import stallguard; print(stallguard.run('kill 0').returncode)"
        done = subprocess.run(python(code), capture_output=True, start_new_session=True)
        assert done.stdout == b"-15\n"

    def test_a_long_command_gets_one_notice_that_the_agent_does_not_see(self):
        guard = stallguard.Guard({"overrides": {"run_tests": 1}}, lang="en")
        outcome = guard.run(python("import time; time.sleep(2.5)"), tool="run_tests")

        assert (outcome.returncode, outcome.tool_result) == (0, "")
        assert [event.texts["en"] for event in guard.history] == list(outcome.notices)
        assert outcome.notices == (
            "[stallguard] run_tests ran past its 1 s budget and was left to continue.",
        )

    def test_a_quick_command_loads_nothing_heavy_and_importing_starts_no_thread(self):
        code = """import sys, threading, stallguard.cli.run
print(threading.active_count())
stallguard.command.run.FIRST_CHECK = stallguard.history.REPORT_EVERY = 60
stallguard.run([sys.executable, "-c", ""])
print(*sys.modules.keys() & {"psutil", "tree_sitter", "click", "lingxi_sdk", "dataclasses"})"""
        assert subprocess.check_output(python(code)).split() == [b"1"]


class TestCommandLine:
    def test_bytes_and_status_pass_through(self):
        code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit(7)"
        done = cli("--", *python(code), input=bytes(range(256)))
        assert (done.returncode, done.stdout, done.stderr) == (7, bytes(range(256)), b"")

    def test_the_commands_own_options_are_its_own(self):
        done = cli(*python("import sys; print(*sys.argv[1:])"), "--json", "--", "-c")
        assert done.stdout.strip() == b"--json -- -c"

    @pytest.mark.parametrize(
        ("words", "status", "cause"),
        [
            ([], 2, "give either"),
            (["-c", "true", "--", "true"], 2, "give either"),
            (["--download-seconds", "-1", "--", "true"], 125, "above 0"),
            (["--", "no-such-program"], 127, "no-such-program: "),
            pytest.param(["--", "/"], 126, "/: Permission denied", marks=posix_only),
        ],
    )
    def test_its_own_failures(self, words, status, cause):
        done = cli(*words)
        assert (done.returncode, done.stdout) == (status, b"")
        assert cause in done.stderr.decode()
        assert b"Traceback" not in done.stderr

    def test_a_broken_config_is_named_and_nothing_runs(self, tmp_path):
        (tmp_path / "broken.json").write_text("{")
        done = cli("-c", "echo ran", env={**os.environ, "STALLGUARD_CONFIG": "broken.json"})
        assert (done.returncode, done.stdout) == (125, b"")
        assert b"broken.json" in done.stderr

    @needs("git")
    def test_an_abort_as_text_and_as_json(self, serve):
        words = ["--download-seconds", "1", "--lang", "zh", "--", "git", "clone", REPO]
        text = cli(*words, env=serve("hang").env())
        data = cli("--json", *words, env=serve("hang").env())

        outcome = json.loads(data.stdout)
        assert (text.returncode, text.stdout) == (124, b"")
        assert (data.returncode, data.stderr, outcome["stalled"]) == (124, b"", True)
        assert outcome["hint"].splitlines()[-1] in text.stderr.decode()
        assert outcome["stderr"].startswith("Cloning into")

    @needs("git", "curl")
    def test_the_demo(self):
        done = subprocess.run([*GUARD[:-1], "demo", "--lang", "en"], capture_output=True, text=True)
        assert done.returncode == 0
        assert "with exit code 0" in done.stdout
        assert "Download stalled" in done.stdout

    @posix_only
    @pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
    def test_a_signal_reaches_the_command(self, name):
        code = f"""import signal, sys, time
signal.signal(signal.{name}, lambda *_: sys.exit(9))
print(flush=True)
time.sleep(100)"""
        with subprocess.Popen([*GUARD, *python(code)], stdout=subprocess.PIPE) as guard:
            guard.stdout.readline()
            guard.send_signal(getattr(signal, name))
            assert guard.wait(30) == 9

    @posix_only
    @pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL", "SIGPIPE"])
    def test_it_dies_of_the_signal_that_the_command_died_of(self, name):
        done = cli("-c", f"kill -{name[3:]} $$")
        assert (done.returncode, done.stderr) == (-getattr(signal, name), b"")

    @posix_only
    def test_an_ignored_signal_and_further_descriptors_are_inherited(self):
        line = """trap '' HUP; "$@" -c 'kill -HUP $$; cat <&5' 5<<<inherited"""
        assert subprocess.check_output(["bash", "-c", line, "-", *GUARD]) == b"inherited\n"


@linux_only
class TestTerminal:
    @pytest.fixture
    def spawn(self):
        pexpect = pytest.importorskip("pexpect")
        started = []

        def spawn(argv, **options):
            started.append(pexpect.spawn(argv[0], argv[1:], encoding="utf-8", **options))
            return started[-1]

        yield spawn
        for terminal in started:
            terminal.close(force=True)

    def test_ctrl_c_arrives_once_and_a_signal_for_the_guard_arrives_too(self, spawn):
        code = """import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("terminal", sys.stdout.isatty())
for _ in range(2):
    while not seen: time.sleep(0.01)
    time.sleep(0.5)
    print("count", len(seen))
    seen.clear()"""
        terminal = spawn([*GUARD, *python(code)])
        terminal.expect("terminal True")
        terminal.sendintr()
        terminal.expect("count 1")
        terminal.kill(signal.SIGINT)
        terminal.expect("count 1")
        assert terminal.wait() == 0

    @needs("git", "pip")
    @pytest.mark.parametrize(
        ("line", "prompt"),
        [
            (f"git clone {REPO}", "Username for"),
            ("pip download -i http://origin.test/simple --trusted-host origin.test a", "User for"),
        ],
    )
    def test_a_person_may_take_their_time_at_a_prompt(self, spawn, serve, line, prompt):
        origin = serve("login")
        terminal = spawn([*GUARD, "--download-seconds", "0.5", "-c", line], env=origin.env())
        terminal.expect(prompt)
        threading.Event().wait(2.5)
        terminal.sendline("someone")
        terminal.expect("Password")

    @needs("npx")
    def test_a_person_may_take_their_time_at_a_menu(self, spawn, serve):
        origin = serve()
        origin.files |= packages.npm_files(bin="payload.bin")
        env = origin.env(npm_config_registry="http://origin.test/npm/")
        terminal = spawn([*GUARD, "--download-seconds", "0.5", "npx", "sample"], env=env)
        terminal.expect("Ok to proceed")
        threading.Event().wait(2)
        terminal.sendline("n")
        terminal.expect("canceled")

    @needs("git")
    def test_an_agents_unanswered_prompt_is_ended_in_the_end(self, spawn, serve):
        code = f"""import stallguard
print("cause", stallguard.run("git clone {REPO}", download_seconds=0.5).stall.cause)"""
        terminal = spawn(python(code), env=serve("login").env())
        terminal.expect("Username for")
        terminal.expect("cause prompt")

    @needs("curl")
    def test_a_progress_bar_is_no_progress(self, spawn, serve):
        words = ["--download-seconds", "1", "--lang", "en", "curl", "-#O", FILE]
        terminal = spawn([*GUARD, *words], env=serve("cut").env())
        terminal.expect("Download stalled")
        assert "50.0%" in terminal.before
        assert terminal.wait() == 124


@linux_only
@pytest.mark.parametrize("retry", ["--retry-mirrors", "--no-retry-mirrors"])
@pytest.mark.parametrize(
    ("tool", "line", "status"),
    [
        ("exit 3", "trap '' CHLD; {}", 3),
        ("kill -TERM $$", "{}", 143),
        (
            "trap 'exit 0' TERM; touch up; while sleep 0.1; do :; done",
            "{} & until [ -e up ]; do sleep 0.1; done; kill $!; wait $!",
            0,
        ),
    ],
)
def test_a_lent_shim_ends_as_its_tool_does(tmp_path, retry, tool, line, status):
    (tmp_path / "curl").write_text(f"#!/bin/sh\necho ran\n{tool}\n")
    (tmp_path / "curl").chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    line = line.format("curl -o f http://127.0.0.2:1/f") + "; echo $?"

    ended = cli(retry, "-c", line, env=env, cwd=tmp_path, text=True, timeout=60)

    assert ended.stdout.split() == ["ran", str(status)]
