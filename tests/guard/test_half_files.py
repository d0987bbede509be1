"""What an abort leaves: no half script runs, no half file has its name, and nothing is lost."""

import contextlib
import gzip
import shlex
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import stallguard
from stallguard.process import readers
from tests.guard.agents import STALLED, Agent, assert_aborted_once, script
from tests.guard.origins import PAYLOAD
from tests.guard.tools import FILE, eventually, linux_only, needs, survivors, together

pytestmark = [linux_only, needs("bash", "curl", "wget")]

URL = "http://origin.test/i.sh"
# The server sends half of a file. The padding is more than curl keeps in its own buffer.
HALF = b"touch ran\ncat > precious <<END\nnew\n" + b"# padding\n" * 2000


@pytest.fixture
def origin(serve):
    origin = serve("cut")
    origin.files["/i.sh"] = HALF + b"END\n".ljust(len(HALF))
    origin.files["/i.py"] = b"open('ran', 'w')\n" * 4000
    origin.files["/i.sh.gz"] = gzip.compress(origin.files["/i.sh"] * 9, compresslevel=0)
    return origin


def in_folders(agent, lines):
    """Run each line in a folder of its own, all at once. Returns each result and its files."""
    agent.environment()

    def run(line):
        folder = Path(str(lines.index(line)))
        folder.mkdir()
        (folder / "precious").write_text("old")
        done = agent(line, cwd=folder)
        return done, {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    return together(run, lines).items()


def test_nothing_of_a_cut_script_runs(origin):
    failing = [
        f"curl -s {URL} | sh",
        f"curl -sN {URL} | env A=1 bash -eo pipefail -s -- --yes",
        f"curl -s --retry 3 --max-time 600 {URL} | bash -",
        f"wget -qO- {URL} | sh",
        f"bash <(curl -s {URL})",
    ]
    others = [
        f'sh -c "$(curl -s {URL})"',
        f'eval "$(wget -qO - --tries 9 {URL})"',
        f". <(curl -s {URL})",
        f"curl -s {URL} | tr -d '\\r' | (cd . && sh; true)",
        f"{{ curl -s {URL}; true; }} | cat | sh",
        f"curl -s {URL}.gz | gzip -dq 2> /dev/null | sh",
        f"curl -s http://origin.test/i.py | {sys.executable} -",
    ]
    for line, (done, files) in in_folders(Agent(origin.env()), failing + others):
        assert STALLED in done.stderr, line
        assert files == {"precious": b"old"}, line
        assert line not in failing or done.returncode == 124, line


def test_nothing_runs_of_a_script_that_the_network_has_cut_off(origin):
    origin.mode = "drop"
    assert Agent(origin.env())(f"curl -s {URL} | sh; echo ${{PIPESTATUS[0]}}").stdout in (
        "18\n",
        "56\n",
    )
    Agent(origin.env())(f'sh -c "$(curl -s {URL})"')  # Here the reader cannot be seen.
    assert not list(Path().iterdir())


@pytest.mark.parametrize("way", ["shims", "run"])
def test_a_cut_file_is_moved_and_the_hint_says_where(origin, way):
    lines = [
        f"curl -s -o i.sh {URL}",
        f"curl -sO -D headers {URL} 2> errors; cat errors >&2",
        f"curl -s {URL} > i.sh",
        f"curl -s --retry 9 {URL} > i.sh",
        f"wget -o log -P deep/er {URL}#sha256=0",
        f"wget -qO i.sh {URL}",
        f"curl -s {URL} | tee i.sh > /dev/null",
        f"curl -s {URL} | cat > i.sh",
    ]
    for line, (done, files) in in_folders(Agent(origin.env(), way), lines):
        assert "i.sh.partial" in done.stderr, line
        assert [name for name in files if "i.sh" in name or "partial" in name] == ["i.sh.partial"]
        assert HALF.startswith(files["i.sh.partial"]), line


def test_a_file_that_is_not_just_the_download_stays(origin):
    lines = [
        f"echo mine > log; curl -s {URL} >> log",
        f"curl -s {URL} > log 2>&1",
        f"bash -c 'curl -s {URL}; echo end' > log; true",
        f"wget -qc -O log {URL}",
        f"curl -sC - -o log {URL}",
        f"{{ head -c 99999 /dev/zero; curl -s {URL}; true; }} > log",
    ]
    for line, (_, files) in in_folders(Agent(origin.env()), lines):
        assert "log" in files, line
        assert not [name for name in files if "partial" in name], line


def test_a_file_that_wget_has_opened_again_is_moved(origin):
    """The first try ends after half of the file, and the second is cut off further on."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def answer():
            with proxy.accept()[0] as first:
                first.recv(4096)
                first.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")
            with proxy.accept()[0] as second:
                second.recv(4096)
                head = b"HTTP/1.1 206 Partial\r\nContent-Range: bytes 3-8/9\r\nContent-Length: 6"
                second.sendall(head + b"\r\n\r\ndef")
                second.recv(1)

        threading.Thread(target=answer, daemon=True).start()
        env = origin.env(http_proxy=f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert stallguard.run(f"wget -q --waitretry 0 {URL}", env=env, download_seconds=2).stalled
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"i.sh.partial": "abcdef"}


@pytest.mark.parametrize(
    "replacement", [None, b"mine", b"mine" * 400, b"mine" * 9000], ids=range(4)
)
def test_a_file_that_wget_has_closed_is_moved_unless_it_is_the_users(origin, replacement):
    """The first try ends after half of the file, and the second gets no reply."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def answer():
            with proxy.accept()[0] as first:
                first.recv(4096)
                first.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n" + HALF)
            with proxy.accept()[0] as second:
                second.recv(4096)
                if replacement:
                    Path("d/i.sh").write_bytes(replacement)
                second.recv(1)

        threading.Thread(target=answer, daemon=True).start()
        env = origin.env(http_proxy=f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert stallguard.run(f"wget --waitretry 0 -P d {URL}", env=env, download_seconds=2).stalled
    files = {path.name: path.read_bytes() for path in Path("d").iterdir()}
    assert files == ({"i.sh": replacement} if replacement else {"i.sh.partial": HALF})


def test_the_file_in_which_an_agent_collects_output_stays(origin):
    with Path("output").open("w") as output:
        streams = {"capture_output": False, "stdout": output, "stderr": subprocess.PIPE}
        assert_aborted_once(Agent(origin.env())(f"curl -s {URL}", **streams))
    assert [path.name for path in Path().iterdir()] == ["output"]


def test_an_earlier_partial_file_is_not_overwritten(origin):
    Path("i.sh.partial").write_text("mine")
    assert (
        "i.sh.1.partial"
        in stallguard.run(f"curl -O {URL}", env=origin.env(), download_seconds=1).hint
    )
    assert Path("i.sh.partial").read_text() == "mine"


@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_file_that_the_user_saves_meanwhile_is_not_touched(origin, serve, how):
    origin.hosts["mirror.test"] = mirror = serve()
    guard = stallguard.Guard({"mirrors": {"http://origin.test": ["http://mirror.test"]}})

    def save():
        eventually(lambda: Path("file.bin").exists() and Path("file.bin").stat().st_size >= 100_000)
        Path("file.bin" if how == "in place" else "draft").write_text("mine")
        if how == "by renaming":
            Path("draft").replace("file.bin")

    threading.Thread(target=save).start()
    outcome = guard.run(f"wget -q {FILE}", env=origin.env(), download_seconds=3, retry_mirrors=True)
    assert (outcome.returncode, Path("file.bin").read_text()) == (124, "mine")
    assert not [request for request in mirror.requests if "Wget" in request[2]["User-Agent"]]


@pytest.mark.parametrize(
    ("tail", "wgetrc", "saved"),
    [
        ("file.bin#sha256=0", "", "file.bin"),
        ("a%2Fb.bin", "", "a%2Fb.bin"),
        ("file.bin", "dir_prefix = elsewhere", None),
    ],
)
def test_a_wget_retry_gives_the_whole_file_or_is_not_made(origin, serve, tail, wgetrc, saved):
    origin.hosts["mirror.test"] = mirror = serve()
    origin.files["/a%2Fb.bin"] = mirror.files["/a%2Fb.bin"] = PAYLOAD
    Path(origin.home.name, ".wgetrc").write_text(wgetrc)
    guard = stallguard.Guard({"mirrors": {"http://origin.test": ["http://mirror.test"]}})
    line = f"wget -q http://origin.test/{tail}"
    outcome = guard.run(line, env=origin.env(), download_seconds=1, retry_mirrors=True)

    files = {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    if saved:
        assert (outcome.returncode, files) == (0, {saved: PAYLOAD})
    else:
        assert (outcome.returncode, list(files)) == (124, ["elsewhere/file.bin.partial"])


@pytest.mark.parametrize("line", [f"wget -nv -c {FILE}", f"curl -C - -A agent -O {FILE}"])
def test_a_resumable_download_is_retried(origin, serve, line):
    origin.mode, origin.hosts["mirror.test"] = "hang", serve()
    guard = stallguard.Guard({"mirrors": {"http://origin.test": ["http://mirror.test"]}})
    outcome = guard.run(line, env=origin.env(), download_seconds=2, retry_mirrors=True)
    assert (outcome.returncode, Path("file.bin").read_bytes()) == (0, PAYLOAD)


@pytest.mark.parametrize("way", ["shims", "run"])
def test_a_daemon_that_the_line_started_lives(serve, tmp_path, way):
    """As with pg_ctl, its starter waits for it, so for a while it has a parent."""
    script("start", "setsid sh -c 'sleep 100 & wait' > /dev/null 2>&1 &\nsleep 1")
    assert_aborted_once(Agent(serve("hang").env(), way)(f"./start; curl -sO {FILE}"))
    left = survivors(tmp_path)
    names = sorted(each.name() for each in left)
    for process in left:
        process.kill()
    assert names == ["sh", "sleep"]


@pytest.mark.parametrize("guard", [[], [sys.executable, "-m", "stallguard", "run", "--"]])
def test_a_callers_timeout_leaves_no_orphan(serve, tmp_path, guard):
    origin = serve("hang")
    env = Agent(origin.env(), "run" if guard else "shims", seconds=60).environment()
    with subprocess.Popen([*guard, "curl", "-sO", FILE], env=env) as caller:
        eventually(lambda: origin.requests and len(survivors(tmp_path)) >= 3)  # And its lifeline.
        caller.kill()
    eventually(lambda: not survivors(tmp_path))


@pytest.mark.parametrize("line", ["wget -qO- {}", "curl -s --no-buffer {} | cat"])
def test_a_stream_with_no_newline_arrives_as_it_comes(origin, tmp_path, line):
    origin.files["/tokens"] = b"first half|never sent|"
    agent = Agent(origin.env(), seconds=60)
    argv = agent.argv(line.format("http://origin.test/tokens"))
    with subprocess.Popen(argv, env=agent.environment(), stdout=subprocess.PIPE) as shell:
        assert shell.stdout.read(11) == b"first half|"
        origin.closing.set()
        for process in survivors(tmp_path):
            with contextlib.suppress(psutil.NoSuchProcess):  # One's end ends the next.
                process.kill()


def test_what_becomes_of_an_output():
    code = f"import sys; sys.path[:0] = {sys.path}; from {readers.__name__} import output_use as u"
    script("ask", f"{code}\nprint(u().name, file=open(sys.argv[1], 'w'))", f"{sys.executable} -S")
    python = shlex.quote(sys.executable)
    expected = {
        "{}": "READ",
        "{} > /dev/null": "READ",
        "{} > file 2>&1": "READ",
        "{} | sort | wc": "READ",
        f"{{}} | {python} -Sc 'import sys; sys.stdin.read()'": "READ",
        "x=$({})": "UNKNOWN",
        "{} | while read -r x; do :; done": "UNKNOWN",
        "{} > file": "SAVE",
        "{} | sort > file": "SAVE",
        "timeout 60 {} > file": "SAVE",
        "timeout 60 sh -c '{} > file; true'": "SAVE",
        "{} | tar x 2> /dev/null": "SAVE",
        "{} | tee file | timeout 60 sh": "RUN",
        "sh <({})": "RUN",
    }
    lines = [form.format(f"./ask {number}") for number, form in enumerate(expected)]
    with Path("collected").open("w") as collected:  # The agent's own file is no redirect.
        subprocess.run(["bash", "-c", "\n".join(lines)], stdout=collected, stderr=subprocess.PIPE)
    found = [Path(str(number)).read_text().strip() for number in range(len(lines))]
    assert dict(zip(expected, found, strict=True)) == expected
