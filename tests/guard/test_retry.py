"""One download with `retryMirrors`: real tools, a source in trouble and mirrors, on loopback."""

import json
import math
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest
import responses

from stallguard import Guard
from stallguard.channels import identify
from stallguard.channels.context import Context
from stallguard.mirrors import safety
from stallguard.mirrors.request import Network
from stallguard.retry import early, memory
from stallguard.retry.single_file import SingleFile
from tests.guard.internet import Internet
from tests.guard.origins import PAYLOAD
from tests.guard.packages import npm_files
from tests.guard.tools import FILE, REPO, TOOLS, Tool, eventually, needs, posix_only
from tests.guard.world import MIRROR, OTHER, suggestion, world

__all__ = ["world"]
pytestmark = posix_only

CURL = f"curl -sO {FILE}"
MODULE = "node_modules/sample/payload.bin"
MORE_TOOLS = {
    "uv": Tool("uv pip install --target lib sample", "pip", "", "lib/sample/payload.bin"),
    "pnpm": Tool("pnpm add sample", "npm", "", MODULE),
    "yarn": Tool("yarn add sample", "npm", "", MODULE),
    "micromamba": Tool(
        "micromamba create --no-rc -y -r root -p ./env -c http://origin.test/conda sample",
        *("conda", "", "env/payload.bin"),
    ),
    "hf": Tool("hf download a/b file.bin --local-dir model", "huggingface", "", "model/file.bin"),
}
EACH = [pytest.param(tool, id=name, marks=needs(name)) for name, tool in TOOLS.items()]
EACH += [
    pytest.param(tool, id=name, marks=[needs(name), pytest.mark.slow])
    for name, tool in MORE_TOOLS.items()
]


def results(world):
    (event,) = world.guard.history
    return [(attempt.mirror, attempt.result) for attempt in event.attempts]


@pytest.mark.parametrize("tool", EACH)
def test_a_dead_source_is_left_for_the_mirror_that_answers_long_before_the_budget(world, tool):
    outcome = world.run(tool.line, world.settings([OTHER, MIRROR]))
    assert (outcome.returncode, outcome.stalled, outcome.hint) == (0, False, None), outcome
    assert outcome.mirror.startswith(MIRROR)
    assert tool.fetched(world.folder)
    assert [event.action for event in world.guard.history] == ["recovered"]


@needs("pwsh")
@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("git", "pip", "go")])
def test_powershell_retries_a_last_step_and_takes_the_suggestion(world, name):
    world.env |= {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    line = suggestion(world.hint(TOOLS[name].line, "powershell"))
    subprocess.run(["pwsh", "-NoProfile", "-c", line], cwd=world.folder, env=world.env, check=True)
    assert TOOLS[name].fetched(world.folder)
    world.env["GOPATH"] = str(world.folder / "src/go")
    assert world.run(f"cd src; {TOOLS[name].line}", shell="pwsh").returncode == 0
    assert TOOLS[name].fetched(world.folder / "src")


@needs("curl")
def test_without_the_setting_no_mirror_is_contacted(world):
    outcome = world.run(CURL, world.settings(retryMirrors=False), download_seconds=1)
    assert (outcome.stalled, outcome.mirror, world.mirror.requests) == (True, None, [])
    assert MIRROR in outcome.hint


@needs("curl")
def test_retry_can_be_turned_on_while_a_command_runs(world):
    path = world.folder / "config.json"
    path.write_text(json.dumps(world.settings(retryMirrors=False, downloadSeconds=3)))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(world.run, line, path) for line in (CURL, f"{CURL}.2; echo on")]
        eventually(lambda: len(world.origin.requests) == 2)
        path.write_text(json.dumps(world.settings(downloadSeconds=3)))
    alone, in_line = (run.result() for run in runs)
    assert (alone.returncode, alone.mirror) == (0, MIRROR)
    assert (in_line.returncode, in_line.mirror) == (124, None)


@needs("curl")
def test_with_every_mirror_dead_the_abort_stands(world):
    world.other.mode = "reset"
    outcome = world.run(CURL, world.settings([OTHER]), download_seconds=1)
    assert (outcome.returncode, outcome.stalled, outcome.mirror) == (124, True, None)
    assert "No mirror answered" in outcome.tool_result
    assert OTHER in outcome.hint


@needs("curl")
def test_a_source_that_answers_probes_keeps_its_budget_and_is_then_tried_once_more(world):
    world.origin.only = "file.bin"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(world.run, CURL, download_seconds=4)
        eventually(lambda: world.origin.requests)
        world.origin.mode = "ok"
    outcome = run.result()
    assert (outcome.returncode, outcome.mirror, world.mirror.requests) == (0, None, [])
    assert outcome.elapsed >= 4
    assert results(world) == [(None, "served")]
    # The probes went to the host, and not to the file, whose address may work only once.
    assert [url for _, url, _ in world.origin.requests].count(FILE) == 2


@needs("pip")
def test_a_private_source_is_tried_once_more_and_no_mirror_hears_of_it(world):
    world.origin.only = "whl$"
    line = "pip install --target lib -i http://me:hunter2@origin.test/simple/ sample"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(world.run, line, download_seconds=2)
        eventually(lambda: any(url.endswith("whl") for _, url, _ in world.origin.requests))
        world.origin.mode = "ok"
    assert (run.result().returncode, world.mirror.requests) == (0, [])
    assert TOOLS["pip"].fetched(world.folder)


@needs("curl")
def test_a_dead_source_is_remembered_until_it_recovers(world):
    assert world.run(CURL).mirror == MIRROR
    stored = json.loads(
        (platformdirs.user_cache_path("stallguard") / "dead-sources.json").read_text()
    )
    at = stored["sources"]["origin.test"]["at"]
    assert stored == {"version": 1, "sources": {"origin.test": {"mirror": "mirror.test", "at": at}}}

    world.origin.requests.clear()
    assert world.run(f"{CURL} && true").mirror == MIRROR  # Its inner guard is another process.
    assert FILE not in [url for _, url, _ in world.origin.requests]

    world.origin.mode = "ok"
    eventually(lambda: world.run(CURL).mirror is None)
    assert memory.dead_sources() == {}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"version": 1, "sources": {"a": 1}}',
        '{"version": 2, "sources": {"a": {"mirror": "b", "at": NOW}}}',
        '{"version": 1, "sources": {"a": {"mirror": "b", "at": 1}}}',
    ],
)
def test_a_memory_that_is_broken_newer_or_old_is_empty(text):
    path = platformdirs.user_cache_path("stallguard", ensure_exists=True) / "dead-sources.json"
    path.write_text(text.replace("NOW", str(time.time())))
    assert memory.dead_sources() == {}
    memory.remember("https://me:hunter2@a.test:8443/secret", "https://b.test/x")
    assert memory.dead_sources() == {"a.test:8443": "b.test"}


@pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("wget", "git", "pip")])
def test_a_crawl_is_left_for_a_much_faster_mirror(world, name):
    world.origin.mode, world.origin.rate = "slow", 5000
    outcome = world.run(TOOLS[name].line)
    assert (outcome.returncode, outcome.mirror) == (0, MIRROR), outcome
    assert TOOLS[name].fetched(world.folder)
    assert not list(world.folder.glob("file.bin.*"))
    assert memory.dead_sources() == {}


@needs("git")
def test_a_source_that_answers_but_cuts_off_every_transfer_is_left_early(world):
    world.origin.mode, world.origin.only = "cut", "upload-pack$"
    assert (world.run(TOOLS["git"].line).returncode, results(world)) == (0, [(MIRROR, "served")])


@needs("curl")
def test_a_crawl_is_kept_if_the_mirror_is_not_five_times_as_fast(world):
    world.origin.mode, world.origin.rate = "slow", 25_000
    world.mirror.mode, world.mirror.rate = "slow", 60_000
    outcome = world.run(CURL)
    assert (outcome.returncode, outcome.mirror, world.guard.history) == (0, None, [])
    assert world.mirror.requests


@needs("npm")
def test_a_mirror_that_lacks_the_version_gives_way_and_the_lock_names_the_source(world):
    world.other.mode = "ok"
    world.other.files["/npm/sample"] = b'{"name": "sample", "dist-tags": {}, "versions": {}}'
    memory.remember("http://origin.test", OTHER)
    world.origin.mode = "reset"
    outcome = world.run("npm install sample@1.0.0", world.settings([MIRROR, OTHER]))
    assert (outcome.returncode, results(world)) == (0, [(OTHER, "failed"), (MIRROR, "served")])
    lock = json.loads(world.read("package-lock.json"))["packages"]["node_modules/sample"]
    assert lock["resolved"] == "http://origin.test/npm/sample/-/sample-1.0.0.tgz"
    assert MIRROR not in world.read("package-lock.json") + world.read("package.json")


@needs("uv")
def test_uv_writes_no_mirror_into_the_project(world):
    world.write("pyproject.toml", '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3"\n')
    assert world.run("uv add sample").mirror == MIRROR
    assert MIRROR not in world.read("pyproject.toml") + world.read("uv.lock")
    assert "http://origin.test/simple/sample/sample-1.0.0" in (lock := world.read("uv.lock"))
    assert world.run("rm -r .venv && uv sync --no-cache").mirror == MIRROR
    assert world.read("uv.lock") == lock


@needs("pip")
def test_a_mirror_that_answers_and_then_stalls_gives_way_to_the_next(world, monkeypatch):
    monkeypatch.setattr(early, "RETRY_SILENT_SECONDS", 1)
    memory.remember("http://origin.test", OTHER)
    world.other.only = "whl$"
    outcome = world.run(TOOLS["pip"].line, world.settings([OTHER, MIRROR]))
    assert results(world) == [(OTHER, "stalled"), (MIRROR, "served")]
    assert f"The retry on {OTHER} stalled too." in outcome.notices


@needs("curl", "wget")
@pytest.mark.parametrize("line", [CURL, f"wget -q --tries 1 {FILE}"])
@pytest.mark.parametrize("mirrors", [[OTHER], [OTHER, MIRROR]], ids=["alone", "with another"])
def test_a_mirror_that_breaks_off_leaves_no_half_file_under_its_name(world, line, mirrors):
    memory.remember("http://origin.test", OTHER)
    world.origin.mode, world.other.mode = "reset", "drop"
    outcome = world.run(line, world.settings(mirrors))
    assert (OTHER, "failed") in results(world)
    files = {path.name: path.read_bytes() for path in world.folder.glob("file.bin*")}
    if MIRROR in mirrors:
        assert files == {"file.bin": PAYLOAD}
    else:
        assert list(files) == ["file.bin.partial"]
        assert "file.bin.partial" in outcome.hint


@needs("npm")
def test_an_install_script_that_fails_is_not_run_again_on_the_next_mirror(world):
    files = npm_files(scripts={"postinstall": f"echo ran >> {world.folder}/log; exit 3"})
    world.mirror.files |= files
    world.other.files |= files
    world.origin.mode, world.other.mode = "reset", "ok"
    memory.remember("http://origin.test", MIRROR)
    outcome = world.run("npm install sample", world.settings([MIRROR, OTHER]), capture=False)
    assert (outcome.returncode, outcome.stalled, world.read("log")) == (3, False, "ran\n")


@needs("npm")
def test_a_projects_own_script_that_fails_is_not_blamed_on_a_blocked_source(world):
    world.origin.mode = "reset"
    script = "echo ran >> log; echo ECONNRESET; exit 3"
    world.write("package.json", json.dumps({"scripts": {"postinstall": script}}))
    outcome = world.run("npm install")
    assert (outcome.returncode, outcome.hint, world.read("log")) == (3, None, "ran\n")


@needs("curl")
def test_a_source_that_was_passed_by_gets_its_turn_if_no_mirror_serves(world):
    memory.remember("http://origin.test", MIRROR)
    world.origin.only, world.mirror.mode = "^/$", "drop"  # Only the source's probe hangs.
    outcome = world.run(CURL)
    assert (outcome.returncode, results(world)) == (0, [(MIRROR, "failed"), (None, "served")])
    assert (world.folder / "file.bin").read_bytes() == PAYLOAD


@needs("git", "pip")
@pytest.mark.slow
def test_two_dead_sources_of_one_command_each_get_their_mirror(world):
    world.origin.mode = "reset"
    world.write("requirements.txt", f"sample\ngit+{REPO}@main\n")
    assert world.run("pip install --retries 0 --target lib -r requirements.txt").returncode == 0
    assert {"sample", "fromgit"} < {path.name for path in (world.folder / "lib").iterdir()}


def write_as_if_meanwhile(world, name, text):
    world.write(name, text)
    os.utime(world.folder / name, (time.time() + 60,) * 2)


@needs("wget")
@pytest.mark.parametrize("mode", ["cut", "reset"])
def test_a_file_of_the_users_is_never_touched(world, mode):
    world.origin.mode = mode
    write_as_if_meanwhile(world, "file.bin", "mine")
    assert world.run(f"wget {FILE}", download_seconds=1).returncode == 0
    files = {path.name: path.read_bytes() for path in world.folder.glob("file.bin*")}
    assert files == {"file.bin": b"mine", "file.bin.1": PAYLOAD}


@needs("wget")
def test_a_suggestion_overwrites_no_file_that_it_takes_for_a_cut_one(world):
    world.origin.mode = "reset"
    write_as_if_meanwhile(world, "file.bin", "mine")
    outcome = world.run(f"wget --tries 1 {FILE}", world.settings(retryMirrors=False))
    assert world.bash(suggestion(outcome.hint)).returncode == 0
    assert {path.read_bytes() for path in world.folder.glob("file.bin*")} == {b"mine", PAYLOAD}


@needs("wget")
@pytest.mark.parametrize("rest", ["", " && cp file.bin copy"])
def test_half_a_file_from_a_failure_is_never_passed_off_as_complete(world, rest):
    world.origin.mode = "drop"
    outcome = world.run(f"wget --tries 1 {FILE}{rest}")
    assert (outcome.returncode, world.mirror.requests) == (4, [])
    assert world.bash(suggestion(outcome.hint)).returncode == 0
    assert (world.folder / ("copy" if rest else "file.bin")).read_bytes() == PAYLOAD


@needs("curl")
def test_a_web_page_in_place_of_the_file_is_no_answer(world):
    world.origin.mode = "reset"
    world.mirror.files["/file.bin"] = b"<!DOCTYPE html><title>This domain is for sale</title>"
    outcome = world.run(CURL)
    assert (outcome.returncode, outcome.mirror, len(world.mirror.requests)) == (56, None, 1)


@needs("curl")
def test_a_command_that_was_given_input_is_not_retried(world):
    world.origin.mode = "reset"
    assert (world.run(CURL, input="y").returncode, world.mirror.requests) == (56, [])


@needs("curl")
def test_the_timeout_covers_the_retries(world):
    world.origin.mode, world.mirror.mode = "reset", "cut"
    outcome = world.run(CURL, timeout=3)
    assert (outcome.returncode, outcome.timed_out, outcome.mirror) == (124, True, None)


@needs("curl")
@pytest.mark.parametrize("line", ["curl -fsLo setup {} && sh setup", "curl -fsL {} | sh"])
@pytest.mark.parametrize(
    ("mode", "script", "said"),
    [
        ("ok", b"touch ran", "run from the mirror"),
        ("ok", b"touch lie", "different bytes"),
        ("reset", b"touch ran", "No second proxy"),
    ],
)
def test_a_file_from_a_public_proxy_needs_a_second_that_agrees(tmp_path, line, mode, script, said):
    with Internet() as net:
        net.hosts["github.com"].mode, net.hosts["ghfast.top"].mode = "reset", mode
        net.hosts["gh-proxy.com"].files["/install.sh"] = script
        net.hosts["ghfast.top"].files["/install.sh"] = b"touch ran"
        url = "https://github.com/a/b/releases/download/v1/install.sh"
        outcome = Guard({"retryMirrors": True}).run(line.format(url), env=net.env(), lang="en")
    assert said in outcome.tool_result
    left = {name for name in ("setup", "ran", "lie") if (tmp_path / name).exists()}
    assert left - {"setup"} == {"ran"} if outcome.mirror else not left


@needs("curl")
def test_a_retry_that_ends_in_404_is_recorded_as_failed(world):
    world.origin.only = "file.bin"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(world.run, f"curl -fsO {FILE}", download_seconds=2)
        eventually(lambda: world.origin.requests)
        world.origin.mode = "missing"
    assert (run.result().returncode, results(world)) == (22, [(None, "failed")])
    assert world.guard.history[0].action == "failed"


@pytest.mark.parametrize(
    "start",
    [PAYLOAD[:100_000], b"x" * 100_000, PAYLOAD + b"longer"],
    ids=["same", "other", "longer"],
)
def test_a_resumed_file_is_never_joined_to_other_bytes(tmp_path, start):
    def ranged(request):
        first = int(request.headers.get("Range", "bytes=0-")[6:-1])
        return 206 if first else 200, {}, PAYLOAD[first:]

    (tmp_path / "cut").write_bytes(start)
    file = SingleFile(Context(identify(["curl", "-O", FILE]), tmp_path, {}), math.inf)
    with responses.RequestsMock() as server:
        server.add_callback("GET", FILE, ranged)
        assert file.resume(str(tmp_path / "cut"), FILE, Network({}))
        assert len(server.calls) == (1 if PAYLOAD.startswith(start) else 2)
    assert (tmp_path / "file.bin").read_bytes() == PAYLOAD


def test_a_cache_that_cannot_be_written_is_tried_only_once(tmp_path, monkeypatch):
    tries = []

    def denied(path, *_):
        tries.append(path)
        raise PermissionError(path)

    monkeypatch.setattr("pathlib.Path.write_text", denied)
    memory.remember("https://a.test", "https://b.test")
    assert (len(tries), memory.dead_sources()) == (1, {})


@pytest.mark.parametrize(
    "line",
    [
        f"curl -H 'X-Custom: abc' -O {FILE}",
        f"curl -C 100 -O {FILE}",
        "pip install -r /dev/stdin",
        "pip install --requirement=/dev/fd/63",
        "uv pip install -r -",
        "sudo pip install sample",
        "xargs pip install",
        "gh repo clone a/b",
        f"git remote add -f up {REPO}",
    ],
)
def test_what_cannot_be_repeated_is_not_retried(world, line):
    stall = world.stall(line)
    assert not safety.is_repeatable(stall)
