"""The five coding agents of the guide, each set up from its recipe there."""

import json
import re
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest

from lingxi_sdk import History
from lingxi_sdk.testing import Cut, text

from ..guard.internet import is_loopback_only
from ..sdk.call_forms import asked, deepseek_v4_1, glm, kimi_k3, qwen, sloppy
from . import guide
from .helpers import output_of, tool_results

pytestmark = pytest.mark.slow

OLD = 'def greet():\n    print("你好\\n")  # a < b\n'
NEW = OLD.replace("greet", "hello")
NOWHERE = "http://127.0.0.1:1"

MCP_SERVER = """
import json, sys

schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
tool = {"name": "double", "inputSchema": schema, "annotations": {"readOnlyHint": True}}
for request in map(json.loads, sys.stdin):
    result = {}
    if request["method"] == "initialize":
        result = {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "maths", "version": "1"},
        }
    elif request["method"] == "tools/list":
        result = {"tools": [tool]}
    elif request["method"] == "tools/call":
        doubled = 2 * request["params"]["arguments"]["number"]
        result = {"content": [{"type": "text", "text": f"It is {doubled}."}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def patch(path, content):
    lines = "".join(f"+{line}\n" for line in content.splitlines())
    return f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"


class Agent(NamedTuple):
    """`read` and `write` give a tool's name and arguments."""

    heading: str
    program: str
    read: object
    write: object
    last_answer: str = "All done."


SUBMIT = asked("submit_and_exit", {"summary": "The task is complete.", "verified": True})
DSH = Agent(
    "DSH",
    "dsh",
    lambda path: ("read", {"file_path": path, "limit": 2000}),
    lambda path, content: ("write", {"file_path": path, "content": content}),
)
CODEX = Agent(
    "Codex",
    "codex",
    lambda path: ("exec_command", {"cmd": f"cat {path}", "yield_time_ms": 30_000}),
    lambda path, content: ("exec_command", {"cmd": f"apply_patch <<'E'\n{patch(path, content)}E"}),
)
OPENCODE = Agent(
    "opencode",
    "opencode",
    lambda path: ("read", {"filePath": path, "limit": 2000}),
    lambda path, content: ("write", {"filePath": path, "content": content}),
)
QWEN_CODE = Agent(
    "qwen-code",
    "qwen",
    lambda path: ("read_file", {"file_path": path, "limit": 2000}),
    lambda path, content: ("write_file", {"file_path": path, "content": content}),
)
CLINE = Agent(
    "Cline",
    "cline",
    lambda path: ("read_files", {"files": [{"path": path}]}),
    lambda path, content: ("editor", {"path": path, "new_text": content}),
    last_answer=f"All done.\n{SUBMIT}",
)
AGENTS = DSH, CODEX, OPENCODE, QWEN_CODE, CLINE


def using(*agents):
    return pytest.mark.parametrize("agent", agents, ids=lambda agent: agent.program)


@pytest.fixture
def project(agent, monkeypatch):
    """A git repository in a new home, where no agent can update itself or report its use."""
    if not shutil.which(agent.program):
        pytest.skip(f"needs {agent.program}")
    if agent is CLINE and not is_loopback_only:
        pytest.skip("needs a loopback-only network, because Cline does not always use the proxy")
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"):
        monkeypatch.setenv(name, NOWHERE)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    for name in ("DSH_TELEMETRY_DISABLED", "OPENCODE_DISABLE_MODELS_FETCH"):
        monkeypatch.setenv(name, "1")
    monkeypatch.delenv("CODEX_HOME", raising=False)
    # Not in /tmp: DSH's sandbox hides it, and Codex installs no helpers there.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as home:
        monkeypatch.setenv("HOME", home)
        folder = Path(home, "project")
        output_of("git", "init", "-q", folder)
        monkeypatch.chdir(folder)
        (folder / "old.py").write_text(OLD, "utf-8")
        yield folder


@pytest.fixture
def recipe(agent, project, stand_in):
    """The agent's commands in the guide, ready to run."""
    with nullcontext("") if agent is DSH else guide.documented_gateway() as url:
        yield guide.set_up(agent.heading, url)


def succeeds(commands):
    done = guide.shell(commands)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def error_of(commands):
    done = guide.shell(commands)
    assert done.returncode != 0
    return done.stdout + done.stderr


def in_deltas(answer):
    return text(*re.findall("(?s).{1,5}", answer))


def add_codex_settings(settings):
    config = Path.home() / ".codex/config.toml"
    config.write_text(f"{settings}\n{config.read_text()}")


@using(*AGENTS)
def test_a_task_of_several_rounds_while_the_model_drifts(agent, project, recipe, stand_in):
    old, new, copy, notes = (str(project / name) for name in ("old.py", "new.py", "a.py", "b.txt"))
    invented = f"<tool_result>It is empty.</tool_result>\n{asked(*agent.write(notes, 'wrong'))}"
    answers = [
        f"I will read it first.\n{qwen(*agent.read(old))}\n{invented}",
        f"{sloppy(*agent.write(new, NEW))}\n{glm(*agent.write(copy, OLD))}",
        f"I will not run {asked(*agent.write(notes, 'x'))} yet.\n{deepseek_v4_1(*agent.read(new))}",
        f"我再检查一下。{kimi_k3(*agent.read(copy))}",
        agent.last_answer,
    ]
    for answer in answers:
        stand_in.script(in_deltas(answer), credits=2)

    assert "All done." in succeeds(recipe)

    files = {path.name: path.read_text("utf-8") for path in project.iterdir() if path.is_file()}
    assert files == {"old.py": OLD, "new.py": NEW, "a.py": OLD}
    assert len(stand_in.prompts) == len(answers)
    assert "def greet" in tool_results(stand_in.prompts[1])[-1]
    assert "def hello" in tool_results(stand_in.prompts[3])[-1]
    assert len(tool_results(stand_in.prompts[-1])) == 5
    task = re.findall('"(.*?)"', recipe)[-1]
    assert [run.prompt.strip('"') for run in History().runs()] == [task] * len(answers)
    [logs] = guide.code_blocks(guide.section("See what you spent"))
    assert "Credits: 10" in succeeds(logs)


@using(*AGENTS)
def test_a_cut_answer_costs_one_prompt_and_runs_nothing(agent, project, recipe, stand_in):
    call = qwen(*agent.write(str(project / "new.py"), NEW))
    stand_in.script(text("Writing.\n", call), Cut(), repeat=True)
    assert "did not finish" in error_of(recipe)
    assert (len(stand_in.prompts), (project / "new.py").exists()) == (1, False)


@using(DSH)
def test_a_write_that_fails_is_not_followed_by_its_rm(project, recipe, stand_in):
    remove = asked("bash", {"command": "rm old.py", "description": "Remove the old file"})
    misnamed = asked("write", {"path": "new.py", "content": NEW})
    unreadable = '<tool_call>{"name": "write", "arguments": {"content": "say "hi""}}</tool_call>'
    for write in (misnamed, unreadable):
        stand_in.script(text(f"{write}\n{remove}"))
    assert "cannot be read" in error_of(recipe)
    [complaint] = tool_results(stand_in.prompts[-1])
    assert "file_path" in complaint
    assert (len(stand_in.prompts), (project / "old.py").exists()) == (2, True)


@using(CLINE, DSH, CODEX)
def test_an_agent_that_gets_the_same_answer_is_stopped(agent, recipe, stand_in):
    # Cline ends a loop of calls by itself, but nudges a model that makes none for ever.
    answer = "I cannot help." if agent is CLINE else asked(*agent.read("missing.py"))
    stand_in.script(text(answer), repeat=True)
    assert "the agent is stuck" in error_of(recipe)
    assert len(stand_in.prompts) == 5


@using(DSH)
def test_dsh_stops_at_its_limit_of_credits(agent, recipe, stand_in):
    stand_in.script(text(asked(*agent.read("old.py"))), credits=300, repeat=True)
    assert "Quota exceeded" in error_of(recipe)
    assert len(stand_in.prompts) == 2


@using(*AGENTS)
def test_a_session_that_outgrows_the_model_goes_on(agent, project, recipe, stand_in):
    window, files = 40_000, [project / f"{number}.txt" for number in range(14)]
    for model in stand_in.models:
        model["max_context_tokens"] = window
    if agent is CODEX:
        add_codex_settings(f"model_context_window = {window}")
    for path in files:
        path.write_text(f"A line of {path.name}, with some words to fill it.\n" * 250)
    answers = iter([*(qwen(*agent.read(str(path))) for path in files), agent.last_answer])

    def reply(prompt):
        last_message = prompt.rpartition("<message role=")[2]
        wants_summary = "<tools>" not in prompt or "compaction engine" in last_message
        summary = "<state_snapshot>I have read some files.</state_snapshot>"
        return text(summary if wants_summary else next(answers))

    stand_in.respond(reply)
    assert "All done." in guide.shell(recipe).stdout
    assert 0 < len(tool_results(stand_in.prompts[-1])) < len(files)


@using(CODEX)
def test_codex_calls_a_custom_tool_and_one_in_a_namespace(project, recipe, stand_in):
    # Codex offers apply_patch as a tool only to a model whose entry in its catalog says so.
    entry = {
        "slug": "GLM-5.3",
        "display_name": "GLM",
        "base_instructions": "You write code.",
        "apply_patch_tool_type": "freeform",
        "shell_type": "unified_exec",
        "priority": 1,
        "visibility": "list",
        "supported_in_api": True,
        "support_verbosity": False,
        "supported_reasoning_levels": [],
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
    }
    catalog, server = Path.home() / "models.json", Path.home() / "server.py"
    catalog.write_text(json.dumps({"models": [entry]}))
    server.write_text(MCP_SERVER)
    add_codex_settings(
        f"model_catalog_json = '{catalog}'\n"
        f"mcp_servers.maths = {{command = '{sys.executable}', args = ['{server}'], "
        "required = true}"
    )
    stand_in.script(in_deltas(qwen("apply_patch", {"input": patch("new.py", NEW)})))
    stand_in.script(in_deltas(glm("mcp__maths.double", {"number": 21})))
    stand_in.script(text("All done."))

    assert "All done." in succeeds(recipe)

    assert (project / "new.py").read_text("utf-8") == NEW
    patched, doubled = tool_results(stand_in.prompts[-1])
    assert ("new.py" in patched, "It is 42." in doubled, len(stand_in.prompts)) == (True, True, 3)
