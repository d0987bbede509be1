"""git: no credential or private name reaches a mirror, and a half-done clone is finished."""

import time

import pytest

from stallguard.channels import identify
from stallguard.channels.context import Context
from stallguard.ecosystems import git_clone
from tests.guard.default_hosts import HUB
from tests.guard.internet import Internet
from tests.guard.origins import PAYLOAD
from tests.guard.packages import lfs_files, lfs_repository, repository, superproject
from tests.guard.tools import REPO, TOOLS, needs, posix_only
from tests.guard.world import MIRROR, suggestion, world

__all__ = ["world"]
pytestmark = [posix_only, needs("git")]

CLONE = f"git clone {REPO}"
HEADER = "[http]\nextraHeader = Authorization: hunter2\n"
HELPER = "!f() { echo username=me; echo password=hunter2; }; f"


@pytest.mark.parametrize(
    ("line", "gitconfig"),
    [
        (f"H='X: y' git --config-env=http.extraHeader=H clone {REPO}", ""),
        (f"H='X: y' git --config-env http.extraHeader=H clone {REPO}", ""),
        (f"git -c http.extraHeader='X: y' clone {REPO}", ""),
        (f"git clone --config http.extraHeader='X: y' {REPO}", ""),
        (f"git -c credential.helper=store clone {REPO}", ""),
        (f"GIT_ASKPASS=/bin/echo {CLONE}", ""),
        (f"GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.cookieFile GIT_CONFIG_VALUE_0=x {CLONE}", ""),
        (f"GIT_CONFIG_GLOBAL=$HOME/work {CLONE}", ""),
        ("git clone http://me@origin.test/repo.git", ""),
        ("git clone git@origin.test:repo.git", ""),
        (f"SSH_ASKPASS=./token.sh {CLONE}", ""),
        (CLONE, HEADER),
        (CLONE, '[credential "http://origin.test"]\nusername = me'),
        (CLONE, '[http "http://*.test/"]\nextraHeader = X: y'),
        (CLONE, '[http "http://origin.test/"]\nsslCert = me.pem'),
        (CLONE, '[includeIf "gitdir:FOLDER/"]\npath = work'),
        (CLONE, '[includeIf "gitdir/i:**/REPO/.git"]\npath = ~/work'),
        (CLONE, '[includeIf "hasconfig:remote.*.url:http://origin.test/**"]\npath = work'),
        (CLONE, f'[credential]\nhelper = "{HELPER}"'),
        (CLONE, "[core]\naskPass = /bin/echo"),
        (CLONE, '[url "http://corp.test/"]\ninsteadOf = http://origin.test/'),
        (f"cargo install --git {REPO}", HEADER),
    ],
)
def test_a_repository_that_is_reached_with_credentials_gets_no_mirror(world, line, gitconfig):
    (world.home / "work").write_text(HEADER)
    (world.home / ".gitconfig").write_text(gitconfig.replace("FOLDER", str(world.folder)))
    assert MIRROR not in world.hint(line)


@pytest.mark.parametrize(
    "gitconfig",
    [
        '[http "http://elsewhere.test/"]\nextraHeader = X: y',
        '[includeIf "gitdir:/elsewhere/"]\npath = work',
        "[credential]\nhelper = store",
    ],
)
def test_credentials_for_something_else_cost_no_mirror(world, gitconfig):
    (world.home / "work").write_text(HEADER)
    (world.home / ".gitconfig").write_text(gitconfig)
    world.env["SSH_ASKPASS"] = "/mingw64/bin/git-askpass.exe"
    assert MIRROR in world.hint(CLONE)


@pytest.mark.parametrize(
    "line",
    [CLONE, f"{CLONE} --recursive", pytest.param(f"pip download git+{REPO}", marks=needs("pip"))],
)
def test_the_mirrors_command_sends_no_credentials_that_the_first_defence_missed(world, line):
    command = suggestion(world.hint(line))
    (world.home / ".gitconfig").write_text(f'{HEADER}[credential]\nhelper = "{HELPER}"')
    world.env["GIT_ASKPASS"] = "/bin/echo"
    world.mirror.mode = "login"
    assert world.bash(command).returncode != 0
    assert world.mirror.requests
    assert not any("Authorization" in headers for _, _, headers in world.mirror.requests)


def test_a_pull_is_retried_through_its_remote(world):
    world.origin.mode = "reset"
    world.bash(f"git init -q repo && git -C repo remote add origin {REPO}")
    assert world.run(["git", "-C", "repo", "pull", "origin", "main"]).returncode == 0
    assert TOOLS["git"].fetched(world.folder)


def finish(world, line, retries):
    """Have the clone finished by a retry, or by pasting the suggestion."""
    outcome = world.run(line, retry_mirrors=retries, download_seconds=2)
    done = outcome if retries else world.bash(suggestion(outcome.hint))
    assert done.returncode == 0, (outcome, done)


@pytest.mark.parametrize("retries", [False, True])
@pytest.mark.parametrize("mode", ["hang", "reset"])
def test_a_clone_that_fails_in_its_second_submodule_is_finished(world, mode, retries):
    for server in (world.origin, world.mirror):
        server.repositories["top"] = lambda: superproject(REPO, "../second.git")
        server.repositories["second"] = repository
    world.origin.mode, world.origin.only = mode, "second"
    finish(world, "git clone --recursive http://origin.test/top.git", retries)
    for name in ("first", "second"):
        assert (world.folder / "top" / name / "payload.bin").read_bytes() == PAYLOAD
    assert world.bash("git -C top status --short; grep -r mirror.test top/.git").stdout == ""


@needs("git-lfs")
@pytest.mark.parametrize("retries", [False, True])
def test_a_clone_that_stalls_in_lfs_is_finished(world, retries):
    world.bash("git lfs install --skip-repo")
    for server in (world.origin, world.mirror):
        server.repositories["lfs"] = lfs_repository
        server.files |= lfs_files()
    world.origin.only = "file.bin"
    finish(world, "git clone http://origin.test/lfs.git", retries)
    assert (world.folder / "lfs/payload.bin").read_bytes() == PAYLOAD
    assert world.bash("git -C lfs status --short").stdout == ""


def test_a_hugging_face_repository_takes_the_hubs_mirror(world):
    with Internet() as net:
        net.hosts[HUB].mode, world.env = "reset", net.env()
        outcome = world.run(f"git clone https://{HUB}/a/repo", {"retryMirrors": True})
    assert (outcome.returncode, outcome.mirror) == (0, "https://hf-mirror.com")


@pytest.mark.parametrize(
    ("is_older", "beside", "is_clear", "is_kept"),
    [(False, "", True, False), (True, "", True, True), (False, "work", False, True)],
)
def test_an_unfinished_clone_is_removed_only_if_this_command_made_it(
    world, is_older, beside, is_clear, is_kept
):
    world.bash(f"git init -q repo && cd repo && git remote add origin {REPO} && touch . {beside}")
    started = time.time() + (60 if is_older else -60)
    context = Context(identify(CLONE.split()), world.folder, world.env, started=started)
    assert git_clone.clear_way(context) == is_clear
    assert (world.folder / "repo/.git").exists() == is_kept
