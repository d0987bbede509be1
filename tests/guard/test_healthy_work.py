"""What looks like a stall and is none, or is not the guard's to end."""

import os
import signal
import subprocess
import sys
import time

import pytest

import stallguard
from tests.guard import packages
from tests.guard.tools import FILE, REPO, TOOLS, eventually, linux_only, needs, project, together

pytestmark = linux_only

BUDGET = 1
QUIET = 3
SPIN = f"python -c 'import time\nend = time.time() + {QUIET}\nwhile time.time() < end: pass'"
# It gives up by itself, so that a line that is spared does end.
HUNG = f"curl -s --max-time {QUIET} http://dead.test/file.bin"


@pytest.fixture
def run(serve, tmp_path):
    origin = serve()
    origin.hosts = {"dead.test": serve("hang"), "cut.test": serve("cut")}
    origin.hosts["slow.test"] = serve("slow", rate=60_000)
    for each in origin.hosts.values():
        each.files = origin.files

    def run(line, **options):
        folder = tmp_path / str(abs(hash(line)))
        return stallguard.run(line, download_seconds=BUDGET, **project(origin, folder), **options)

    run.origin = origin
    return run


def script(host, then=""):
    get = f"urlretrieve('http://{host}.test/file.bin', 'file.bin')"
    setup = f"import socket; from urllib.request import *; socket.setdefaulttimeout({QUIET})"
    return f'python -c "{setup}; {get}; {then}"'


def assert_untouched(run, lines):
    results = together(run, lines)
    seen = {line: (each.returncode, each.advice) for line, each in results.items()}
    assert seen == dict.fromkeys(lines, (0, ()))


def assert_only_noticed(run, lines):
    results = together(run, lines)
    seen = {line: (each.stalled, len(each.advice)) for line, each in results.items()}
    assert seen == dict.fromkeys(lines, (False, 1))
    assert all(each.advice[0] in each.tool_result for each in results.values())


@needs("git", "curl")
def test_a_quiet_step_beside_a_download(run):
    assert_untouched(
        run,
        [
            f"git clone {REPO} && sleep {QUIET}",
            f"sleep {QUIET}; git clone {REPO}",
            script("origin", f"import time; time.sleep({QUIET})"),
            f"curl -s {FILE} | (sleep {QUIET}; wc -c)",
            f"(sleep {QUIET}; echo {FILE}) | xargs curl -sO",
            f"(sleep {QUIET}; echo url={FILE}) | curl -s -K - {FILE}",
        ],
    )


@needs("curl", "wget")
def test_slow_downloads_that_show_nothing(run):
    run.origin.files["/small"] = b"x" * 3000
    assert_untouched(
        run,
        [
            "curl -s -o /dev/null http://slow.test/file.bin",
            f"wget -q --limit-rate 60k -O /dev/null {FILE}",
            f"wget -q --wait {QUIET} {FILE} {FILE}",
            f"mkfifo pipe; (sleep {QUIET}; wc -c pipe) & wget -q -O pipe {FILE}",
            "curl -s -H 'Connection: close' 'http://slow.test/small?[1-2000]' | wc -c",
            "for n in 1 2 3 4; do curl -s -m 0.8 http://dead.test/$n; done; true",
        ],
    )


@needs("curl")
def test_a_pause_between_two_requests_on_one_connection(run):
    if run("curl --rate 1/s --version").returncode:
        pytest.skip("needs curl 7.84")
    assert_untouched(run, [f"curl -s --rate {60 // QUIET}/m -O {FILE} -O {FILE}"])


@needs("curl", "git")
def test_an_upload_that_waits_for_its_answer(run):
    commit = "git init -q && git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a"
    assert_untouched(
        run,
        [
            f"curl -sO {FILE} && curl -s -m {QUIET} -T file.bin http://dead.test/; [ $? = 28 ]",
            f"git ls-remote {REPO} && {commit} && timeout {QUIET} git push http://dead.test/a.git"
            " HEAD; [ $? = 124 ]",
        ],
    )


@needs("flock", "curl", "cargo", "go")
def test_a_wait_on_a_lock(run):
    def behind(lock, line):
        return f"mkdir -p $(dirname {lock}); flock {lock} sleep {QUIET} & sleep 0.5; {line}"

    assert_untouched(
        run,
        [
            behind("./lock", f"flock lock curl -sO {FILE}"),
            behind("cargo/.package-cache", TOOLS["cargo"].line),
            # go has a connection open by then, and idle.
            behind(
                "go/pkg/mod/cache/download/example.test/sample/@v/v1.0.0.lock", TOOLS["go"].line
            ),
        ],
    )


@needs("npm", "git")
def test_a_quiet_install_script_or_hook(run):
    scripts = {"postinstall": f"sleep {QUIET}"}
    run.origin.files |= packages.npm_files("built", scripts=scripts)
    hook = f"printf '#!/bin/sh\\nsleep {QUIET}' > post-checkout; chmod +x post-checkout"
    assert_untouched(
        run,
        ["npm install built", f"{hook}; git -c core.hooksPath=$PWD clone {REPO}"],
    )


@needs("curl")
def test_a_programs_own_download_and_an_orphans_get_a_notice(run):
    orphan = f"u={FILE}; curl -sO $u; echo '{HUNG} &' > get.sh; sh get.sh; sleep {QUIET}"
    assert_only_noticed(run, [orphan, script("dead"), script("cut")])


@needs("curl", "wget")
def test_a_stall_beside_other_work_gets_a_notice(run):
    run.origin.files["/install.sh"] = f"sleep {QUIET}\n{'#' * 99}\n".encode()
    assert_only_noticed(
        run,
        [
            f"{HUNG} & sleep {QUIET}",
            f"{SPIN} & {HUNG}; wait",
            f"curl -s -m {QUIET} -d a http://dead.test/ & {HUNG}; wait",
            f"curl -s -m {QUIET} -O http://slow.test/file.bin & {HUNG}; wait",
            f"wget -qO- -t1 -T{QUIET} http://cut.test/install.sh | sh",
        ],
    )


@needs("curl")
def test_a_stopped_download_is_not_stalled(run):
    line = f"(sleep 0.5; kill -STOP $(<pid); sleep {QUIET}; kill -CONT $(<pid)) &"
    line += f"(echo $BASHPID > pid; exec {HUNG}); true"
    assert_untouched(run, [line])


@needs("curl")
def test_suspending_the_guard_is_charged_to_no_budget(serve):
    """curl gives up after more than a budget of real time, but less of the guard's."""
    origin = serve("hang")
    command = ["run", "--download-seconds", "3", "--", "curl", "-s", "-m", "5.5", FILE]
    guard = subprocess.Popen(
        [sys.executable, "-m", "stallguard", *command], env=origin.env(), start_new_session=True
    )
    eventually(lambda: origin.requests)
    time.sleep(1)
    os.killpg(guard.pid, signal.SIGSTOP)
    time.sleep(4)
    os.killpg(guard.pid, signal.SIGCONT)
    assert guard.wait(30) == 28
