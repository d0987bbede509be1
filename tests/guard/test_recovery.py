"""Real tools, a source that hangs and a mirror that works, all on loopback."""

import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from stallguard import Guard, classify, config, hints, retry
from stallguard.results import Outcome
from stallguard.stall import Stall
from tests.guard.origins import PAYLOAD, Handler
from tests.guard.packages import repository
from tests.guard.tools import FILE, REPO, TOOLS, Tool, needs, project

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the lines are for bash")

PATHS = {"pip": "/simple/", "npm": "/npm/", "cargo": "/cargo/", "go": "/go", "conda": "/conda"}
PATHS |= {"git": "/", "http": "/", "huggingface": "", "maven": "/maven/", "apt": ""}
MODULE = "node_modules/sample/payload.bin"
RETRIED = {
    **TOOLS,
    "uv": Tool("uv pip install --target lib sample", "pip", "", "lib/sample/payload.bin"),
    "pnpm": Tool("pnpm add sample", "npm", "", MODULE),
    "yarn": Tool("yarn add sample", "npm", "", MODULE),
    "micromamba": Tool(
        "micromamba create --no-rc -y -r root -p ./env -c http://origin.test/conda sample",
        *("conda", "", "env/payload.bin"),
    ),
    "hf": Tool("hf download a/b file.bin --local-dir model", "huggingface", "", "model/file.bin"),
}
EACH = [pytest.param(tool, id=name, marks=needs(name)) for name, tool in RETRIED.items()]


class HubHandler(Handler):
    def begin(self, status, length, headers):
        super().begin(status, length, {**headers, "X-Repo-Commit": "a" * 40, "ETag": '"1"'})


def conda_files():
    record = {"name": "sample", "version": "1", "build": "0", "build_number": 0, "depends": []}
    members = {"info/index.json": json.dumps(record).encode(), "info/files": b"payload.bin\n"}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, content in {**members, "payload.bin": PAYLOAD}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    package, name = buffer.getvalue(), "sample-1-0.tar.bz2"
    record |= {"size": len(package), "sha256": hashlib.sha256(package).hexdigest()}
    listing = {"info": {"subdir": "noarch"}, "packages": {name: record}}
    return {
        f"/conda/noarch/{name}": package,
        "/conda/noarch/repodata.json": json.dumps(listing).encode(),
    }


class World:
    """origin.test hangs; mirror.test serves; dead.test hangs too."""

    def __init__(self, serve, folder):
        self.origin, self.mirror, self.dead = serve("hang"), serve(), serve("hang")
        self.origin.hosts = {"mirror.test": self.mirror, "dead.test": self.dead}
        self.origin.RequestHandlerClass = HubHandler
        self.mirror.files |= conda_files()
        self.mirror.files |= {"/a/b/resolve/main/file.bin": PAYLOAD}
        repository()  # Now, and not in several of the server's threads at once.
        self.folder = folder
        self.env = project(self.origin, folder)["env"]
        self.env |= {
            "HF_ENDPOINT": "http://origin.test",
            "YARN_REGISTRY": "http://origin.test/npm/",
        }
        self.home = Path(self.env["HOME"])
        self.env["YARN_CACHE_FOLDER"] = str(self.home / "yarn")  # For root it is outside HOME.

    def settings(self, hosts=("mirror.test",), **more):
        mirrors = {c: [f"http://{host}{path}" for host in hosts] for c, path in PATHS.items()}
        return {"mirrors": mirrors, "retryMirrors": True, "downloadSeconds": 1, **more}

    def run(self, line, settings=None, **options):
        guard = Guard(settings or self.settings())
        return guard.run(line, cwd=self.folder, env=self.env, lang="en", **options)

    def stall(self, line, shell="posix", index=0):
        step = classify(line, shell)[index]
        return Stall(step, line, 1, 1, shell=shell, cwd=self.folder, env=self.env, live=step)

    def bash(self, line):
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", line], **options)

    def planned(self, line, shell="posix", index=0, between=lambda: None):
        """The commands that a retry would run, had that download stalled."""
        plan, runs = retry.prepare(line, shell, self.folder, self.env), []
        between()

        def rerun(command, cwd, env):
            runs.append(command)
            return Outcome(0, "", "", 0)

        done = plan.retry(self.stall(line, shell, index), config.parse(self.settings()), rerun)
        return [*runs, done.rest] if done and done.rest else runs

    def ways(self, line, shell="posix"):
        hint = hints.advise(self.stall(line, shell), config.parse(self.settings()), "en")
        return re.findall(r"(?m)^\d\. (.*)", hint)


@pytest.fixture
def world(serve, tmp_path):
    return World(serve, tmp_path)


@pytest.mark.parametrize("tool", EACH)
def test_a_stalled_download_finishes_from_the_mirror_that_answers(world, tool):
    outcome = world.run(tool.line, world.settings(["dead.test", "mirror.test"]), download_seconds=2)
    assert (outcome.returncode, outcome.stalled, outcome.hint) == (0, False, None), (
        outcome.tool_result
    )
    assert outcome.mirror.startswith("http://mirror.test")
    assert tool.fetched(world.folder)


@pytest.mark.parametrize("tool", EACH)
def test_the_hints_way_works_when_pasted(world, tool):
    way = world.ways(tool.line)[-1 if tool.channel == "http" else 0]
    done = world.bash(way)
    assert done.returncode == 0, (way, done.stderr)
    assert tool.fetched(world.folder)


@needs("pwsh")
@pytest.mark.parametrize("name", ["git", "pip", "npm", "cargo", "go"])
def test_the_hints_way_works_in_powershell(world, name):
    if needs(name).args[0]:
        pytest.skip(f"needs {name}")
    world.env["DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"] = world.env[
        "POWERSHELL_TELEMETRY_OPTOUT"
    ] = "1"
    way = world.ways(TOOLS[name].line, "powershell")[0]
    subprocess.run(
        ["pwsh", "-NoProfile", "-Command", way], cwd=world.folder, env=world.env, check=True
    )
    assert TOOLS[name].fetched(world.folder)


@needs("mvn")
def test_the_way_for_maven_asks_the_mirror(world):
    settings = {"mirrors": {"maven": [f"{world.mirror.url}/maven/"]}}
    line = f"mvn -B -Duser.home={world.home} org.example:maven-dependency-plugin:1:get"
    hint = hints.advise(world.stall(line), config.parse(settings), "en")
    proxy = f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={world.origin.port}"
    world.env["MAVEN_OPTS"] = f"-Duser.home={world.home} {proxy}"
    world.bash(re.search(r"(?m)^1\. (.*)", hint)[1])
    assert "/maven/org/example/maven-dependency-plugin/1/" in world.mirror.requests[0][1]


@needs("apt-get")
def test_the_way_for_apt_asks_the_mirror_and_leaves_the_lists(world):
    root = world.folder / "apt"
    for folder in ("etc/apt/sources.list.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (root / folder).mkdir(parents=True)
    sources, entry = root / "etc/apt/sources.list", "deb http://origin.test/debian stable main\n"
    sources.write_text(entry)
    (root / "apt.conf").write_text(f'Dir "{root}";')
    world.env["APT_CONFIG"] = str(root / "apt.conf")
    world.bash(world.ways("apt-get update")[0].replace("/etc/apt/", f"{root}/etc/apt/"))
    assert world.mirror.requests[0][1] == "http://mirror.test/debian/dists/stable/InRelease"
    assert (world.origin.requests, sources.read_text()) == ([], entry)


@needs("git")
def test_a_clone_keeps_its_origin_and_each_other_step_runs_once(world):
    line = f"echo before >> log && mkdir sub && cd sub && git clone {REPO} && echo after >> ../log"
    assert world.run(line).mirror == "http://mirror.test/"
    assert (world.folder / "log").read_text() == "before\nafter\n"
    settings = (world.folder / "sub/repo/.git/config").read_text()
    assert f"url = {REPO}" in settings
    assert "mirror" not in settings


@needs("git")
def test_a_pull_is_retried_through_its_remote(world):
    world.bash(f"git init -q repo && git -C repo remote add origin {REPO}")
    assert world.run(["git", "-C", "repo", "pull", "origin", "main"]).returncode == 0
    assert TOOLS["git"].fetched(world.folder)


@needs("go")
def test_the_rest_of_the_line_keeps_its_variables_and_does_not_get_the_mirror(world):
    outcome = world.run(f"A=1; export B=2; {TOOLS['go'].line} && echo $A $B $GOPROXY; exit 7")
    assert (outcome.stdout, outcome.returncode) == ("1 2 http://origin.test/go\n", 7)


@needs("pip")
@pytest.mark.parametrize(("wanted", "status"), [("sample", 0), ("absent", 124)])
def test_a_step_that_ends_in_tail_is_retried_and_judged_by_its_own_status(world, wanted, status):
    line = f"echo x >> log; cd src && pip install --target lib {wanted} 2>&1 | tail -1 && echo on"
    outcome = world.run(line, download_seconds=2)
    assert (outcome.returncode, (world.folder / "log").read_text()) == (status, "x\n")
    assert outcome.stdout.endswith("installed sample-1.0.0\non\n") == (status == 0), outcome.stdout


@needs("git", "curl")
def test_each_stalled_step_of_a_line_is_recovered(world):
    line = f"cd src || exit 1; git clone {REPO} && echo x >> log && curl -sO {FILE}; echo done"
    outcome = world.run(line)
    assert (outcome.returncode, outcome.stdout, len(outcome.advice)) == (0, "done\n", 2)
    assert (world.folder / "src/log").read_text() == "x\n"
    assert all(TOOLS[name].fetched(world.folder / "src") for name in ("git", "curl"))


@needs("git", "curl")
def test_a_stall_after_a_recovery_names_the_line_as_it_was_written(world):
    line = f"git clone {REPO} && curl -s {FILE}"
    outcome = world.run(line)
    assert (outcome.stalled, outcome.mirror) == (True, "http://mirror.test/")
    assert f": {line}\n" in outcome.hint


@needs("curl")
def test_the_second_of_two_like_steps_is_the_one_retried(world):
    world.origin.only, world.origin.files["/first.bin"] = "file.bin", b"first"
    outcome = world.run(f"curl -sO http://origin.test/first.bin && curl -sO {FILE}")
    assert outcome.returncode == 0
    assert [url for _, url, _ in world.origin.requests].count("http://origin.test/first.bin") == 1
    assert not any("first" in url for _, url, _ in world.mirror.requests)


@needs("wget")
def test_only_the_partial_file_is_removed(world):
    world.origin.mode = "cut"
    (world.folder / "file.bin").write_text("mine")
    assert world.run(f"wget {FILE}").returncode == 0
    files = {path.name: path.read_bytes() for path in world.folder.glob("file.bin*")}
    assert files == {"file.bin": b"mine", "file.bin.1": PAYLOAD}


@needs("wget")
def test_a_partial_file_that_cannot_be_told_is_never_passed_off_as_whole(world):
    world.origin.mode = "cut"
    (world.folder / "file.bin").write_text("old")
    outcome = world.run(f"rm file.bin && wget {FILE}")
    assert (outcome.returncode, world.mirror.requests) == (124, [])


@needs("git", "cargo")
def test_a_git_dependency_goes_through_the_git_mirror(world):
    for line in (f"pip install --target lib git+{REPO}@main", f"cargo install --git {REPO}"):
        world.mirror.requests.clear()
        done = world.bash(world.ways(line)[0])
        assert "POST" in [method for method, _, _ in world.mirror.requests], done
    assert world.origin.requests == []


@needs("npm")
def test_a_lock_file_that_names_the_mirror_is_reported(world):
    outcome = world.run("npm install sample", download_seconds=2)
    assert any("package-lock.json now names the mirror" in text for text in outcome.notices)
    assert not (world.home / ".npmrc").exists()


@needs("uv")
def test_uv_add_does_not_write_the_mirror_into_the_project(world):
    manifest = world.folder / "pyproject.toml"
    manifest.write_text('[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n')
    outcome = world.run("uv add sample", download_seconds=2)
    assert "mirror" not in manifest.read_text()
    assert any("uv.lock now names the mirror" in text for text in outcome.notices)


@needs("curl")
def test_without_the_setting_no_mirror_is_contacted(world):
    outcome = world.run(f"curl -O {FILE}", world.settings(retryMirrors=False))
    assert (outcome.stalled, outcome.mirror, world.mirror.requests) == (True, None, [])
    assert "mirror.test" in outcome.hint


@needs("curl")
def test_with_every_mirror_dead_the_hint_is_given(world):
    outcome = world.run(f"curl -O {FILE} && touch later", world.settings(["dead.test"]))
    assert (outcome.returncode, outcome.stalled, outcome.mirror) == (124, True, None)
    assert "No mirror answered" in outcome.tool_result
    assert not (world.folder / "later").exists()


@needs("pip")
def test_a_mirror_that_answers_and_then_stalls_gives_way_to_the_next(world):
    world.dead.only = "whl$"
    world.dead.files["/simple/six/"] = b"six"  # The stock sample, so that it is ranked first.
    (world.folder / "wanted.txt").write_text("sample")
    settings = world.settings(["dead.test", "mirror.test"])
    outcome = world.run("pip install --target lib -r wanted.txt", settings, download_seconds=2)
    assert outcome.mirror == "http://mirror.test/simple/"
    assert "The retry on http://dead.test/simple/ stalled too." in outcome.notices


@needs("pip")
def test_a_retry_that_fails_is_reported_and_the_line_does_not_go_on(world):
    outcome = world.run("pip install --target lib absent; touch later", download_seconds=2)
    assert (outcome.returncode, outcome.stalled, outcome.mirror) == (124, True, None)
    assert "failed with exit code 1" in outcome.tool_result
    assert not (world.folder / "later").exists()


@needs("git")
def test_a_mirror_that_asks_for_a_login_gets_none(world):
    world.mirror.mode, world.mirror.only = "login", "upload-pack$"
    helper = "!f() { grep -q mirror && echo username=me && echo password=hunter2; }; f"
    (world.home / ".gitconfig").write_text(f'[credential]\nhelper = "{helper}"\n')
    assert world.run(f"git clone {REPO}").mirror is None
    assert {method for method, _, _ in world.mirror.requests} == {"GET", "POST"}
    assert not any("Authorization" in headers for _, _, headers in world.mirror.requests)


def test_a_web_page_in_place_of_the_file_is_no_answer(world):
    world.mirror.files["/file.bin"] = b"<!DOCTYPE html><title>This domain is for sale</title>"
    assert world.planned(f"curl -O {FILE}") == []


def test_a_probe_sends_nothing_from_netrc(world):
    (Path.home() / ".netrc").write_text("machine mirror.test login me password hunter2")
    assert world.planned(f"curl -O {FILE}")
    assert not any("Authorization" in headers for _, _, headers in world.mirror.requests)


@pytest.mark.parametrize(
    "line",
    [
        f"curl {FILE} | sh",
        f"curl {FILE}",
        f"curl {FILE} > file",
        f"curl -o /dev/stdout {FILE}",
        f"wget -qO- {FILE}",
        f"curl -o setup {FILE} && sh setup",
        f"curl -o setup.sh {FILE}; ./setup.sh",
        f"curl -H 'X-Custom: abc' -O {FILE}",
        f"curl -u me:hunter2 -O {FILE}",
        f"curl -C - -O {FILE}",
        f"curl -O '{FILE}?x=1'",
        "curl -O http://me:hunter2@origin.test/file.bin",
        "git clone http://me:hunter2@origin.test/repo.git",
        f"git -c http.extraHeader='X-A: b' clone {REPO}",
        "git clone git@origin.test:repo.git",
        "pip install -i http://me:hunter2@origin.test/simple sample",
        "pip install http://origin.test/sample.whl",
        "pip install $(cat wanted)",
        "pip install $WANTED",
        "D=~/lib; pip install --target $D sample",
        f"wget -P ~/files {FILE}",
        "pip install sample >> log",
        "pip install sample < answers",
        "pip install sample | tee -a log",
        "pip install sample & wait",
        "sudo pip install sample",
        "for i in 1 2; do pip install sample; done",
        "pip install sample && pip install sample",
        'cd "$(mktemp -d)" && pip install sample',
        "make && cd sub; pip install sample",
        "cd sub && ls 2>&1 | head; pip install sample",
        "cd sub | tail; pip install sample",
        "pip install sample | tail -5 > log",
        "pip install sample | grep -v WARN | tail -5",
        "(pip install sample | tail -5; touch x)",
        "D=lib$RANDOM; pip install sample && cp -r lib $D",
        "false; S=$?; pip install sample; exit $S",
        f"curl -o setup {FILE} && chmod +x setup && sudo ./setup",
        f"curl -o setup {FILE} && . ./setup",
        "A_TOKEN=zq81hunter2hunter2; curl -o file http://origin.test/$A_TOKEN/../file.bin",
        "cd a || cd b; pip install sample",
        "source env.sh && pip install sample",
        "trap 'rm x' EXIT; pip install sample",
        "bash -c 'touch x; pip install sample'",
        "npx -y sample",
        "uv sync --frozen",
        "cargo install --registry corp sample",
        "hf download a/b --token abc",
        "poetry install",
    ],
)
def test_an_unsafe_retry_is_not_attempted(world, line):
    assert (world.planned(line), world.mirror.requests) == ([], [])


@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        ("npm ci", ".npmrc", "//origin.test/npm/:_authToken=abc"),
        ("npm ci", ".npmrc", "_auth = abc"),
        ("yarn", ".yarnrc.yml", "npmAuthToken: abc"),
        ("pip install sample", ".netrc", "machine origin.test login me password abc"),
        ("go get a.test/b", ".netrc", "default login me password abc"),
        (f"curl -O {FILE}", ".curlrc", 'header = "X-Key: abc"'),
        (f"git clone {REPO}", ".gitconfig", '[http "http://origin.test/"]\nextraheader = a: b'),
        (
            f"git clone {REPO}",
            ".gitconfig",
            '[credential]\nhelper = "!f() { echo username=a; echo password=b; }; f"',
        ),
        ("hf download a/b", ".cache/huggingface/token", "abc"),
    ],
)
def test_a_source_with_stored_credentials_is_not_swapped(world, line, name, text):
    (world.home / name).parent.mkdir(parents=True, exist_ok=True)
    (world.home / name).write_text(text)
    assert (world.planned(line), world.mirror.requests) == ([], [])
    (world.home / name).unlink()
    assert world.planned(line)


@needs("git")
@pytest.mark.parametrize(
    ("before", "left", "retried"),
    [([], [".git/HEAD"], True), ([".git/HEAD"], [], False), ([], [".git/HEAD", "work"], False)],
)
def test_a_folder_is_cleared_only_if_this_clone_made_it(world, before, left, retried):
    def make(names):
        for name in names:
            (world.folder / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            (world.folder / "repo" / name).touch()

    make(before)
    assert bool(world.planned(f"git clone {REPO}", between=lambda: make(left))) == retried
    assert (world.folder / "repo/.git/HEAD").exists() != retried


def test_a_virtualenv_is_entered_again_and_the_steps_before_are_not_run(world):
    line = "set -e\npython -m venv v\n. v/bin/activate\npip install 'a>=1' >log 2>&1 || echo no\nls"
    setup = "set -e || exit\n. v/bin/activate || exit\n"
    mirror = "-i http://mirror.test/simple/ --trusted-host mirror.test"
    retry = f"{setup}pip install 'a>=1' {mirror} >log 2>&1"
    assert world.planned(line) == [retry, f"{setup}true || echo no\nls"]


def test_a_line_past_the_limits_is_run_but_not_planned(world):
    for line in ("pip install a; " * 10_000, "pip install a; " + "a $(" * 99 + ")" * 99):
        assert retry.prepare(line).cuts == []


def test_powershell_retries_a_last_step_alone(world):
    retry = ["npm", "ci", "--registry=http://mirror.test/npm/", "--no-audit"]
    assert world.planned("cd .; npm ci", "powershell") == [retry]
    assert world.planned("npm ci; npm test", "powershell") == []
