"""The shims stay in front when a line changes PATH, as `nvm use` and `conda activate` do."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guard.agents import STALLGUARD, Agent, assert_aborted_once, script, wrapper
from tests.guard.tools import FILE, linux_only, needs, posix_only

pytestmark = [posix_only, needs("bash", "curl")]

# A stand-in tool that says whether a guard started it.
REPORT = 'echo "$0 ${STALLGUARD_CALL:+guarded}"'


@pytest.fixture
def agent(serve, tmp_path):
    """yarn is installed at the start. new/ has another yarn, and bunx, which is not."""
    for tool in ("old/yarn", "new/yarn", "new/bunx", "new/other"):
        script(tool, REPORT)
    Path("nvm.sh").write_text('nvm() { export PATH="$PWD/new:$PATH"; hash -r; }')
    env = serve("hang").env()
    return Agent(env | {"PATH": f"{tmp_path}/old:/usr/bin:/bin", "NEW": f"{tmp_path}/new"})


def said(done):
    assert done.stderr == ""
    return done.stdout.replace(f"{Path.cwd()}/", "").splitlines()


@pytest.mark.parametrize(
    "line",
    [
        "export PATH=$NEW:$PATH; yarn add x",
        "yarn --version > /dev/null; PATH=$NEW:$PATH && yarn add x | cat",
        ". ./nvm.sh; nvm use 20 && yarn add x",
        "export PATH=$NEW:/usr/bin:/bin; yarn add x",
        "export PATH=$NEW:$PATH; env yarn add x",
        "export PATH=$NEW:$PATH; sh -c 'yarn add x'",
        "(export PATH=$NEW:$PATH; yarn add x)",
        "setup() { PATH=$NEW:$PATH; yarn add x; }; setup",
        "PATH=$NEW:$PATH yarn add x",
        "PATH=$NEW:$PATH A=1 yarn add x | cat; type -t yarn | grep -v file",
        "new/yarn add x",
        "cd . && A=1 new/yarn add x | cat; type -t new/yarn | grep -v file",
        "PATH=$NEW:$PATH bash -c 'yarn add x'",
        "printf 'set -eu\\nPATH=$NEW:$PATH\\nyarn add x' > s.sh; bash s.sh",
        "printf 'PATH=$NEW:$PATH\\nyarn add x\\n' | bash",
    ],
)
def test_the_new_tool_runs_and_is_guarded(agent, line):
    assert said(agent(line)) == ["new/yarn guarded"]


@pytest.mark.parametrize(
    "line",
    [
        "export PATH=$NEW:$PATH; env bunx -p x y",
        "export PATH=$PATH:$NEW; env bunx -p x y",
        "ln -s $NEW/bunx old; bunx -p x y",
    ],
)
def test_a_tool_that_was_missing_at_the_start_is_guarded(agent, line):
    assert [each.partition("/")[2] for each in said(agent(line))] == ["bunx guarded"]


def test_everything_else_is_found_as_before(agent):
    script("new/pip", "")
    line = """before=$PATH; PATH=$NEW:$PATH; command -v other pip
        PATH=${PATH/$NEW:}; command -v bunx; yarn add x; [ $PATH = $before ] && echo restored"""
    assert said(agent(line)) == ["new/other", "new/pip", "old/yarn guarded", "restored"]


def test_a_real_download_is_aborted_after_the_change(agent):
    wrapper("new/curl", shutil.which("curl"))
    done = agent(f". ./nvm.sh; nvm use; curl -sO {FILE}")
    assert_aborted_once(done)
    assert "new/curl ran" in done.stderr
    assert f"./new/curl -sO {FILE}" in agent(f"./new/curl -sO {FILE}; true").stderr


def test_a_tool_that_is_called_by_its_path_keeps_its_process_id_and_status(agent):
    script("new/yarn", "echo $$; env | grep CALLED; exit 3")
    job, shell, _, status = said(
        agent("new/yarn test & wait $!; echo $!; bash -c 'new/yarn test'; echo $?")
    )
    assert (job, status) == (shell, "3")
    with subprocess.Popen(
        agent.argv("new/yarn test"), env=agent.environment(), stdout=subprocess.PIPE
    ) as bash:
        assert int(bash.stdout.read()) == bash.pid


@pytest.mark.parametrize("option", ["-o posix", "-a", "-x", "-eu"])
def test_a_call_by_path_works_under_any_shell_option(agent, option):
    done = agent(f"set {option}; new/yarn add x; new/npm install || echo $?")
    assert done.stdout.replace("guarded", "").split() == ["new/yarn", "127"]
    assert "stallguard" not in done.stderr


def test_the_hook_leaves_a_long_loop(agent):
    assert said(agent("for n in {1..3000}; do :; done; trap -p DEBUG")) == ["trap -- '' DEBUG"]


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        ("bash", 'eval "$({} init bash)"; PATH=$NEW:$PATH; yarn add x; bunx -p x y'),
        # Claude Code's hook gives this to the user's own shell, which may be zsh.
        ("zsh", 'eval "$({} init bash)"; PATH=$NEW:$PATH; yarn add x; bunx -p x y'),
        (
            "pwsh",
            "& {} init powershell | Out-String | Invoke-Expression;"
            '$env:PATH = "${{env:NEW}}:$env:PATH"; yarn add x; bunx -p x y',
        ),
    ],
)
def test_after_the_init_line(agent, shell, line):
    if not (program := shutil.which(shell)):
        pytest.skip(f"needs {shell}")
    env = agent.env | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    done = Agent(env, "bare")(line.format(shlex.join(STALLGUARD)), (program, "-c"))
    assert said(done) == ["new/yarn guarded", "new/bunx guarded"]


@linux_only
@pytest.mark.parametrize("start", ["shell", "bash", pytest.param("zsh", marks=needs("zsh"))])
def test_in_a_terminal(agent, start):
    pexpect = pytest.importorskip("pexpect")
    init = "" if start == "shell" else f'eval "$({shlex.join(STALLGUARD)} init {start})"'
    for name in (".bashrc", ".zshrc"):
        prompt = "PS1='status %?> '" if start == "zsh" else "PS1='status $?> '"
        Path(agent.env["HOME"], name).write_text(f"{prompt}\n{init}")
    argv = [sys.executable, "-m", "stallguard", "shell", "bash"] if start == "shell" else [start]
    with pexpect.spawn(argv[0], argv[1:], env=agent.env, encoding="utf-8") as terminal:
        terminal.sendline("PATH=$NEW:$PATH; (exit 7)")
        terminal.expect("status 7>")
        terminal.sendline("yarn add x")
        terminal.expect("new/yarn guarded")
