"""A healthy line gives the same bytes, status, files and processes with and without the guard."""

import gzip
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.guard.agents import Agent, script
from tests.guard.tools import FILE, REPO, eventually, linux_only, needs, survivors

pytestmark = [linux_only, needs("bash", "git", "curl", "wget", "tar", "gzip", "make")]

TEXT, SCRIPT = "http://origin.test/text", "http://origin.test/install.sh"
PYTHON = f"{sys.executable} -IS"
# The variables that the docs name, and those that any shell on the way changes.
OURS = "grep -vE '^(STALLGUARD_|PATH=|PYTHONPATH=|BASH_ENV=|_=|SHLVL=|PWD=|OLDPWD=)' | sort"
NON_BLOCKING = f"""
import os, subprocess, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
curl = subprocess.Popen(["curl", "-s", "{TEXT}"], stdout=writer)
os.close(writer)
print(len(open(reader, "rb").read()), curl.wait())
"""
LINES = {
    "saved file": f"curl -sSO {FILE}",
    "redirect": f"curl -s {FILE} > file; curl -s {TEXT} >> file",
    "binary pipe": f"curl -s {FILE} | cksum",
    "no last newline": f"curl -s {TEXT} | cat",
    "reader leaves": "curl -s http://origin.test/long | head -n 1; echo ${PIPESTATUS[@]}",
    "script": f"curl -fsSL {SCRIPT} | bash -s -- one two; echo $?",
    "substituted script": f'sh -c "$(curl -fsSL {SCRIPT})"',
    "script by descriptor": f"bash <(wget -qO- {SCRIPT}) one",
    "packed script": f"curl -s {SCRIPT}.gz | gzip -d | sh",
    "script with a payload": "curl -s http://origin.test/payload.sh | sh",
    "captured errors keep their place": f'x=$(curl -sN -w "%{{stderr}}end" {TEXT} 2>&1); echo "$x"',
    "errors of a held download": f'x=$(curl -sSf {TEXT} {TEXT}.missing {TEXT} 2>&1); echo "$x"',
    "errors in a pipe": f"curl -sSf {TEXT}.missing {TEXT} 2>&1 | cat",
    "loop": f'curl -s {SCRIPT} | while read -r word _; do echo "$word"; done',
    "non-blocking pipe": f"{PYTHON} -c '{NON_BLOCKING}'",
    "not found": "curl -sSf http://origin.test/missing; echo $?",
    "unknown option": f"wget --no-such-option {FILE}; curl --no-such-option {FILE}",
    "closed streams": f"curl -sO {FILE} <&- >&- 2>&-; echo $?",
    "stdin stays unread": f"echo kept | {{ curl -sO {FILE}; cat; }}",
    "options on stdin": f"echo 'url = {TEXT}' | curl -sK -",
    "upload": f"echo body | curl -s --data-binary @- {TEXT}",
    "other descriptor": f"curl -s -o /dev/fd/5 {TEXT} 5> five",
    "numbered file": f"wget -q {FILE} && wget -q {FILE}",
    "parallel": f"for n in 1 2 3; do curl -so $n {FILE} & done; wait",
    "xargs": f"echo {FILE} {TEXT} | xargs -n 1 curl -sO",
    "clone": f"git clone -q {REPO} && git -C repo pull -q && rm -rf repo/.git",
    "local git": "git init -q . && git log --grep fetch; echo $?; rm -rf .git",
    "make": f"printf 'all:\\n\\tcurl -sO {FILE}\\n' > Makefile; make",
    "trace": f"bash -xc 'cd .; curl -sO {FILE}; export PATH=/usr/bin; git version'",
    "trace in a script": f"printf 'set -eux\\ncurl -sO {FILE}\\n' > s.sh; bash s.sh; sh s.sh",
    "exported trace": f"set -x; export SHELLOPTS; bash -c 'curl -sO {FILE}'",
    "trace to a file": f"exec 5> trace; BASH_XTRACEFD=5; set -x; curl -sO {FILE}",
    "verbose": f"set -v\ncurl -sO {FILE}",
    "shell state": "true a b; echo $_; false | true; echo ${PIPESTATUS[@]} $? $LINENO $- $#",
    "traps": "trap 'echo $? $BASH_COMMAND' ERR; f() { trap 'echo back' RETURN; g; }; g() { :; }; "
    "(PATH=$PATH); f; false",
    "inherited trap": f"set -E; trap 'echo $?' ERR; {shutil.which('curl')} -sf {TEXT}.missing; :",
    "strict shell": f"bash -euc 'unset PATH; echo a'; bash -euo pipefail -c 'curl -s {TEXT} | wc'",
    "environment": f"f() {{ :; }}; export f; export -f f; yarn install | {OURS}",
    "no locale": f"unset LANG; yarn install | {OURS}; LC_CTYPE=C yarn install | {OURS}",
    "path": "export PATH=$HOME/new:$PATH; echo ${PATH%%:*}; PATH=/none; command -v curl",
    "limits": "umask 027; ulimit -n 99; trap '' HUP; pnpm install",
    "script with no first line": "echo 'echo ${0##*/} $1' > mvnw; chmod +x mvnw; ./mvnw package",
    "killed": "bun install; echo $?",
    "server outlives the line": f"(sleep 100 > /dev/null 2>&1 &); curl -sO {FILE}",
    "past the parser's limits": f"{'eval ' * 20}curl -s {TEXT} | cat",
}


@pytest.fixture
def env(serve, tmp_path):
    origin = serve()
    origin.files |= {
        "/text": b"a\\\nb\n" * 300 + "no newline 中文".encode(),
        "/long": b"line\n" * 2_000_000,
        "/install.sh": b"cat > made <<END\n$1\nEND\necho installed $2\nexit 3",
        "/install.sh.gz": gzip.compress(b"echo unpacked"),
        "/payload.sh": b"#!/bin/sh\necho header\nexit\n" + bytes(1000),
    }
    script("bin/yarn", "env", "/bin/bash -p")
    script("bin/pnpm", "umask; ulimit -n; kill -HUP $$; echo alive")
    script("bin/bun", "kill -PIPE $$")
    env = origin.env()
    return env | {"PATH": f"{tmp_path}/bin:{env['PATH']}"}


def observe(line, env, way, folder):
    folder.mkdir()
    done = Agent(env, way, seconds=30)(line, cwd=folder, text=False, input=b"")
    files = {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    if "sleep" in line:  # The job may not have started its program yet.
        eventually(lambda: any(each.name() == "sleep" for each in survivors(folder)))
    left = survivors(folder)
    names = sorted(each.name() for each in left)
    for process in left:
        process.kill()
    psutil.wait_procs(left, timeout=0)
    shutil.rmtree(folder)
    return done.returncode, done.stdout, done.stderr, files, names


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
@pytest.mark.slow
def test_a_healthy_line_is_the_same_in_all_three_ways(line, env, tmp_path):
    bare, run, shims = (
        observe(line, env, way, tmp_path / "work") for way in ("bare", "run", "shims")
    )
    assert run == bare
    assert shims == bare


def test_run_adds_no_locale(env):
    del env["LANG"]
    assert Agent(env, "run")("echo ${LC_CTYPE-none}").stdout == "none\n"


def test_a_piped_line_past_the_parsers_limits_runs(env):
    line = LINES["past the parser's limits"].removesuffix("| cat")
    Path("line").write_text(line)
    guard = f"{sys.executable} -m stallguard run -c"
    done = Agent(env, "bare")(f'x=$({guard} "$(< line)"); echo $? "${{x: -2}}"')
    assert (done.stdout, done.stderr) == ("0 中文\n", "")
