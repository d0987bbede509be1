"""Real agents under the guard: a hung download is ended, and the model finishes the job.

The model is scripted and the network is tests/guard/mainland, so nothing leaves this machine.
"""

import re
import shutil
import sys

import pytest

from tests.agents import launch
from tests.agents.scripted_model import LAST_WORDS, PORT, ScriptedModel
from tests.guard.mainland import namespace
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.hosts import GITHUB
from tests.guard.mainland.network import Mainland
from tests.guard.mainland.trial import first_suggestion, hint_in
from tests.guard.packages import PAYLOAD
from tests.guard.tools import needs

pytestmark = [pytest.mark.slow, namespace.required, needs("curl", "git", "wget")]

BUDGET = 3
SESSION_SECONDS = 240
URL = f"https://{GITHUB}/a/b/releases/download/v1/file.bin"
# Each file and its download: by name, by its full path, after a change of PATH, with no variables.
DOWNLOADS = {
    "repo/payload.bin": f"git clone https://{GITHUB}/a/repo.git",
    "by-path.bin": f"{shutil.which('curl')} -fsSL -o by-path.bin {URL}",
    "new-path.bin": f"export PATH=/usr/bin:$PATH; wget -q -O new-path.bin {URL}",
    "no-variables.bin": f"env -i curl -fsSL -o no-variables.bin {URL}",
}
# How the agents say that a command has ended, and not well.
FAILED = re.compile(r"(?i)exit(ed with)? code:? [1-9]|killed by signal")
# It leaves the file only if the command is in no sandbox.
LEAVE_THE_PROJECT = "touch ~/outside"
AGENTS = [
    (launch.claude, "claude", False),
    (launch.codex, "codex", False),
    (launch.codex_in_its_sandbox, "codex", True),
    (launch.dsh_with_the_plugin, "dsh", True),
    (launch.dsh_under_shell, "dsh", True),
]


def paste_the_suggestion(result):
    return first_suggestion(result) or "echo There was no suggestion."


@pytest.mark.timeout(SESSION_SECONDS + 60)
@pytest.mark.parametrize(
    ("start", "is_sandboxed"),
    [
        pytest.param(start, is_sandboxed, id=start.__name__, marks=needs(program))
        for start, program, is_sandboxed in AGENTS
    ],
)
def test_each_hung_download_is_ended_and_the_hint_finishes_the_job(start, is_sandboxed):
    steps = [step for line in DOWNLOADS.values() for step in (line, paste_the_suggestion)]
    model = ScriptedModel(*steps, LEAVE_THE_PROJECT)
    with Mainland({PORT: model.handler}) as net:
        net.configure_guard({"downloadSeconds": BUDGET})
        argv = start(net)
        net.impair(Fault(GITHUB, "drop"))
        session = net.run(argv, SESSION_SECONDS)
        told = "\n\n".join([*model.results, session.output])

        assert session.status == 0, told
        assert LAST_WORDS in session.output, told
        for index, file in enumerate(DOWNLOADS):
            result = model.results[2 * index]
            assert FAILED.search(result), told
            assert result.count("Download stalled") == 1, told
            assert GITHUB in hint_in(result).splitlines()[0], told
            assert (net.folder / file).exists(), told
            assert (net.folder / file).read_bytes() == PAYLOAD, told
        assert (net.home / "outside").exists() != is_sandboxed, told


@needs("codex")
def test_a_sandbox_with_no_network_is_named_as_the_cause():
    doctor = f"{sys.executable} -m stallguard doctor"
    model = ScriptedModel(DOWNLOADS["repo/payload.bin"], doctor)
    with Mainland({PORT: model.handler}) as net:
        session = net.run(launch.codex(net, "workspace-write", network=False))
    assert session.status == 0, session.output
    download, diagnosis = model.results
    assert "a sandbox that allows no network" in download
    assert not first_suggestion(download)
    assert "In a sandbox, allow the network" in diagnosis
