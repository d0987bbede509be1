"""A download that fails at once keeps its status, and gets a hint if the network is to blame."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import stallguard
from stallguard.mirrors.request import Network, fetch
from tests.guard.agents import STALLGUARD, Agent, script
from tests.guard.default_hosts import NPM, PYPI
from tests.guard.internet import NO_SUCH_HOST, Internet, Site, no_network
from tests.guard.packages import PAYLOAD
from tests.guard.registries import suggestions
from tests.guard.tools import TOOLS, needs, posix_only, project
from tests.guard.world import suggestion

pytestmark = [posix_only, needs("git", "curl")]

CLONE = "git clone https://github.com/a/repo.git"
PIP = "pip install --retries 0 --target lib"
RELEASE = "https://github.com/a/b/releases/download/v1"


@pytest.fixture
def net():
    with Internet() as internet:
        yield internet


def run(net, line, **options):
    return stallguard.run(line, env=net.env(), lang="en", **options)


def paste(net, hint):
    subprocess.run(["bash", "-c", suggestion(hint)], env=net.env(), check=True)


@pytest.mark.parametrize("mode", ["reset", "tls-reset", "certificate", "no-dns", "drop"])
@pytest.mark.parametrize("capture", [True, False])
def test_a_clone_that_fails_gets_a_suggestion_that_works(net, tmp_path, mode, capture):
    net.hosts["github.com"].mode = mode
    net.hosts["github.com"].only = "upload-pack$" if mode == "drop" else ""
    outcome = run(net, CLONE, capture=capture)
    assert (outcome.returncode, outcome.stalled, net.mirror_requests()) == (128, False, [])
    paste(net, outcome.hint)
    assert TOOLS["git"].fetched(tmp_path)


@needs("pip")
@pytest.mark.parametrize(("shape", "status"), [("{}", 1), ("true && {} 2>&1 | tail -1; echo", 0)])
def test_pip_gets_the_hint_even_if_the_line_hides_its_status(net, tmp_path, shape, status):
    net.hosts[PYPI].mode = "reset"
    outcome = run(net, shape.format(f"{PIP} sample"))
    assert (outcome.returncode, net.mirror_requests()) == (status, [])
    paste(net, outcome.hint)
    assert TOOLS["pip"].fetched(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        f"curl -fsSL {RELEASE}/file.bin | tar xz",
        f"curl -sLO {RELEASE}/file.bin || true",
        f"U={RELEASE}; curl -sLO $U/file.bin",
        f"mkdir a && cd a && {CLONE} && make",
        ["bash", "-c", f"{CLONE}; true"],
        "bash curl.sh",
        ["sh", "git.sh"],
    ],
)
def test_other_shapes_of_line_get_the_hint_and_one_event(net, tmp_path, line):
    (tmp_path / "curl.sh").write_text(f"set -e\nU={RELEASE}\ncurl -sLO $U/file.bin\necho on")
    (tmp_path / "git.sh").write_text(CLONE)
    net.hosts["github.com"].mode = "reset"
    guard = stallguard.Guard()
    assert "gh-proxy" in guard.run(line, env=net.env()).hint
    assert [(e.action, e.cause, e.host) for e in guard.history] == [
        ("failed", "network", "github.com")
    ]


def test_a_shim_gives_the_hint(net):
    net.hosts["github.com"].mode = "reset"
    shell = [sys.executable, "-m", "stallguard", "shell", "--", "bash", "-c", CLONE]
    done = subprocess.run(shell, env=net.env(), capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n1. ")) == (128, 1)


@needs("ssh")
def test_ssh_gets_the_hint_if_its_port_is_closed(net):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = f"HostName 127.0.0.1\nPort {closed.getsockname()[1]}"
        # ssh takes no home folder from its variables, so this stand-in names the settings.
        Path("settings").write_text(settings)
        Path("ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F settings "$@"')
        Path("ssh").chmod(0o755)
        env = net.env(PATH=f"{Path.cwd()}:{os.environ['PATH']}")
        outcome = stallguard.run("git clone git@github.com:a/b.git", env=env, capture=False)
    assert (outcome.returncode, "github.com/.insteadOf=git@github.com:" in outcome.hint) == (
        128,
        True,
    )


@no_network
def test_a_name_that_does_not_resolve_gets_the_hint(net):
    env = net.env(no_proxy=NO_SUCH_HOST)
    outcome = stallguard.run(f"git clone https://{NO_SUCH_HOST}/a.git", env=env, capture=False)
    assert (outcome.returncode, NO_SUCH_HOST in outcome.hint) == (128, True)


@pytest.mark.parametrize("capture", [True, False])
@pytest.mark.parametrize(
    ("mode", "line"),
    [
        ("ok", "git clone https://github.com/a/absent.git"),
        ("ok", f"{CLONE} --branch absent"),
        ("login", f"GIT_TERMINAL_PROMPT=0 {CLONE}"),
        ("ok", f"curl -fLO {RELEASE}/absent.bin"),
        ("reset", f"{CLONE} full"),
        ("reset", f"false && {CLONE}"),
        ("reset", f"cd absent && {CLONE}"),
        pytest.param("ok", f"{PIP} absent", marks=needs("pip")),
        pytest.param("reset", f"{PIP} -r absent.txt", marks=needs("pip")),
        pytest.param("reset", f"true && {PIP} --bogus sample", marks=needs("pip")),
    ],
)
def test_a_failure_of_the_commands_own_gets_no_hint(net, tmp_path, mode, line, capture):
    net.hosts["github.com"].mode = net.hosts[PYPI].mode = mode
    (tmp_path / "full").mkdir()
    (tmp_path / "full/mine").touch()
    subprocess.run(["touch", "-t", "200001010000", "full/mine"], check=True)
    outcome = run(net, line, capture=capture)
    assert outcome.returncode != 0
    assert (outcome.hint, outcome.notices) == (None, ())


@needs("npm")
def test_a_lines_captured_output_can_clear_the_network(net):
    net.hosts[NPM].mode = "reset"
    assert run(net, "npm ci 2>&1 | tail -40").hint is None


@needs("cargo")
def test_a_compile_error_is_not_blamed_on_a_source_that_is_down(serve, tmp_path):
    origin = serve()
    options = project(origin, tmp_path)
    subprocess.run(["cargo", "fetch"], check=True, **options)
    origin.mode = "reset"
    (tmp_path / "src/lib.rs").write_text("connection reset")
    outcome = stallguard.run("cargo build", capture=False, **options)
    assert (outcome.returncode, outcome.hint) == (101, None)


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("10.0.0.0/8", "http://10.1.2.3/", True),
        ("10.0.0.0/8", "http://11.1.2.3/", False),
        ("fd00::/8", "http://[fd00::1]:8080/", True),
        ("a.test:8080", "http://a.test:8080/", True),
        ("a.test:8080", "http://a.test/", False),
        ("a.test:443", "https://a.test/", True),
        ("b.test, .A.test", "http://x.a.test/", True),
        ("*.a.test", "http://x.a.test/", True),
        ("a.test", "http://banana.test/", False),
        ("*", "http://a.test/", True),
        ("", "http://a.test/", False),
    ],
)
def test_a_probe_follows_no_proxy(no_proxy, url, is_direct):
    route = Network({"ALL_PROXY": "http://127.0.0.1:1", "NO_PROXY": no_proxy})
    assert (route.proxy_for(url) is None) == is_direct


def test_no_proxy_alone_leaves_the_systems_proxy_in_use(monkeypatch):
    system = {"https": "http://127.0.0.1:7890"}
    for name in ("registry", "macosx_sysconf"):
        monkeypatch.setattr(f"urllib.request.getproxies_{name}", lambda: system, raising=False)
        monkeypatch.setattr(f"urllib.request.proxy_bypass_{name}", lambda _: False, raising=False)
    assert Network({"NO_PROXY": "b.test"}).proxy_for("https://a.test/").url == system["https"]


def test_a_probe_sends_nothing_from_netrc(serve, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    origin = serve()
    assert fetch(f"{origin.url}/file.bin", Network({}), 10, 1).status == 200
    assert "Authorization" not in origin.requests[0][2]


def test_a_host_that_fails_behind_a_proxy_is_named_with_the_proxy(net):
    net.hosts["github.com"].mode = "reset"
    assert (
        f"through the proxy {net.url.removeprefix('http://')} (https_proxy)" in run(net, CLONE).hint
    )


@no_network
@pytest.mark.parametrize(("ending", "status"), [("file.bin -o /dev/full", 23), ("absent -O", 22)])
def test_a_status_that_shows_an_answer_is_not_blamed_on_a_probes_failure(serve, ending, status):
    place = f"files.test:{serve().url.rpartition(':')[2]}"
    line = f"curl -fsS --noproxy '*' --resolve {place}:127.0.0.1 http://{place}/{ending}"
    outcome = stallguard.run(line, capture=False)
    assert (outcome.returncode, outcome.hint) == (status, None)


def test_a_server_that_does_not_know_head_is_not_blamed_for_a_404():
    class OnlyGet(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), OnlyGet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        line = f"curl -fsO -x 127.0.0.1:{server.server_port} http://files.test/absent"
        outcome = stallguard.run(line)
        server.shutdown()
    assert (outcome.returncode, outcome.hint) == (22, None)


def test_a_sandbox_without_network_is_named_and_gets_no_mirror(net):
    net.hosts["github.com"].mode = "no-dns"
    env = net.env(CODEX_SANDBOX_NETWORK_DISABLED="1")
    outcome = stallguard.run(CLONE, env=env, lang="en", retry_mirrors=True)
    assert (outcome.returncode, net.mirror_requests(), suggestions(outcome.hint)) == (128, [], [])
    assert "a sandbox that allows no network" in outcome.hint


@needs("npm")
@pytest.mark.parametrize("retries", [False, True])
def test_a_registry_from_a_sourced_file_gets_no_mirror(net, retries):
    net.hosts["corp.test"] = Site()
    net.hosts["corp.test"].mode = "hang"
    Path("reg.env").write_text("REG=https://corp.test")
    line = ". ./reg.env; npm view --registry $REG private-name"
    outcome = run(net, line, download_seconds=3, retry_mirrors=retries)
    assert outcome.stalled
    assert ("mirror.com" in outcome.hint, net.mirror_requests()) == (False, [])


def test_a_fetch_in_a_folder_given_by_its_absolute_path_gets_its_hint(net, tmp_path):
    subprocess.run(CLONE.split(), env=net.env(), check=True)
    net.hosts["github.com"].mode = "reset"
    outcome = run(net, f"cd / && git -C {tmp_path}/repo fetch")
    assert outcome.returncode == 128
    paste(net, outcome.hint)


def test_an_error_in_making_the_hint_does_not_replace_the_tools_result(net, monkeypatch):
    monkeypatch.setattr("stallguard.hints.download", lambda *_: [][0])
    net.hosts["github.com"].mode = "reset"
    outcome = run(net, CLONE)
    assert (outcome.returncode, "unable to access" in outcome.stderr) == (128, True)


@pytest.mark.parametrize(
    "line",
    [
        f"set -e\nmkdir a\ncd a\n{CLONE}\ncp repo/payload.bin ../kept",
        f"if [ ! -d repo ]; then\n  {CLONE}\nfi && cp repo/payload.bin kept",
        f"(cd . && {CLONE}) && cp repo/payload.bin kept",
        f"for name in first kept; do curl -fsLo $name {RELEASE}/file.bin; done",
        f"{CLONE} && sh <<'END'\ncp repo/payload.bin kept\nEND",
        f"env A=$HOME curl -fsL {RELEASE}/file.bin -o a && cp a kept",
    ],
)
def test_the_first_suggestion_finishes_the_whole_line(net, line):
    net.hosts["github.com"].mode = "reset"
    paste(net, run(net, line).hint)
    assert Path("kept").read_bytes() == PAYLOAD


@pytest.mark.parametrize(
    "line",
    [
        "git init -q && cp get .git/hooks/pre-commit && git commit -q --allow-empty -m a",
        f"{sys.executable} program.py",
    ],
)
def test_under_shell_the_suggestion_finishes_what_started_the_download(net, line):
    script("get", f"[ -f a ] || curl -fsLo a {RELEASE}/file.bin && cp a kept")
    Path("program.py").write_text(
        "import subprocess; subprocess.check_call('./get'); open('ran', 'w')"
    )
    Path(net.env()["HOME"], ".gitconfig").write_text("[user]\nname = a\nemail = a@a.test")
    net.hosts["github.com"].mode = "reset"
    shell = [*STALLGUARD, "shell", "--", "bash", "-c", line]
    paste(net, subprocess.run(shell, env=net.env(), capture_output=True, text=True).stderr)
    assert Path("kept").read_bytes() == PAYLOAD
    assert Path("ran").exists() or Path(".git/logs/HEAD").exists()


def test_an_agent_that_a_script_has_started_is_never_suggested(net):
    code = f"import subprocess; subprocess.run('exec curl -fsLO {RELEASE}/file.bin', shell=True)"
    Path("agent.py").write_text(code)
    script("start.sh", f"{sys.executable} agent.py; true")
    net.hosts["github.com"].mode = "reset"
    assert suggestion(Agent(net.env())("./start.sh").stderr).startswith("curl ")


def test_a_step_that_ran_in_spite_of_set_e_is_not_repeated(net):
    net.hosts["github.com"].mode = "reset"
    paste(net, run(net, f"set -e; {CLONE} && true; echo ran >> log").hint)
    assert Path("log").read_text() == "ran\n"


def test_a_loop_that_has_done_other_work_is_not_repeated(net):
    net.hosts["github.com"].mode = "reset"
    paste(
        net, run(net, f"for n in a; do touch ran; curl -fsLO {RELEASE}/file.bin; done; rm ran").hint
    )
    assert not Path("ran").exists()
