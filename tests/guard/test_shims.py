"""`stallguard shell` and `stallguard init`, with real shells and tools."""

import json
import os
import shlex
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from stallguard import classify, shims
from stallguard.channels import Role, tools
from stallguard.channels.recognize import patterns
from stallguard.command_line import steps
from stallguard.shims import folder
from stallguard.shims.files import shimmed_tools
from tests.guard.agents import STALLED, STALLGUARD, Agent, assert_aborted_once, script
from tests.guard.tools import EACH_TOOL, REPO, TOOLS, linux_only, needs, project, together

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="drives POSIX shells"),
    needs("bash", "git", "curl", "perl"),
]


@pytest.fixture
def origin(serve):
    return serve("hang")


@pytest.fixture
def env(origin, tmp_path):
    """A project for every tool, a budget of one second, and ./bin first on PATH."""
    env = project(origin, tmp_path)["env"]
    Path("settings.json").write_text('{"downloadSeconds": 1}')
    return env | {"PATH": f"{tmp_path}/bin:{env['PATH']}", "STALLGUARD_CONFIG": "settings.json"}


@pytest.fixture
def run(env):
    def run(*command, **options):
        return subprocess.run(command, env=env, capture_output=True, text=True, **options)

    return run


@pytest.fixture
def agent(run, env):
    """Runs a line under shims. With options, it goes through `stallguard shell` itself."""

    def agent(line, *options):
        if options:
            return run(*STALLGUARD, "shell", *options, "--", "bash", "-c", line)
        return Agent(env)(line)

    return agent


@pytest.fixture
def shell(run):
    return lambda line: run(*STALLGUARD, "shell", "--", "bash", "-c", line)


@pytest.mark.parametrize("tool", EACH_TOOL)
def test_a_hung_tool_is_aborted_and_a_healthy_one_is_not(agent, origin, tool, tmp_path):
    assert_aborted_once(agent(tool.line))
    origin.mode = "ok"
    done = agent(tool.line, "--download-seconds", "30")
    assert done.returncode == 0, done.stderr
    assert tool.fetched(tmp_path)


@needs("make")
def test_a_download_in_a_script_in_a_makefile_is_aborted(agent):
    script("setup.sh", f"set -e\ncd src\ngit clone {REPO}\ntouch ../built")
    Path("Makefile").write_text("all:\n\t./setup.sh\n")
    done = agent("make")
    assert "Error 124" in done.stderr
    assert done.stderr.count(STALLED) == 1
    assert not Path("built").exists()


def test_the_hint_keeps_the_command_as_typed_and_speaks_the_chosen_language(agent):
    assert f"命令：git clone {REPO}\n" in agent(f"git clone {REPO}", "--lang", "zh").stderr


def test_a_stalled_install_finishes_from_a_mirror(agent, origin, serve, tmp_path):
    origin.hosts["mirror.test"] = serve()
    mirrors = {"http://origin.test/simple": ["http://mirror.test/simple/"]}
    Path("settings.json").write_text(json.dumps({"downloadSeconds": 2, "mirrors": mirrors}))
    done = agent(f"python -m {TOOLS['pip'].line}", "--retry-mirrors")
    assert done.returncode == 0, done.stderr
    assert "mirror.test" in done.stderr
    assert TOOLS["pip"].fetched(tmp_path)


@pytest.fixture(scope="module")
def virtualenv(tmp_path_factory):
    """It borrows our own pip, which is much quicker than installing one."""
    pip = pytest.importorskip("pip")
    path = tmp_path_factory.mktemp("a virtualenv")
    venv.create(path, symlinks=True)
    [packages] = path.glob("lib/*/site-packages")
    (packages / "pip").symlink_to(pip.__path__[0])
    code = "import sys; from pip._internal.cli.main import main; sys.exit(main())"
    for name in ("pip", "pip3"):  # As pip writes them for a path with a space.
        script(path / "bin" / name, f"'''exec' '{path}/bin/python' \"$0\" \"$@\"\n' '''\n{code}")
    return shlex.quote(str(path))


@pytest.mark.parametrize(
    "pip",
    [
        ". {}/bin/activate && pip",
        ". {}/bin/activate && python -m pip",
        "{}/bin/pip3",
        "{}/bin/python -u -mpip",
    ],
)
def test_pip_in_a_virtualenv_is_guarded(agent, virtualenv, pip):
    assert_aborted_once(agent(f"{pip.format(virtualenv)} install sample"))


def test_pip_in_a_virtualenv_installs_there(agent, virtualenv, origin):
    origin.mode = "ok"
    done = agent(
        f". {virtualenv}/bin/activate && pip install --help >/dev/null && command -v pip &&"
        "pip install -q -r <(echo sample) && python -c 'import sample; print(sample.__file__)' &&"
        "pip uninstall -qy sample",
        *("--download-seconds", "30"),
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(shlex.split(virtualenv)[0]) == 2


def test_python_is_otherwise_as_it_was(agent, run, env):
    script("own/sitecustomize.py", "MINE = 1")
    env["PYTHONPATH"] = str(Path("own").absolute())
    line = "python -c 'import sys, sitecustomize; print(sys.path, sitecustomize.MINE)'"
    assert agent(line).stdout == run("bash", "-c", line).stdout != ""


def test_a_login_shell_keeps_the_shims_and_the_users_bash_env(agent, env):
    Path(env["HOME"], ".bash_profile").write_text("PATH=/usr/bin:/bin")
    Path(env["HOME"], "mine.sh").write_text("echo mine")
    env["BASH_ENV"] = "$HOME/mine.sh"
    done = agent(f"bash -ulc 'git clone {REPO}'")
    assert_aborted_once(done)
    assert done.stdout == "mine\nmine\n"


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        pytest.param("bash", 'set -u; eval "$({} init bash)"', id="bash"),
        pytest.param("zsh", 'set -u; eval "$({} init zsh)"', id="zsh", marks=needs("zsh")),
        pytest.param(
            "pwsh",
            "& {} init powershell | Out-String | Invoke-Expression",
            id="pwsh",
            marks=needs("pwsh"),
        ),
    ],
)
def test_one_line_in_a_profile_is_enough(run, env, shell, line):
    env["XDG_DATA_HOME"] = str(Path("it's 缓存 $HOME `x`").absolute())
    env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    init = line.format(shlex.join(STALLGUARD))
    status = "; exit $LASTEXITCODE" if shell == "pwsh" else ""
    done = run(shell, "-c", f"{init}; {init}; printenv PATH; git clone {REPO}{status}")
    assert_aborted_once(done)
    assert done.stdout.count(env["XDG_DATA_HOME"]) == 1


@pytest.mark.parametrize("verb", ["status", "log --grep pull", f"clone {REPO}"])
def test_the_real_tool_gets_the_call_unchanged(run, env, verb):
    script(
        "bin/git",
        "import json, os, sys\n"
        "print(json.dumps([sys.argv[1:], sys.stdin.read(), os.environ['npm_config_@a:b']]))\n"
        "sys.exit(7)",
        "/usr/bin/env python",
    )
    Path("json.py").write_text("raise SystemExit('the guard imported from the project')")
    env["npm_config_@a:b"] = "kept"
    arguments = [*verb.split(), "", "a  b", "*", "$HOME", "it's", "中文", "-n", "x\ny"]
    done = run(sys.executable, "-I", "-m", "stallguard", "shell", "git", *arguments, input="typed")
    assert (done.returncode, done.stderr) == (7, "")
    assert json.loads(done.stdout) == [arguments, "typed", "kept"]


@pytest.mark.parametrize("verb", ["status", "log --grep pull", f"clone {REPO}"])
def test_death_by_a_signal_is_passed_on(run, verb):
    script("bin/git", "kill -PIPE $$")
    assert run(*STALLGUARD, "shell", "git", *verb.split()).returncode == -signal.SIGPIPE


def test_the_real_tool_is_found_at_each_call(agent):
    script("bin/yarn", "echo first")
    script("later/yarn", "echo later")
    done = agent("yarn test; PATH=${PATH%%:*}:$PWD/later; yarn test; PATH=${PATH%%:*}; yarn test")
    assert (done.returncode, done.stdout) == (0, "first\nlater\nfirst\n")


def test_an_absent_tool_gets_no_shim(monkeypatch, tmp_path):
    script("bin/curl", "")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    shims = Path(folder.install().prefixes["PATH"])
    assert [path.name for path in shims.glob("[!.]*")] == ["curl"]


@pytest.mark.parametrize("hand_back", ['exec git "$@"', 'git -c a.b=c "$@"; exit'])
@pytest.mark.parametrize("call", ["git version", f"git clone -q {REPO} && echo git version"])
def test_a_wrapper_that_hands_the_call_back_is_no_loop(agent, origin, hand_back, call):
    origin.mode = "ok"
    script("bin/git", hand_back)
    assert agent(call, "--download-seconds", "30").stdout.startswith("git version")


def test_a_tool_may_call_itself_up_to_the_stated_depth(agent):
    script("bin/yarn", 'if [ "$2" -gt 0 ]; then yarn run $(($2 - 1)); else echo bottom; fi')
    assert agent("yarn run 11").stdout == "bottom\n"


def test_guards_never_nest(agent):
    script("bin/yarn", f'[ "$1" != install ] || git clone {REPO}')  # A hint asks for its settings.
    stallguard = shlex.join(STALLGUARD)
    assert_aborted_once(agent("yarn install"))
    assert_aborted_once(agent(f"{stallguard} run -- git clone {REPO}"))
    script("bin/pnpm", "")  # Another set of tools makes a second folder of shims.
    assert_aborted_once(agent(f"{stallguard} shell git clone {REPO}"))


def test_an_agent_started_by_a_package_runner_keeps_its_shims_and_its_life(agent):
    script("agent.sh", f"git clone {REPO}; sleep 2; echo alive")
    script("bin/uv", '"$2"')
    done = agent("uv run ./agent.sh")
    assert (done.returncode, done.stdout) == (0, "alive\n")
    assert done.stderr.count(STALLED) == 1


def test_broken_settings_stop_the_start_but_no_command_of_the_agent(shell, origin):
    origin.mode = "ok"
    done = shell(f"echo '{{oops' > settings.json; git clone -q {REPO}")
    assert done.returncode == 0
    assert "line 1" in done.stderr
    again = shell("touch started")
    assert "line 1" in again.stderr
    assert not Path("started").exists()


def test_settings_are_found_after_dsh_hides_its_home(shell, env):
    del env["STALLGUARD_CONFIG"]
    env["DSH_HOME"] = "dsh"
    Path("dsh/stall-guard").mkdir(parents=True)
    Path("settings.json").rename("dsh/stall-guard/config.json")
    assert "for 1 s" in shell(f"unset DSH_HOME; git clone {REPO}").stderr


def test_a_bad_budget_stops_the_start(agent):
    done = agent("echo started", "--download-seconds", "nan")
    assert (done.returncode, done.stdout) == (2, "")
    assert "above 0" in done.stderr


def test_the_shims_own_shell_options_stay_its_own(agent):
    script("bin/yarn", "echo $SHELLOPTS", "/bin/bash")
    plain, shimmed = agent("export SHELLOPTS; bin/yarn test; yarn test").stdout.split()
    assert shimmed == plain


@pytest.mark.parametrize("retry", ["--retry-mirrors", "--no-retry-mirrors"])
def test_a_tool_works_in_a_deleted_folder(agent, origin, retry):
    origin.mode = "ok"
    line = f"mkdir gone; cd gone; rmdir ../gone; curl -sf {REPO}.missing; echo $?"
    assert agent(line, retry).stdout == "22\n"


def test_a_missing_program_is_named(run):
    done = run(*STALLGUARD, "shell", "--", "no-such-agent")
    assert (done.returncode, done.stderr) == (127, "stallguard: no-such-agent: command not found\n")


@pytest.fixture
def asks_python(monkeypatch, tmp_path):
    """Whether the filter starts Python for each call, with every tool and Python a stand-in."""
    script("bin/python", "echo python")
    for name in shimmed_tools():
        script(f"bin/{name}", "echo tool")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "bin"))
        patch.setattr(sys, "executable", str(tmp_path / "bin/python"))
        shims = folder.install().prefixes["PATH"]

    def ask(calls):
        lines = "\n".join(map(shlex.join, calls))
        env = {"PATH": f"{shims}:{tmp_path}/bin"}
        answers = subprocess.check_output(["/bin/sh"], input=lines, env=env, text=True).split()
        return {tuple(call): each == "python" for call, each in zip(calls, answers, strict=True)}

    return ask


def test_everyday_calls_never_start_python(asks_python):
    lines = """git status; git diff HEAD~1; git add -f .; git commit -m 'fix'; git remote -v;
        npm test; npm run build; yarn build; pip list; pip3 --version; gh pr view 1; docker ps;
        docker compose ps; cargo fmt; curl --version; curl -s http://localhost:8000/health;
        wget -qO- 127.0.0.1:9/x"""
    answers = asks_python([shlex.split(line) for line in lines.split(";")])
    assert [call for call, asked in answers.items() if asked] == []


def test_the_filter_hides_no_download(asks_python):
    lines = [
        "yarn --cwd web",
        "curl -x http://127.0.0.1:7890 origin.test/x",
        "curl --proxy localhost:7890 origin.test/x",
        "curl http://localhost:1@origin.test/x",
        "curl http://localhost.origin.test/x",
        "curl http://localhost/x http://origin.test/x",
    ]
    assert all(map(classify, lines))
    for name, tool in tools().items():
        for pattern in patterns(tool.syntax):
            words = [word.replace("*", "name") for word in pattern.words]
            lines += [
                shlex.join([name, *words, *pattern.options[:1], *rest]) for rest in ([], ["x"])
            ]
    for row in Path(__file__).with_name("data").glob("*.jsonl"):
        lines += [json.loads(line)["command"] for line in row.read_text("utf-8").splitlines()]
    shimmed = shimmed_tools()
    calls = [
        step.argv[step.program :]
        for line in lines
        for step in steps(line)
        if step.role in (Role.DOWNLOAD, Role.BUILD) and step.argv[step.program] in shimmed
    ]
    assert len(calls) > 500
    assert [call for call, asked in asks_python(calls).items() if not asked] == []


def test_tools_work_on_after_stallguard_is_uninstalled(asks_python):
    assert all(asks_python([["git", "pull"]]).values())
    os.remove("bin/python")
    assert not any(asks_python([["git", "pull"]]).values())


@needs("timeout")
@pytest.mark.parametrize("retries", [False, True])
def test_a_download_that_a_test_or_a_write_starts_gets_only_a_notice(serve, retries):
    origin = serve("hang")
    download = "curl -sO http://origin.test/file.bin"
    for name in ("bin/pytest", "bin/twine", "run_tests.sh", "setup.sh"):
        script(name, f"sh -c 'timeout 6 {download}; echo $?'")
    env = Agent(origin.env()).environment()
    env[shims.OPTIONS] = json.dumps({"download_seconds": 1, "retry_mirrors": retries})
    agent = Agent(env, "bare")
    for line, done in together(agent, ["bin/pytest", "bin/twine upload", "./run_tests.sh"]).items():
        assert "It was left running" in done.stderr, line
        assert STALLED not in done.stderr, line
    assert retries or STALLED in agent("./setup.sh").stderr


@pytest.mark.parametrize("verb", ["status", f"clone {REPO}"])
@pytest.mark.parametrize(
    ("shell", "start", "variables"),
    [
        pytest.param("bash -c", "", {"LC_ALL": "xx_XX.UTF-8"}, marks=linux_only),
        ("bash -c", "", {"LANG": "C"}),
        pytest.param("bash -c", "set -a; export SHELLOPTS;", {}, marks=linux_only),
        ("bash -c", "set -a;", {}),
        ("bash -c", "set -eu; readonly tool=x;", {}),
        ("bash -rc", "", {}),
        pytest.param("sh -c", "", {"LC_ALL": "xx_XX.UTF-8"}, marks=linux_only),
    ],
)
def test_a_tool_gets_the_variables_that_it_would_get_bare(env, shell, start, variables, verb):
    script(
        "bin/git",
        "@ENV{qw(_ SHLVL)} = (); print qq($_=$ENV{$_}\\n) for keys %ENV",
        "/usr/bin/env perl",
    )
    env |= variables | {"PERL_BADLANG": "0"}

    def seen(way):
        done = Agent(env, way)(f"{start} git {verb}; :", shell.split())
        ours = ("STALLGUARD_", "PATH=", "PYTHONPATH=", "BASH_ENV=")
        return {line for line in done.stdout.splitlines() if not line.startswith(ours)}, done.stderr

    assert seen("shims") == seen("bare")
    assert f"HOME={env['HOME']}" in seen("bare")[0]


def test_a_script_that_sets_or_pops_path_sees_what_it_set(agent):
    """rbenv's tests and tox's allowlist depend on it."""
    script("a/go", "echo a")
    script("b/go", "echo b")
    line = "PATH=$PWD/a:$PATH; old=$(which go); PATH=$PWD/b:$PATH; $old version; go version;"
    line += (
        'PATH=${PATH#*:}; go version; PATH=/usr/bin:/bin; git --version >&2; bash -c "echo \\$PATH"'
    )
    assert agent(line).stdout.split() == ["a", "b", "a", "/usr/bin:/bin"]


def test_a_saved_path_of_a_shim_works_after_the_cache_is_cleared(agent, run, env):
    saved = agent("command -v git").stdout.strip()
    assert "cache" not in str(Path(saved).relative_to(Path.home().resolve())).lower()
    done = subprocess.run([saved, "--version"], env={"PATH": "/nowhere"}, capture_output=True)
    assert done.stdout.startswith(b"git version")


@pytest.mark.parametrize("verb", ["status", f"clone {REPO}"])
def test_a_tool_with_no_interpreter_line_runs(agent, verb):
    script("bin/git", "")
    Path("bin/git").write_text('echo "ran $1"')
    assert agent(f"git {verb}").stdout == f"ran {verb.split()[0]}\n"


@needs("zsh")
def test_the_init_line_undoes_what_a_macos_login_does_to_path(agent, env):
    """path_helper, in /etc/zprofile, moves the system's folders to the front."""
    init = f'eval "$({shlex.join(STALLGUARD)} init zsh)"'
    Path(env["HOME"], ".zprofile").write_text(f"PATH=/usr/bin:/bin:$PATH\n{init}\n")
    assert_aborted_once(agent(f"zsh -lc 'git clone {REPO}'"))
