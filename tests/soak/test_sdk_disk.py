"""Pulls that meet a bad disk or are killed, and each stated limit from both sides."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lingxi_sdk import MissingFilesWarning
from lingxi_sdk.files import download
from lingxi_sdk.testing import frame, text
from lingxi_sdk.transport import buffered_socket

from ..sdk.helpers import A_TOOL, wait_for

pytestmark = [pytest.mark.timeout(600), pytest.mark.skipif(sys.platform != "linux", reason="Linux")]
HOME = Path("lingxi-output")
CONTENT = random.Random(0).randbytes(4 * 2**20)
ASK = [sys.executable, "-m", "lingxi_sdk", "ask", "hi"]


@pytest.mark.parametrize(
    ("options", "cause"), [("size=1m", "No space left"), ("ro", "Read-only file system")]
)
def test_a_full_or_read_only_disk(lingxi_stand_in, options, cause):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    HOME.mkdir()
    lingxi_stand_in.script(A_TOOL, text("kept"), files={"big": CONTENT})
    line = f'mount -t tmpfs -o {options} none {HOME} && "$@"; echo $?; ls -A {HOME}'
    command = ["unshare", "-rm", "sh", "-c", line, "sh", *ASK]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.stdout == "kept\n3\n"
    assert cause in done.stderr


def test_kill_during_a_pull(lingxi_stand_in):
    names, chance, whole = [f"{n}.bin" for n in range(20)], random.Random(0), 0
    lingxi_stand_in.script(A_TOOL, files=dict.fromkeys(names, CONTENT), repeat=True)
    HOME.mkdir()
    mine = HOME / names[0]
    mine.write_text("mine")
    for _ in range(30):
        with subprocess.Popen(ASK, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: len(os.listdir(HOME)) > 1)
            time.sleep(chance.uniform(0, 0.1))
            process.kill()
        assert mine.read_text() == "mine"
        for path in set(HOME.iterdir()) - {mine}:
            assert path.suffix == ".part" or path.read_bytes() == CONTENT
            whole += path.suffix != ".part"
            path.unlink()
    print(f"\n30 kills: {whole} files had their final names, all whole")


@pytest.mark.parametrize("over", [0, 1])
def test_the_frame_limit_under_a_memory_cap(lingxi_stand_in, over):
    head, tail = '{"event":"component.content","data":{"type":"c_text","delta":"', '"}}'
    length = buffered_socket.MAX_FRAME_BYTES - len(head + tail) + over
    lingxi_stand_in.script(head + "x" * length + tail, frame("run.end"), bare=True)
    capped = ["prlimit", f"--data={2**29}", *ASK]
    done = subprocess.run(capped, input=b"", capture_output=True, timeout=30)
    assert (done.returncode, len(done.stdout)) == ((1, 0) if over else (0, length + 1))
    assert (b"limit of 67,108,864" in done.stderr) == bool(over)


def test_the_file_limit(lingxi_stand_in):
    lingxi_stand_in.script(A_TOOL, files={str(n): "x" for n in range(download.MAX_FILES + 1)})
    with pytest.warns(MissingFilesWarning, match="limit of 2,000 files"):
        result = lingxi_stand_in.client().ask("hi")
    assert (len(result.files), len(result.missing_files)) == (download.MAX_FILES, 1)
