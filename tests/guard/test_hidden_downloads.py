"""Stalls inside installers, builds and scripts, with the real tools."""

import json
import os
import shutil
import subprocess

import pytest

import stallguard
from tests.guard import situations
from tests.guard.packages import repository
from tests.guard.situations import CUT, DEAD, NODE_GET, SITUATIONS, Situation, script
from tests.guard.tools import FILE, linux_only, needs, survivors, together

pytestmark = linux_only

BUDGET = 1
HEAVY = ("mvn", "gradle", "cargo", "go", "uv", "npx")
STALLED = {name: each for name, each in SITUATIONS.items() if each.expected.startswith("abort")}


@pytest.fixture
def run(tmp_path):
    def run(situation, **options):
        options.setdefault("download_seconds", BUDGET)
        return situations.run(situation, tmp_path, **options)

    yield run
    assert not survivors(tmp_path)


def with_programs(name, *marks):
    return pytest.param(name, marks=[needs(*SITUATIONS[name].programs), *marks])


@pytest.mark.parametrize(
    "name",
    [
        *map(with_programs, ["pip-git-dependency", "git-ssh-script"]),
        *(
            with_programs(name, pytest.mark.slow)
            for name, each in STALLED.items()
            if set(each.programs) & set(HEAVY) and name.split("-")[-1] != "cut"
        ),
    ],
)
def test_the_process_that_stalled_is_named(run, name):
    stall = run(SITUATIONS[name]).stall
    assert (stall.invocation.inner or stall.invocation).step.tool == SITUATIONS[name].fetcher


@needs("npm")
def test_the_hint_for_an_install_script_survives_tail(run, tmp_path):
    situation = SITUATIONS["npm-script-cut"]._replace(line="npm install 2>&1 | tail -20; touch ran")
    outcome = run(situation)

    assert (outcome.returncode, outcome.stall.invocation.step.tool) == (124, "npm")
    assert outcome.stall.invocation.inner.step.argv == ("node", "install.js")
    assert "node install.js" in outcome.stdout
    assert outcome.tool_result.endswith(outcome.hint)
    assert not (tmp_path / "ran").exists()


@needs("curl")
class TestAScriptsDownload:
    def run(self, run, text, **options):
        return run(script(text, "abort in script")._replace(line="sh setup.sh"), **options)

    def test_the_script_may_fall_back_on_another_source(self, run, tmp_path):
        told = []
        text = (
            f"set -e; curl -sO {DEAD} || curl -sO {FILE}; while [ ! -e told ]; do sleep 0.1; done"
        )
        outcome = self.run(
            run, text, on_notice=lambda hint: (told.append(hint), (tmp_path / "told").touch())
        )

        assert (outcome.returncode, outcome.stalled, told) == (0, True, [outcome.hint])
        assert (tmp_path / "file.bin").stat().st_size == 200_000

    def test_its_cut_file_is_gone_before_the_script_goes_on(self, run, tmp_path):
        outcome = self.run(run, f"curl -so get.sh {CUT}\ncp get.sh seen")

        assert outcome.returncode == 124
        assert not (tmp_path / "seen").exists()
        assert "get.sh.partial" in outcome.hint

    @pytest.mark.parametrize("form", ["{} | sh", 'sh -c "$({})"', 'eval "$({} | cat)"'])
    def test_half_a_script_never_runs(self, run, tmp_path, form):
        fetch = f"{{ printf 'touch half'; curl -s {DEAD}; }}"
        outcome = self.run(run, form.format(fetch) + "\ntouch after")

        assert outcome.returncode == 124
        assert not {"half", "after"} & set(os.listdir(tmp_path))

    def test_a_loop_on_one_source_is_ended_the_second_time(self, run):
        outcome = self.run(run, f"until curl -sO {DEAD}; do echo again; done")
        assert (outcome.returncode, outcome.stdout) == (124, "again\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "manager", [pytest.param(n, marks=needs(n)) for n in ("pnpm", "yarn", "bun")]
)
def test_other_package_managers_install_scripts(run, manager):
    manifest = {"name": "a", "version": "1.0.0", "scripts": {"postinstall": "node install.js"}}
    files = {"package.json": json.dumps(manifest), "install.js": f'{NODE_GET}get("{DEAD}")'}
    assert (
        run(Situation(f"{manager} install", "abort", files=files)).stall.invocation.inner.step.tool
        == "node"
    )


@pytest.mark.slow
@needs("git", "ssh", "ssh-keygen")
@pytest.mark.skipif(not shutil.which("sshd", path="/usr/sbin"), reason="needs sshd")
def test_git_over_an_ssh_master_that_is_outside_the_command(tmp_path):
    """The server is started by the client on a pipe, so no socket is involved at all."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    (tmp_path / "serve").write_text(
        'case "$SSH_ORIGINAL_COMMAND" in *hung*) cat >/dev/null ;;\n'
        f"*) git upload-pack {repository()} | python3 {tmp_path}/slow.py ;; esac"
    )
    (tmp_path / "slow.py").write_text(
        "import os, time\nwhile data := os.read(0, 5000): os.write(1, data); time.sleep(0.15)"
    )
    (tmp_path / "server").write_text(
        f"HostKey {tmp_path}/key\nAuthorizedKeysFile {tmp_path}/key.pub\nStrictModes no\n"
        f"ForceCommand sh {tmp_path}/serve\n"
    )
    (tmp_path / "client").write_text(
        f"ProxyCommand /usr/sbin/sshd -i -f {tmp_path}/server\nIdentityFile {tmp_path}/key\n"
        f"StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nControlPath {tmp_path}/m\n"
    )
    ssh = ["ssh", "-F", "client", "origin.test"]
    if subprocess.run([*ssh, "-MNf", "-oBatchMode=yes"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("sshd cannot be started by this user")

    def clone(name):
        line = f"GIT_SSH_COMMAND='ssh -F client' git clone origin.test:{name}.git"
        return stallguard.run(line, download_seconds=4 * BUDGET).returncode

    try:
        assert together(clone, ["hung", "slow"]) == {"hung": 124, "slow": 0}
    finally:
        subprocess.run([*ssh, "-O", "exit"], capture_output=True)
