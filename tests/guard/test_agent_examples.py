"""Each examples/guard_* file, with stand-ins that start a command as the real agent does."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guard.agents import assert_aborted_once, script
from tests.guard.tools import REPO, needs, project

EXAMPLES = Path(__file__).parents[2] / "examples"
posix = pytest.mark.skipif(sys.platform == "win32", reason="drives POSIX shells")
pytestmark = needs("git")


@pytest.fixture
def origin(serve):
    return serve("hang", only="repo|slow|simple")


@pytest.fixture
def run(origin, tmp_path):
    settings = Path("dsh/stall-guard/config.json")
    settings.parent.mkdir(parents=True)
    settings.write_text('{"downloadSeconds": 1, "timers": {"fetch": 2}}')
    env = project(origin, tmp_path)["env"] | {
        "DSH_HOME": str(tmp_path / "dsh"),
        "CLAUDE_ENV_FILE": str(tmp_path / "session.sh"),
        "SEARCH_URL": "http://origin.test/search",
    }
    if sys.platform != "win32":
        env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
    return lambda *command: subprocess.run(command, env=env, capture_output=True, encoding="utf-8")


@posix
def test_claude_code(run):
    script("bin/claude", 'bash -c "$1"')
    assert_aborted_once(run(EXAMPLES / "guard_claude_code.sh", f"git clone {REPO}"))


@posix
def test_claude_codes_hook(run):
    settings = json.loads((EXAMPLES / "guard_claude_code.json").read_text())
    [hook] = settings["hooks"]["SessionStart"][0]["hooks"]
    assert run("sh", "-c", hook["command"]).stdout == ""  # It would go into the agent's context.
    assert_aborted_once(run("bash", "-c", f'. "$CLAUDE_ENV_FILE"; git clone {REPO}'))


@posix
def test_codex(run):
    script("bin/codex", 'bash -lc "$3"')
    assert_aborted_once(run(EXAMPLES / "guard_codex.sh", f"git clone {REPO}"))


@posix
def test_dsh(run):
    script("bin/npx", 'unset DSH_HOME; bash -c "$3"')
    done = run(EXAMPLES / "guard_dsh.sh", f"git clone {REPO}")
    assert_aborted_once(done)
    assert "for 1 s" in done.stderr


@posix
def test_ci_job(run):
    workflow = (EXAMPLES / "guard_ci.yml").read_text()
    shell, step = re.search(r"shell: (.*)\n +run: \|\n((?:.*\n)+)", workflow).groups()
    Path("step.sh").write_text(step)
    Path("requirements.txt").write_text("sample")
    script("bin/make", "touch tested")
    assert_aborted_once(run(*shlex.split(shell.replace("60", "1").format("step.sh"))))
    assert not Path("tested").exists()


def commands_of(page):
    text = (EXAMPLES.parent / "docs/guides" / page).read_text("utf-8")
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text)


@posix
@pytest.mark.slow
def test_the_guide(run, origin):
    """Each agent is a stand-in whose download hangs. So does the guide's own clone."""
    assert commands_of("guard.md") == commands_of("guard.zh-CN.md")
    for agent in ("claude", "codex"):
        script(f"bin/{agent}", f"bash -c 'git clone {REPO}'")
    for language, code in commands_of("guard.md"):
        code = re.sub(r"https://\S+", REPO, code).replace("seconds 20", "seconds 1")
        done = run(sys.executable if language == "python" else "bash", "-c", code)
        if re.match("stallguard (shell|run) ", code):
            assert_aborted_once(done)
        else:
            assert done.returncode == 0, done.stderr
    assert "stallguard.mjs" in Path("dsh/cordis.patch.yml").read_text()


@pytest.mark.parametrize(
    ("tool", "argument", "expected"),
    [
        ("bash", f"git clone {REPO}", "Download stalled"),
        ("web_fetch", "http://origin.test/page", "The page itself"),
        ("web_fetch", "http://origin.test/slow-page", "http://found.test"),
        ("web_search", "whales", "Found: http://found.test"),
    ],
)
def test_python_tools(run, origin, tool, argument, expected):
    origin.files["/page"] = b"The page itself"
    origin.files["/search"] = b'{"results": [{"title": "Found", "url": "http://found.test"}]}'
    done = run(sys.executable, EXAMPLES / "guard_tools.py", tool, argument)
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout
