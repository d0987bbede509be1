"""Windows code under Wine, which has no counts for connections or writes: the last resort."""

import json
from pathlib import Path

import pytest

from stallguard.sampling import trace
from tests.guard.wine import windows_python

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wine")]


@pytest.fixture(scope="module")
def python():
    with windows_python() as run:
        yield run


def test_the_doctor_stops_a_hung_pip_and_spares_a_slow_one(python):
    done = python("-m", "stallguard", "doctor", "--record", "report.json")
    assert "pip is guarded, directly and through a local proxy" in done.stdout, done
    assert "cannot count the bytes of each connection" in done.stdout
    traces = trace.loads(Path("report.json").read_bytes())
    assert {each.watched.platform for each in traces} == {"win32"}


def test_saves_from_several_processes_all_land(python):
    script = """if True:
        import subprocess, sys
        save = "config.update({'overrides': {f'{os.getpid()}.{n}': 5}})"
        code = f"import os; from stallguard import config\\nfor n in range(10): {save}"
        children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
        sys.exit(any([child.wait() for child in children]))
    """
    done = python("-c", script, STALLGUARD_CONFIG="config.json")
    assert done.returncode == 0, done
    assert len(json.loads(Path("config.json").read_bytes())["overrides"]) == 30
