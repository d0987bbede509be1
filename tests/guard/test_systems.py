"""The paths that Linux does not usually take, run for real as far as this machine allows."""

import json
import os
import socket
import sys

import pytest

import stallguard
from stallguard import sampling
from stallguard.process import launch
from stallguard.sampling import macos, portable
from tests.guard.tools import linux_only, needs, together

LINE = "curl -s -o /dev/null http://origin.test/file.bin"


def stalls(origin):
    return stallguard.run(LINE, env=origin.env(), download_seconds=1).stalled


@linux_only
@needs("curl")
def test_the_macos_reader_on_a_stand_in_for_nettop(serve, monkeypatch):
    from stallguard.sampling import sockdiag

    def output(argv):
        sockets = sockdiag.sockets().values() if argv == macos.NETTOP else ()
        return "".join(
            f"tcp4 a:{socket.ntohs(each.port)}<->b:1,{each.connection().received},0,\n"
            for each in sockets
        )

    monkeypatch.setattr(macos, "_output", output)
    monkeypatch.setattr(sampling, "read", macos.read)
    verdicts = together(lambda mode: stalls(serve(mode)), ["cut", "slow"])
    assert verdicts == {"cut": True, "slow": False}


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
    monkeypatch.setattr(sampling, "machine_received", lambda: 0)

    argv = [sys.executable, "docker", "pull", "sample"]

    def pull(stored):
        monkeypatch.setattr(sampling, "machine_stored", stored)
        return stallguard.run(argv, download_seconds=1).stalled

    assert pull(lambda: 0)
    assert not pull(iter(range(0, 10**9, 10**6)).__next__)


def test_arguments_for_a_batch_file_are_quoted():
    line = launch.batch_line([r"C:\a b\npm.cmd", "add", "a@^1", "b>=2&c", "%A%", 'q"', "d e\\", ""])
    words = r'''"C:\a b\npm.cmd" add "a@^1" "b>=2&c" "%%cd:~,%A%%cd:~,%" "q""" "d e\\" ""'''
    assert line == f'cmd.exe /e:on /v:off /d /s /c "{words}"'
    with pytest.raises(ValueError, match="line break"):
        launch.batch_line(["npm.cmd", "a\nb"])


@pytest.mark.skipif(os.name != "nt", reason="needs cmd.exe")
def test_a_batch_file_on_the_commands_path_gets_its_arguments_as_text(tmp_path):
    code = "import json, sys; print(json.dumps(sys.argv[1:]))"
    (tmp_path / "show.cmd").write_text(f'@"{sys.executable}" -c "{code}" %*\n')
    words = ["a@^1", "b>=2", "c&d|e", 'q"q', "d e\\", ""]
    env = {**os.environ, "PATH": f"{tmp_path};{os.environ['PATH']}"}
    assert json.loads(stallguard.run(["show", *words], env=env).stdout) == words
