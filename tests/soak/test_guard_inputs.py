"""Hostile input for the classifier, the masks and the hints, and kill -9 during a config save."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from stallguard import config, hints
from stallguard.channels import Role
from stallguard.command_line import steps
from stallguard.stall import Invocation, Stall
from tests.guard.test_classify import PIECES, ROWS

MUTATIONS = 20_000
KILLS = 100
SIZE = 100_000

# Each is a start, a part repeated up to the size, and a part repeated as often after it.
SHAPES = [
    ("", "a && ", ""),
    ("", "a | ", ""),
    ("", "$(", ")"),
    ("", "(", ")"),
    ("", '"$(a ', ')"'),
    ("", "{ ", "; }"),
    ("", "if a; then ", "; fi"),
    ("", "(", ""),
    ("", '"', ""),
    ("", "`", ""),
    ("", "${", ""),
    ("", "a <<E\n", ""),
    ("a ", "<<E ", ""),
    ("", "$(a <<E\n", ""),
    ("a <<", "E", ""),
    ("", "{\U0010ffff..", ""),
    ("", "${a:-", "}"),
    ("", "a[", ""),
    ("", "A=$A$A;", ""),
    ("", "sudo ", ""),
    ("", "uv run ", ""),
    ("", "export A=1; curl $A;", ""),
    ("pip install ", "a ", ""),
    ("pip install ", "-e a ", ""),
    ("curl -", "s", ""),
    *(
        ("curl ", part, "")
        for part in ("a", "a:", "://", "a@", "token", "token=", "?a", "a.", "a-")
    ),
]
MEASURE = """
import resource, sys, time
from stallguard import classify
from stallguard.redact import mask
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
line = sys.stdin.read()
started = time.process_time()
try:
    classify(line, sys.argv[1])
except ValueError as error:
    assert "limit" in str(error)
mask(line)
print(time.process_time() - started)
"""


@pytest.mark.timeout(600)
def test_mutated_commands():
    chance, hinted = random.Random(0), 0
    settings, env = config.parse({}), {"PATH": "", "HOME": os.getcwd()}
    for _ in range(MUTATIONS):
        row = chance.choice(ROWS)
        line = row["command"]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(line) + 1)
            line = line[:at] + chance.choice(["", *PIECES]) + line[at + chance.randrange(6) :]
        for step in steps(line, row["shell"]):
            if step.role in (Role.DOWNLOAD, Role.BUILD):
                stall = Stall(Invocation(step, line, row["shell"], env=env), 30, 31)
                assert hints.advise(stall, settings).startswith("Download stalled: "), line
                hinted += 1
    print(f"\n{MUTATIONS} mutated commands, {hinted} hints, no exception")


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
@pytest.mark.timeout(600)
@pytest.mark.parametrize("shell", ["posix", "powershell"])
def test_hostile_shapes(shell):
    took = {}
    for start, opening, closing in SHAPES:
        count = SIZE // len(opening + closing)
        line = f"{start}{opening * count}b{closing * count}"
        command = [sys.executable, "-c", MEASURE, shell]
        took[start + opening + closing] = float(
            subprocess.check_output(command, input=line, text=True, timeout=30)
        )
    worst = max(took, key=took.get)
    print(
        f"\n{shell}: {len(took)} shapes of {SIZE} characters; worst {worst!r}, {took[worst]:.2f} s"
    )
    assert len(took) == len(SHAPES)


def test_kill_during_a_save(tmp_path):
    file, kept = tmp_path / "config.json", "x" * 200_000
    file.write_text(json.dumps({"mine": kept}))
    script = "from stallguard import config\nprint(flush=True)\n"
    script += "for n in range(9999): config.update({'downloadSeconds': n % 99 + 1}, 'config.json')"
    chance = random.Random(0)
    for _ in range(KILLS):
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
            child.kill()
        assert config.read(file)["mine"] == kept
    config.update({"enabled": True}, file)
    drafts = len(list(tmp_path.glob(".*.tmp")))
    print(f"\n{KILLS} kills during a save: the file was whole each time; {drafts} drafts left")
