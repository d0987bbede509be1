"""The samplers of Windows and macOS, run on Linux with stand-ins for their system calls."""

import contextlib
import importlib.util
import os
import socket
import sys
import threading
import time
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import stallguard
from stallguard import sampling
from stallguard.detect.progress_meter import PATIENCE
from stallguard.doctor import trials
from stallguard.process import children, partial_files
from stallguard.sampling import libproc, macos, portable, worker
from stallguard.sampling.counts import Count
from tests.guard.test_this_system import assert_only_a_download_counts_as_saving
from tests.guard.tools import FILE, eventually, linux_only, needs, together

LINE = "curl -s -o /dev/null http://origin.test/file.bin"


def stalls(origin):
    return stallguard.run(LINE, env=origin.env(), download_seconds=1).stalled


def linux_counts():
    from stallguard.sampling import sockdiag

    found = {socket.ntohs(s.port): s.connection() for s in sockdiag.sockets().values()}
    return {("tcp", port): Count(c.received, c.sent, c.unread) for port, c in found.items()}


def as_windows(monkeypatch, counts):
    """Windows counts every write of a process."""
    real, fake = psutil.Process.io_counters, namedtuple("Counters", "other_count write_bytes")
    monkeypatch.setattr(psutil.Process, "io_counters", lambda p: fake(1, real(p).write_chars))
    monkeypatch.setattr(partial_files, "SHOWS_OPEN_MODES", False)

    def writable_files(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [each.path for each in psutil.Process(pid).open_files() if each.mode != "r"]
        raise ProcessLookupError(pid)

    afd = SimpleNamespace(counts=lambda _: counts(), writable_files=writable_files)
    monkeypatch.setattr(sampling, "afd", afd, raising=False)
    spec = importlib.util.find_spec("stallguard.sampling.windows")
    with monkeypatch.context() as during_import:
        during_import.setattr(sys, "platform", "win32")
        spec.loader.exec_module(windows := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(sampling, "read", windows.read)
    return windows


def as_macos(monkeypatch, counts):
    """All that is written stays in the cache."""

    def descriptors(pid):
        files = {
            each.fd: libproc.OpenFile(each.path, info.st_mode, info.st_size, each.mode != "r")
            for each in psutil.Process(pid).open_files()
            if (info := os.stat(f"/proc/{pid}/fd/{each.fd}"))
        }
        unread = {port: count.unread for (_, port), count in linux_counts().items()}
        return libproc.Descriptors(files, set(), unread)

    def report(_):
        rows = counts().items()
        return "".join(f"tcp4 a:{port}<->b:1,{c.received},{c.sent},\n" for (_, port), c in rows)

    monkeypatch.setattr(libproc, "descriptors", descriptors)
    monkeypatch.setattr(libproc, "disk_bytes", lambda pid: (0, 0))
    monkeypatch.setattr(macos.Nettop, "_report", report)
    monkeypatch.setattr(sampling, "read", macos.read)


@linux_only
@pytest.mark.parametrize(
    ("system", "counts", "tools"),
    [
        (as_windows, linux_counts, "curl git npm"),
        (as_windows, dict, "curl git"),
        (as_macos, linux_counts, "curl git pip"),
        (as_macos, dict, "curl git"),
    ],
    ids=["Windows", "Windows with no counts", "macOS", "macOS with no counts"],
)
@pytest.mark.slow
def test_real_tools_are_stopped_when_hung_and_spared_when_slow(monkeypatch, system, counts, tools):
    system(monkeypatch, counts)
    monkeypatch.setattr(trials, "BUDGET", 1)
    if counts is dict:  # The slow download must outlast the time that a hung one is given.
        monkeypatch.setattr(trials, "SLOW_BUDGETS", PATIENCE + 1)
    installed = {k: v for k, v in trials.installed_tools().items() if k in tools.split()}
    if not installed:
        pytest.skip(f"needs one of: {tools}")
    results = trials.run(installed)
    assert [each.trial for each in results if not each.is_right] == []
    assert {each.is_counted for each in results} == {counts is linux_counts}


@linux_only
@needs("curl")
@pytest.mark.parametrize("system", [as_windows, as_macos])
def test_a_download_that_waits_for_its_reader_is_not_stalled(serve, monkeypatch, system):
    system(monkeypatch, linux_counts)
    origin = serve()
    origin.files["/file.bin"] = bytes(20_000_000)
    line = "curl -s http://origin.test/file.bin | (sleep 3; wc -c)"
    assert stallguard.run(line, env=origin.env(), download_seconds=1).stdout == "20000000\n"


@linux_only
@pytest.mark.parametrize(
    ("counts", "is_trusted"),
    [
        (linux_counts, True),
        (dict, False),
        (lambda: dict.fromkeys(linux_counts(), Count(received=7)), False),
        (lambda: {key: Count(c.received << 8) for key, c in linux_counts().items()}, False),
    ],
    ids=["right", "none", "constant", "misread"],
)
def test_windows_trusts_only_counts_that_pass_the_self_test(monkeypatch, counts, is_trusted):
    windows = as_windows(monkeypatch, counts)
    assert windows.can_count() == is_trusted


@linux_only
@pytest.mark.parametrize("system", [as_windows, as_macos])
def test_a_download_is_told_from_other_open_files(monkeypatch, system):
    system(monkeypatch, dict)
    assert_only_a_download_counts_as_saving()


@linux_only
@needs("curl", "wget")
def test_outside_linux_only_a_file_that_the_arguments_name_is_renamed(serve, monkeypatch):
    monkeypatch.setattr(partial_files, "SHOWS_OPEN_MODES", False)
    expected = {
        f"curl -s {FILE} >> file.bin": ["file.bin"],
        f"curl -s -o new {FILE} >> file.bin 2> log": ["file.bin", "log", "new.partial"],
        f"wget -q {FILE}": ["file.bin", "file.bin.1"],
        f"wget -qO new {FILE} 3>> file.bin": ["file.bin", "new.partial"],
    }
    env = serve("cut").env()

    def files_after(line):
        folder = Path(str(list(expected).index(line)))
        folder.mkdir()
        (folder / "file.bin").write_text("mine")
        assert stallguard.run(line, cwd=folder, env=env, download_seconds=1).stalled
        assert (folder / "file.bin").read_bytes().startswith(b"mine")
        return sorted(os.listdir(folder))

    assert together(files_after, expected) == expected


def test_macos_is_asked_for_the_children_of_one_process(monkeypatch):
    def proc_listchildpids(pid, ids, size):
        assert size == 4 * len(ids)
        found = {1: [2, 3], 3: [4]}.get(pid, [])
        ids[: len(found)] = found
        return len(found)

    monkeypatch.setattr(children, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(
        "ctypes.CDLL", lambda _: SimpleNamespace(proc_listchildpids=proc_listchildpids)
    )
    assert children.descendants(1) == [1, 2, 3, 4]


def test_a_blocked_system_call_holds_up_one_sample_and_one_thread():
    release, calls = threading.Event(), []

    def blocked():
        calls.append(1)
        release.wait()

    assert [worker.within(0.05, "blocked", blocked) for _ in range(3)] == [None] * 3
    assert worker.within(30, "other", lambda: "answer") == "answer"
    release.set()
    eventually(lambda: worker.within(30, "blocked", lambda: "answer"))
    assert calls == [1]


@pytest.mark.parametrize("code", ["import time; time.sleep(600)", "raise SystemExit('denied')"])
def test_a_nettop_that_hangs_or_is_denied_is_not_started_again_at_once(monkeypatch, code):
    monkeypatch.setattr(macos, "NETTOP", [sys.executable, "-c", code])
    monkeypatch.setattr(macos, "NETTOP_TIMEOUT", 0.2)
    nettop = macos.Nettop()
    assert nettop.counts() == {}
    monkeypatch.setattr(nettop, "_report", lambda: "tcp4 a:1<->b:2,3,4,")
    time.sleep(2 * macos.SHARED_FOR)
    assert nettop.counts() == {}


def test_nettops_rows():
    report = """,bytes_in,bytes_out,
curl.512,5120,517,
tcp4 10.0.0.2:50147<->10.0.0.1:443,5120,517,
tcp6 fd00::2.50148<->fd00::1.443,1,2,
quic4 10.0.0.2:60000<->10.0.0.1:443,3,4,
tcp4 *:8080<->*:*,,,
"""
    assert macos.flows(report) == {
        ("tcp", 50147): Count(5120, 517),
        ("tcp", 50148): Count(1, 2),
        ("udp", 60000): Count(3, 4),
    }


@linux_only
@needs("curl")
@pytest.mark.parametrize("mode", ["cut", "slow"])
def test_without_sock_diag_the_machines_total_stands_in(serve, monkeypatch, mode):
    from stallguard.sampling import sockdiag

    def refuse():
        raise OSError

    monkeypatch.setattr(sockdiag, "sockets", refuse)
    if mode == "cut":  # A quiet machine, whatever else is running on this one.
        monkeypatch.setattr(portable, "machine_received", lambda: 0)
    assert stalls(serve(mode)) == (mode == "cut")


@linux_only
def test_a_pull_by_dockers_daemon_is_judged_by_the_machines_totals(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text("import time; time.sleep(2.5)")
    argv = [sys.executable, "docker", "pull", "sample"]

    def pull(stored):
        monkeypatch.setattr(sampling, "machine_bytes", stored)
        return stallguard.run(argv, download_seconds=1).stalled

    assert pull(lambda: 0)
    assert not pull(lambda: None)
    assert not pull(iter(range(0, 10**9, 10**6)).__next__)
