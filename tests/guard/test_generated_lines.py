"""Generated shell lines give the same output, status and files with and without the guard."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.guard.agents import STALLGUARD, script
from tests.guard.tools import FILE, linux_only, needs

pytestmark = [linux_only, needs("bash", "curl", "wget", "git")]

TEXT, SCRIPT = "http://origin.test/text", "http://origin.test/install.sh"
BASH = shutil.which("bash")
WAYS = {
    "run": ["run", "--no-retry-mirrors", "-c"],
    "run, retry": ["run", "--retry-mirrors", "-c"],
    "shell": ["shell", "--no-retry-mirrors", "--", BASH, "-c"],
    "shell, retry": ["shell", "--retry-mirrors", "--", BASH, "-c"],
}
# In each rule, <NAME> stands for a random choice from the rule of that name.
GRAMMAR = {
    "line": ["<setup><then><statement><then><statement><then><download><then><statement><report>"],
    "then": ["; ", "\n", " &&\n", " ||\n", " && ", " || ", " # curl -O x\n", " \\\n && "],
    "statement": ["<simple>", "<download>", "<compound>", "<compound>", "<setup>"],
    "compound": [
        "if <condition>; then <statement>; else <simple>; fi",
        "<condition> ||\n<download>",
        "<condition> && <download>",
        "! <download>",
        "for n in 1 2; do <simple>; <condition> || continue; <statement>; done",
        "while read -r word; do <statement>; done <<END\none $name\nEND\n:",
        "case $name in a*) <statement> ;; *) <simple> ;; esac",
        "f() { local name=inner; <statement>; return 3; }; f",
        "( <setup>; <statement> )",
        "{ <statement>; } <redirection>",
        "{ <download>; } & wait $!",
        "<simple> | cat; echo ${PIPESTATUS[@]}",
        "eval 'test -f mine || curl -so mine " + TEXT + "'",
    ],
    "condition": ["true", "false", "test -f mine", "[ -f want ]", "[[ -n $name ]]", "<download>"],
    "setup": [
        "set -e",
        "set -a; name=exported",
        "set -o pipefail",
        "set -C",
        "readonly tool=x",
        "name='a b'; IFS=:",
        "options=(-s -H 'X-Name: a b')",
        "trap 'echo exit $?' EXIT",
        "trap 'echo error $? $LINENO' ERR",
        "trap 'count=$((count + 1))' DEBUG",
        "PATH=$PWD/a:$PATH",
        "PATH=$PATH:$PWD/b",
        "saved=$PATH; PATH=$PWD/b:$PATH; go version; PATH=$saved",
        "export PATH=<system>",
        "curl() { echo own curl $#; }",
        "mkdir -p sub && cd sub",
        "exec 3>> three",
        "umask 027",
    ],
    "simple": [
        'echo "$name" $? $# $LINENO "$_" $count',
        "printf '%s|' \"${options[@]}\"",
        "go version",
        "false",
        "touch want",
        "rm -f mine",
        "echo 中文 <redirection>",
        "sh -c 'echo ${name-unset} ${tool-unset}'",
        "git init -q repo && git -C repo status -s && rm -rf repo",
        "trap -p; echo $-",
        "sleep 0.4",  # It outlasts the first check, so the supervisor starts.
    ],
    "download": [
        f"<curl> -o mine {TEXT}",
        f"<curl> -O {FILE}",
        f"<curl> {TEXT} <redirection>",
        f"<curl> {TEXT} | wc -c",
        f"<curl> {SCRIPT} | sh -s one",
        f"name=$(<curl> {TEXT})",
        f"bash <(<curl> {SCRIPT}) two",
        f"<curl> -f -o missing {TEXT}.missing",
        f"wget -q {TEXT}",
    ],
    "curl": ["curl -s", 'curl "${options[@]}" -sS', "<system>/curl -s", "A=1 command curl -s"],
    "redirection": ["> out", ">> out", "2>&1 > out", "&> out", "> /dev/null", ">&2", "| tee out"],
    "report": ["", "\necho status $?", "; exit 7"],
}


def generate(seed):
    choose = random.Random(seed).choice
    line = choose(GRAMMAR["line"])
    while rules := [name for name in GRAMMAR if f"<{name}>" in line]:
        line = line.replace(f"<{rules[0]}>", choose(GRAMMAR[rules[0]]), 1)
    return line.replace("<system>", str(Path(shutil.which("curl")).parent))


def observe(argv, env, folder):
    for name in ("a", "b"):
        script(folder / name / "go", f"echo go of {name}")
    (folder / "mine").write_text("the user's own")
    done = subprocess.run(argv, env=env, cwd=folder, input=b"", capture_output=True, timeout=120)
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {str(path): (path.stat().st_mode, path.read_bytes()) for path in paths}
    shutil.rmtree(folder)
    return done.returncode, done.stdout, done.stderr, files


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))]
)
def test_the_guard_changes_nothing(seed, serve, tmp_path):
    origin, line = serve(), generate(seed)
    origin.files |= {"/text": b"a text\n", "/install.sh": b"echo installed $1 > made; exit 2"}
    script("bin/go", "echo the usual go")
    env = origin.env()
    env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
    bare = observe([BASH, "-c", line], env, tmp_path / "work")
    assert b"syntax error" not in bare[2], line
    for way, words in WAYS.items():
        guarded = observe([*STALLGUARD, *words, line], env, tmp_path / "work")
        assert guarded == bare, f"under {way}:\n{line}"
