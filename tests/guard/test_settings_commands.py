"""`stallguard config`, `explain` and `mirrors`, as a user runs them."""

import json
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stallguard import config

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def stallguard(serve):
    """Runs the command with every request sent to a loopback proxy that serves no mirror."""
    env = serve().env(
        STALLGUARD_CONFIG=str(config.location()), PYTHONUTF8="1", no_proxy="127.0.0.1"
    )

    def run(*words):
        command = [sys.executable, "-m", "stallguard", *words]
        return subprocess.run(command, env=env, capture_output=True, encoding="utf-8")

    return run


def test_config_shows_sets_gets_and_unsets(stallguard):
    assert "scenes.download.seconds = 30" in stallguard("config").stdout
    assert not config.location().exists()
    assert stallguard("config", "set", "downloadseconds", "45").stdout == "downloadSeconds = 45\n"
    assert stallguard("config", "get", "scenes.download.seconds").stdout == "45\n"
    stallguard("config", "set", "overrides.mcp.db", "9")
    stallguard("config", "set", "presets.fetch.zh", "123")
    stallguard("config", "set", "mirrors.pip", "https://me:hunter2@a.test/simple")
    stallguard("config", "unset", "downloadSeconds")
    assert config.read() == {
        "overrides": {"mcp.db": 9},
        "presets": {"fetch": {"zh": "123"}},
        "mirrors": {"pip": ["https://me:hunter2@a.test/simple"]},
        "builtinMirrors": True,
    }
    shown = json.loads(stallguard("config", "--json").stdout)
    assert shown["mirrors"] == {"pip": ["https://***@a.test/simple"]}
    assert stallguard("config", "set", "mirrors", "{}").stdout == "mirrors = {}\n"


def test_config_sets_mirrors_by_name_by_url_prefix_and_as_a_whole(stallguard):
    stallguard(
        "config", "set", "mirrors.http://Pypi.corp/simple/", "http://a.test", "http://b.test"
    )
    stallguard("config", "set", "mirrors.Torch", "http://c.test")
    assert config.read()["mirrors"] == {
        "http://pypi.corp/simple": ["http://a.test", "http://b.test"],
        "torch": ["http://c.test"],
    }
    stallguard("config", "set", "mirrors", '{"TORCH": []}')
    assert config.read() == {"mirrors": {"torch": []}, "builtinMirrors": True}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("timers.fast", "1", "Known here: fetch, search"),
        ("enabled", "perhaps", "true or false"),
        ("mirrors.pypi", "http://a.test", "Give a source's URL prefix, or one of"),
    ],
)
def test_config_refuses_a_bad_change(stallguard, key, value, message):
    done = stallguard("config", "set", key, value)
    assert (done.returncode, config.location().exists()) == (2, False)
    assert message in done.stderr


def test_explain_gives_the_verdict_budget_and_hint_and_runs_nothing(stallguard):
    config.update({"downloadSeconds": 45})
    text = stallguard("explain", "--shell", "posix", "touch a && npm ci && npm publish").stdout
    verdicts = "no download: touch a\ndownload (npm): npm ci\nnever aborted (npm): npm publish\n"
    assert text.startswith(verdicts)
    assert "aborted after 45 s without progress" in text
    assert "stallguard run --retry-mirrors -c 'npm ci && npm publish'" in text
    assert not Path("a").exists()


def test_explain_refuses_options_after_a_quoted_line(stallguard):
    done = stallguard("explain", "npm ci", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Put options before LINE" in done.stderr


def test_explain_as_json(stallguard):
    report = json.loads(stallguard("explain", "--json", "echo", "git", "--pull").stdout)
    assert (report["download"], report["hint"], len(report["steps"])) == (False, None, 1)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_explain_hides_a_credential_that_the_line_puts_in_a_url(stallguard, options):
    line = "API_TOKEN=zq81hunter2hunter2; curl https://a.test/$API_TOKEN/x"
    text = stallguard("explain", "--shell", "posix", *options, line).stdout
    assert "https://a.test/***/x" in text
    assert "hunter2" not in text


def test_mirrors_are_ranked(stallguard, serve):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        hung, locked, good = serve("hang").url, serve("login").url, serve().url
        urls = [f"{url}/cargo/" for url in (hung, down, locked, good)]
        config.update({"mirrors": {"cargo": [f"{good}/none/", *urls]}})
        done = stallguard("mirrors", "--json", "--seconds", "6")
    ranking = json.loads(done.stdout)["cargo"]
    results = [answer["result"] for answer in ranking]
    assert results[:3] == ["ok", "missing", "refused"]
    assert (set(results[3:]), ranking[0]["mirror"]) == ({"silent", "unreachable"}, urls[3])


def test_mirrors_fails_if_none_of_the_catalogue_answers(stallguard):
    done = stallguard("mirrors")
    assert done.returncode == 1
    assert [line for line in done.stdout.splitlines() if line[0] != " "] == list(
        config.mirror_names()
    )
    assert "https://goproxy.cn  unreachable" in done.stdout


@pytest.mark.parametrize("page", ["reference/settings.md", "concepts/rescue.md"])
def test_the_snippets_in_the_manual(stallguard, page):
    text = (DOCS / page).read_text(encoding="utf-8")
    for document in re.findall(r"(?s)```json\n(.*?)```", text):
        assert config.parse(json.loads(document)).warnings == ()
    lines = re.findall(r"(?m)^stallguard ((?:config|explain|mirrors)\b.*)", text)
    assert lines
    for words in (shlex.split(line, comments=True) for line in lines):
        done = stallguard(*words)
        assert (done.returncode, done.stderr) == (int(words[0] == "mirrors"), ""), words
