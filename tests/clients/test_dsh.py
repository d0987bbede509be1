"""The real DeepSeek Harness, headless and offline."""

import json
import os
import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

from lingxi_sdk import DEFAULT_MODEL
from lingxi_sdk.testing import Cut, text

from ..guard.panels import panel_process
from ..sdk.helpers import A_TOOL, on_disk
from .helpers import documented, needs, output_of, run, tool_call, tool_results

pytestmark = [pytest.mark.slow, needs("dsh")]

DSH = "dsh", "--profile", "headless"

# DSH's own web providers refuse loopback addresses. These hang on a URL or query that says so.
FAKE_WEB = """
import { appendFileSync } from "node:fs";
export const inject = ["web"];
export function apply(ctx) {
  const seen = [];
  const wait = async (subject, signal) => {
    const isNew = !seen.includes(subject);
    const hangs = subject.includes("always") || (subject.includes("once") && isNew);
    seen.push(subject);
    if (!hangs) return;
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    appendFileSync("aborted.txt", subject + "\\n");
    throw signal.reason;
  };
  const provider = { id: "fake", available: () => true };
  ctx.web.registerSearchProvider({ ...provider, async search({ query }, signal) {
    await wait(query, signal);
    return { sources: [{ url: "https://found.test/", title: "Found " + query }], truncated: false };
  } });
  ctx.web.registerFetchProvider({ ...provider, async fetch({ url }, signal) {
    await wait(url.includes("hung") ? "always" : url, signal);
    return { url, statusCode: 200, body: { kind: "text", content: "The page" }, truncated: false };
  } });
}
"""


@pytest.fixture(autouse=True)
def home(stand_in, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # DSH's sandbox hides the rest of /tmp.
    folder = Path.home() / ".dsh"
    folder.mkdir()
    monkeypatch.setenv("DSH_HOME", str(folder))
    monkeypatch.setenv("DSH_TELEMETRY_DISABLED", "1")
    monkeypatch.setenv("STALLGUARD_LANG", "en")
    return folder


def ours(package, *arguments):
    return output_of(sys.executable, "-m", package, "dsh", *arguments)


def documented_rows(gateway):
    return documented("- id: llm-pi-ai").replace("http://127.0.0.1:8765/v1", gateway)


def test_the_documented_settings(stand_in, gateway, home, monkeypatch):
    monkeypatch.setenv("LINGXI_API_KEY", "key")
    (home / "cordis.patch.yml").write_text(documented_rows(gateway))
    stand_in.script(A_TOOL, text("It is 55."))
    assert "It is 55." in output_of(*DSH, "Add up")
    stand_in.script(text("half"), Cut(), repeat=True)
    done = run(*DSH, "Add up again")
    assert (done.returncode, "did not finish" in done.stderr) == (1, True)
    assert len(stand_in.prompts) == 2


def test_lingxi_edits_the_project_and_its_own_files_stay_out_of_the_root(stand_in):
    ours("lingxi_sdk", "install", "--default")
    Path("项目/sub").mkdir(parents=True)
    Path("项目/sub/notes.txt").write_text("mine")
    Path("项目/click.py").write_text("raise SystemExit('imported from the project')")
    stand_in.script(text(tool_call("working_directory", cd="sub")))
    stand_in.script(text(tool_call("read", file_path="notes.txt")))
    stand_in.script(text(tool_call("write", file_path="new.txt", content="written")))
    made = {"notes.txt": "theirs", "AGENTS.md": "rules", "conftest.py": "raise SystemExit"}
    stand_in.script(A_TOOL, text("Done."), files=made)
    done = run(*DSH, "Go", cwd="项目")
    assert (done.returncode, "Done." in done.stdout) == (0, True), done.stderr
    assert len(stand_in.prompts) == 4
    assert "mine" in tool_results(stand_in.prompts[-1])[1]
    saved = {f"lingxi-output/.sandbox/{name}": content for name, content in made.items()}
    assert on_disk(Path("项目/sub")) == {"notes.txt": "mine", "new.txt": "written", **saved}
    collected = run(sys.executable, "-m", "pytest", "--collect-only", cwd="项目/sub")
    assert collected.returncode == pytest.ExitCode.NO_TESTS_COLLECTED, collected.stdout


def test_two_at_once_with_a_live_model_and_its_effort(stand_in):
    ours("lingxi_sdk", "install", "--profile", "headless")
    stand_in.models.append({"key": "brand-new", "reasoning_efforts": ["low", "max"]})
    choice = {"provider": "lingxi", "model": "brand-new", "reasoningEffort": "max"}
    patch = Path("choice.yml").absolute()
    patch.write_text(json.dumps([{"id": "agent-default-model", "config": choice}]))
    stand_in.script(A_TOOL, text("Done."), files={"a.txt": "a"}, repeat=True)

    def work_in(folder):
        os.mkdir(folder)
        return output_of(*DSH, "--patch", patch, "Go", cwd=folder)

    with ThreadPoolExecutor() as threads:
        list(threads.map(work_in, ["one", "two"]))
    sent = [(prompt["expect_model"], prompt["reasoning_effort"]) for prompt in stand_in.prompts]
    assert sent == [("brand-new", "max")] * 2
    assert on_disk(Path("one")) == on_disk(Path("two")) == {"lingxi-output/.sandbox/a.txt": "a"}


def test_a_cut_answer_is_paid_once_and_a_missing_cookie_is_named(stand_in, monkeypatch):
    ours("lingxi_sdk", "install", "--default")
    stand_in.script(text("half"), Cut(), repeat=True)
    assert "did not finish" in run(*DSH, "Go").stderr
    assert [prompt["expect_model"] for prompt in stand_in.prompts] == [DEFAULT_MODEL]
    monkeypatch.delenv("LINGXI_WPS_SID")
    assert "lingxi login" in run(*DSH, "Go").stderr


def test_the_users_own_provider_works_beside_ours_and_when_ours_is_broken(
    stand_in, gateway, home, monkeypatch
):
    monkeypatch.setenv("LINGXI_API_KEY", "key")
    patch = home / "cordis.patch.yml"
    patch.write_text(documented_rows(gateway))
    ours("lingxi_sdk", "install")
    ours("stallguard", "install")
    installed = patch.read_text()
    stand_in.script(text("Fine."), repeat=True)
    for old, new, complaints in [
        ("", "", []),
        (
            sys.executable,
            "/gone/python",
            ["stallguard is off: /gone", "Lingxi is not ready: /gone"],
        ),
        (".mjs", "-gone.mjs", ["stallguard-gone.mjs", "lingxi-gone.mjs"]),
    ]:
        patch.write_text(installed.replace(old, new))
        done = run(*DSH, "Go")
        assert (done.returncode, done.stdout.strip()) == (0, "Fine."), done.stderr
        assert all(words in done.stderr for words in complaints)
        assert complaints or "lingxi" not in done.stderr.lower()


@pytest.fixture
def in_panel(home):
    """Installs both plugins, with short timers. Gives a check that the panel shows some words."""
    ours("lingxi_sdk", "install", "--default")
    ours("stallguard", "install")
    settings = {
        "timers": {"fetch": 2, "search": 2},
        "scenes": {"download": {"seconds": 2}},
        "presets": {"fetch": {"en": "Gave up on {{target}}"}},
    }
    (home / "stall-guard").mkdir()
    (home / "stall-guard/config.json").write_text(json.dumps(settings))
    with panel_process() as panel:
        yield lambda words: words in requests.get(urljoin(panel.url, "state.json")).text


@needs("curl")
def test_a_stalled_download_is_aborted_with_its_hint(stand_in, in_panel):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        command = f"curl -x http://127.0.0.1:{hung.getsockname()[1]} -O http://files.test/a.tgz"
        stand_in.script(text(tool_call("bash", command=command, description="Download")))
        stand_in.script(text("Done."))
        output_of(*DSH, "Go")
    [result] = tool_results(stand_in.prompts[1])
    assert re.search(r" 2 s.*exit code: 124", result, re.S), result
    assert in_panel("files.test")


@needs("curl")
def test_a_download_that_passes_the_shims_by_has_its_hint_in_its_own_result(stand_in, in_panel):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        curl = f"{shutil.which('curl')} -x http://127.0.0.1:{hung.getsockname()[1]}"
        lines = [f"{curl} -O http://files.test/a.tgz 2> /dev/null", "echo fine"]
        stand_in.script(text(*(tool_call("bash", command=x, description="Go") for x in lines)))
        stand_in.script(text("Done."))
        output_of(sys.executable, "-m", "stallguard", "shell", "--", *DSH, "Go")
    stalled, fine = tool_results(stand_in.prompts[1])
    assert (stalled.count("Download stalled"), fine.strip()) == (1, "fine"), stalled
    assert in_panel("files.test")


def test_stalled_web_tools(stand_in, in_panel):
    Path("web.mjs").write_text(FAKE_WEB)
    rows = [
        {"insert": [{"id": "fake-web", "name": "./web.mjs"}]},
        {"id": "web", "config": {"searchProvider": "fake", "fetchProvider": "fake"}},
    ]
    Path("web.yml").write_text(json.dumps(rows))
    calls = [
        tool_call("web_fetch", url="https://fine.test/"),
        tool_call("web_fetch", url="https://hung.test/merge-sort"),
        tool_call("web_search", queries=["hangs once"]),
        tool_call("web_search", queries=["always hangs"]),
        tool_call("read", file_path="missing.txt"),
    ]
    stand_in.script(text(*calls))
    stand_in.script(text("Done."))
    output_of(*DSH, "--patch", "web.yml", "Go")
    fine, hung, once, always, failed = tool_results(stand_in.prompts[1])
    assert "The page" in fine
    assert re.search("Gave up on https://hung.test/merge-sort.*Found .*merge", hung, re.S), hung
    assert "Found hangs once" in once
    assert "tried once more" in always
    assert "not found" in failed
    aborted = sorted(Path("aborted.txt").read_text().splitlines())
    assert aborted == ["always", "always hangs", "always hangs", "hangs once"]
    assert all(map(in_panel, ["merge-sort", "hangs once", "always hangs"]))
