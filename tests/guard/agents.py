"""An agent's shell, with and without the guard, and what the agent must see of an abort."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from stallguard import shims
from stallguard.shims.folder import install

STALLED = "Download stalled"
STALLGUARD = [sys.executable, "-m", "stallguard"]


def script(path, text, interpreter="/bin/sh"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)


def wrapper(path, program):
    """Another copy of a program, as a version manager installs one."""
    script(path, f'echo "{path} ran" >&2\nexec {shlex.quote(program)} "$@"')


def assert_aborted_once(done):
    assert done.returncode == 124, done.stderr
    assert done.stderr.count(STALLED) == 1


class Agent:
    """Runs lines in bash as an agent does. `way` is bare, run or shims."""

    def __init__(self, env, way="shims", seconds=1):
        self.env, self.way, self.seconds = env, way, seconds

    def __call__(self, line, shell=("bash", "-c"), **options):
        options = {"capture_output": True, "text": True, "timeout": 60, **options}
        return subprocess.run(self.argv(line, shell), env=self.environment(), **options)

    def argv(self, line, shell=("bash", "-c")):
        guard = [*STALLGUARD, "run", "--download-seconds", str(self.seconds), "--"]
        return [*(guard if self.way == "run" else ()), *shell, line]

    def environment(self):
        """As under `stallguard shell`, but without the time that it takes to start that."""
        if self.way != "shims":
            return self.env
        options = json.dumps({"download_seconds": self.seconds})
        return install(self.env).applied_to(self.env) | {shims.OPTIONS: options}
