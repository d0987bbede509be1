"""The commands are model-labelled. Each row gives the first download's channel and host."""

import base64
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallguard import command_line
from stallguard.channels import Role, download_verbs, identify, tool_of
from stallguard.command_line import classify, steps
from stallguard.parsing.syntax import MAX_DEPTH, spell
from tests.guard.tools import needs

ROWS = [
    json.loads(line)
    for path in sorted(Path(__file__).with_name("data").glob("commands*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
POSIX = [row for row in ROWS if row["shell"] == "posix"]
TOKENS = """git clone pull npm i curl -o - -- https://a.test/x bash -c eval sudo env xargs uv run
    find -exec iwr -Uri cmd /c pwsh function f for in do done if then fi export A=1 $A ${A:-b} @p
    $( ) ( { } ` " ' \\ | && ; & < > << EOF # 中 @{ = , $env:A \x00 \ud800"""
PIECES = [*TOKENS.split(), " ", " ", "\n"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=25)


def first(command, dialect="posix"):
    return next(((step.channel, step.host) for step in classify(command, dialect)), (None, None))


def test_every_labelled_command():
    wrong = [r for r in ROWS if first(r["command"], r["shell"]) != (r["channel"], r["host"])]
    assert len(ROWS) > 400
    assert wrong == []


@pytest.mark.parametrize(
    "form",
    ["true && {}", "(\n{}\n)", "if true; then\n{}\nfi", "f() {{\n{}\n}}; f", "\ufeff{}\r\n"],
)
def test_the_verdict_holds_inside_other_syntax(form):
    rows = [(form.format(row["command"]), row) for row in POSIX if "#" not in row["command"]]
    assert [line for line, row in rows if first(line) != (row["channel"], row["host"])] == []


def test_a_quoted_command_counts_only_if_a_shell_runs_it():
    for row in POSIX:
        quoted = shlex.quote(row["command"])
        assert first(f"sudo bash -c {quoted}") == (row["channel"], row["host"])
        assert classify(f"echo {quoted}; git commit -m {quoted}") == []


def test_downloads_come_in_order_with_masked_targets():
    line = "git clone https://me:hunter2@a.test/b.git && pip install x y; echo $(curl a.test/v)"
    found = classify(line)
    assert [step.target for step in found] == ["https://***@a.test/b.git", "x y", "a.test/v"]
    assert "hunter2" not in repr(found)


def test_a_step_knows_its_place():
    found = classify("curl a.test | sh; (npm ci && ls) & x=$(wget -O- b.test); git pull")
    places = [(step.piped, step.background, step.in_last_pipeline) for step in found]
    assert places == [(1, 0, 0), (0, 1, 0), (1, 0, 1), (0, 0, 1)]


@pytest.mark.parametrize(
    ("words", "role", "tool"),
    [
        ("/v/bin/python3 /v/bin/pip install x", Role.DOWNLOAD, "pip"),
        ("/v/bin/python /v/lib/pip/__pip-runner__.py install x", Role.DOWNLOAD, "pip"),
        ("node /usr/lib/npm/bin/npm-cli.js ci", Role.DOWNLOAD, "npm"),
        ("node /x/yarn-4.1.0.cjs", Role.DOWNLOAD, "yarn"),
        ("ruby -W1 --disable=gems /h/brew.rb install jq", Role.DOWNLOAD, "brew"),
        (
            "java -classpath a org.codehaus.plexus.classworlds.launcher.Launcher package",
            Role.BUILD,
            "mvn",
        ),
        (r"C:\c\python.exe C:\c\Scripts\conda-script.py install x", Role.DOWNLOAD, "conda"),
        (r"C:\c\python.exe C:\c\Scripts\pip-script.py install x", Role.DOWNLOAD, "pip"),
        ("node /a/node_modules/playwright-core/cli.js install", Role.DOWNLOAD, "playwright"),
        ("java -jar /g/lib/gradle-gradle-cli-main-9.3.1.jar build", Role.BUILD, "gradle"),
        ("mvn flyway:migrate", Role.PROTECTED, "mvn"),
        ("cargo build", Role.BUILD, "cargo"),
        ("npx tsc", Role.BUILD, "npx"),
        ("/usr/bin/dpkg --configure -a", Role.PROTECTED, "dpkg"),
        ("git push", Role.PROTECTED, "git"),
        ("git merge FETCH_HEAD", Role.PROTECTED, "git"),
        ("curl -T a a.test", Role.PROTECTED, "curl"),
        ("mvn clean deploy", Role.PROTECTED, "mvn"),
        ("python pip.py install", Role.OTHER, "python"),
    ],
)
def test_a_live_process(words, role, tool):
    step = identify(words.split())
    assert (step.role, step.tool, step.wrapped) == (role, tool, False)


@pytest.mark.parametrize(
    ("line", "platform", "expected"),
    [
        ("podman pull a", "linux", False),
        ("podman --remote pull a", "linux", True),
        ("podman pull a", "darwin", True),
        ("podman pull a", "win32", True),
        ("docker pull a", "linux", True),
    ],
)
def test_where_a_daemon_does_the_downloading(line, platform, expected):
    step = identify(line.split())
    assert tool_of(step).daemon(step, platform) == expected


@pytest.mark.parametrize(
    ("form", "saved"),
    [
        ("{} > a", True),
        ("{} 2>/dev/null >>a", True),
        ("{} | cat | tar x", True),
        ("({}; true) | sudo sh", True),
        ('sh -c "$({})"', True),
        ("bash <({})", True),
        ("bash -c '{}' > a", True),
        ("{} >/dev/null", False),
        ("{} 2>a", False),
        ("{} | jq .", False),
        ("x=$({}); tar xf a", False),
    ],
)
def test_whether_a_steps_output_is_kept(form, saved):
    """A request that sets a timeout is a download only if its answer is kept."""
    assert bool(classify(form.format("curl --max-time 3 a.test/b"))) == saved


def test_npms_title_and_a_wrappers_process():
    assert identify(["npm install left-pad", "", ""]).target == "left-pad"
    assert identify(["flock", "lock", "git", "pull"]).wrapped
    assert identify([]).role is Role.OTHER


def test_a_runner_is_marked_and_its_programs_options_are_not_its_own():
    (step,) = classify("uvx ruff --version --offline")
    assert (step.runs, step.target) == (True, "ruff")


def test_an_upload_behind_a_launcher_is_protected():
    assert identify(["uv", "run", "twine", "upload", "x"]).role is Role.PROTECTED


def test_an_encoded_powershell_command():
    encoded = base64.b64encode("git pull".encode("utf-16-le")).decode()
    assert first(["powershell", "-NoProfile", "-enc", encoded]) == ("git", None)


def test_the_phrases_for_shims():
    verbs = download_verbs()
    assert {"clone", "remote update", "remote add -"} <= verbs["git"]
    assert not {"status", "push", "remote"} & verbs["git"]
    assert ("" in verbs["yarn"], verbs["curl"]) == (True, None)


@given(NOISE, st.sampled_from(["", " "]), st.sampled_from(["posix", "powershell"]))
def test_any_text_gets_a_verdict(pieces, glue, dialect):
    assert all(step.channel for step in classify(glue.join(pieces), dialect))


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), max_size=4))
def test_quoted_words_are_read_back(words):
    assert steps(shlex.join(["printf", *words]))[0].argv == ("printf", *words)


@needs("pwsh")
def test_powershell_reads_a_spelled_word_back():
    words = ["a b", "it's", "it’s", "$(ls)", "a;b", "@x", "-Da.b=c", "1e3", "a,b", "中", "--a=b:c"]
    line = "& { $args -join '|' } " + " ".join(spell(word, "powershell") for word in words)
    done = subprocess.run(["pwsh", "-NoProfile", "-Command", line], capture_output=True, check=True)
    assert done.stdout.decode().strip() == "|".join(words)


def test_the_limit_on_length():
    longest = "git pull #".ljust(command_line.MAX_CHARACTERS, "x")
    assert first(longest) == ("git", None)
    with pytest.raises(ValueError, match="longer than the limit"):
        classify(longest + "x")


def test_the_limit_on_nested_shells():
    assert first("eval " * command_line.MAX_NESTING + "git pull") == ("git", None)
    with pytest.raises(ValueError, match="limit of 16 shells"):
        classify("eval " * (command_line.MAX_NESTING + 1) + "git pull")


def test_the_limit_on_nested_substitutions():
    assert first("a $(" * MAX_DEPTH + "git pull" + ")" * MAX_DEPTH) == ("git", None)
    with pytest.raises(ValueError, match="limit of 64 substitutions"):
        classify("a $(" * (MAX_DEPTH + 1) + "git pull" + ")" * (MAX_DEPTH + 1))


def test_powershell_that_is_too_broken_to_parse_is_refused():
    with pytest.raises(ValueError, match="syntax errors"):
        classify("${" * 50_000, "powershell")


@pytest.mark.parametrize(
    "prefix",
    ["true && " * 3000, "A=x;" + "A=$A$A;" * 200, "f() { f; f; }; f; ", "sudo " * 3000],
    ids=["chain", "doubling", "recursion", "wrappers"],
)
def test_lines_that_grow_when_expanded(prefix):
    assert first(f"{prefix}git pull") == ("git", None)


def test_a_high_code_point_after_a_brace_is_read_as_it_is():
    assert steps("echo {\U0010ffff..1} {😀,中}")[0].argv == ("echo", "{\U0010ffff..1}", "{😀,中}")


def test_an_unknown_shell_is_named():
    with pytest.raises(ValueError, match="'cmd'"):
        classify("dir", shell="cmd")
