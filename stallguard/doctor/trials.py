"""Run the user's real tools under the guard, against a slow server and a hung one."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, get_args

from stallguard import Guard, Outcome
from stallguard.detect.progress_meter import PATIENCE
from stallguard.doctor.server import Behaviour, Server, serving
from stallguard.sampling.trace import Recorder, Trace
from stallguard.shims.folder import real_folders

BUDGET = 2
SLOW_BUDGETS = 2  # How long a slow download lasts.
# Seconds for a tool to start, on a busy machine with a virus scanner.
START = 60
TIMEOUT = START + (PATIENCE + 1) * BUDGET

# Each tool's arguments. The host has a reserved name, which only our proxy knows.
_URL = "http://doctor.test/{behaviour}/sample"
ARGUMENTS = {
    "curl": f"-q -sS -o file {_URL}",
    "wget": f"--no-config -nv -O file {_URL}",
    "git": f"clone {_URL}",
    "pip": "download --isolated --disable-pip-version-check --no-cache-dir sample"
    f" -i {_URL} --trusted-host doctor.test",
    "npm": "install --no-update-notifier --no-audit --prefix=. --cache=cache sample"
    f" --registry={_URL}",
}
# Variables that could send a tool elsewhere, or change how the guard treats it.
_DROPPED = "(?i)^(STALLGUARD_|GIT_|PIP_|NPM_CONFIG_|BASH_ENV|PYTHONPATH)|_PROXY$"


class Trial(NamedTuple):
    tool: str
    program: list[str]  # The words that start it.
    behaviour: Behaviour

    @property
    def argv(self) -> list[str]:
        return [*self.program, *ARGUMENTS[self.tool].format(behaviour=self.behaviour).split()]


class Result(NamedTuple):
    trial: Trial
    outcome: Outcome
    trace: Trace | None
    was_requested: bool  # The server heard from the tool.
    was_completed: bool  # The server sent its whole reply.

    @property
    def is_right(self) -> bool:
        if self.trial.behaviour == "hung":
            return self.was_requested and self.outcome.stalled
        return self.was_completed and not self.outcome.stalled

    @property
    def is_counted(self) -> bool:
        """Whether the guard had a byte count for the tool's own connection."""
        snapshots = self.trace.snapshots if self.trace else []
        readings = [p.reading for each in snapshots for p in each.processes if p.reading]
        return any(c.sent or c.received for each in readings for c in each.connections)


def installed_tools() -> dict[str, list[str]]:
    """The tools that can be tried, each with the words that start it."""
    path = os.pathsep.join(real_folders())
    found = {name: [name] for name in ARGUMENTS if shutil.which(name, path=path)}
    if "pip" not in found and find_spec("pip"):
        found["pip"] = [sys.executable, "-m", "pip"]
    return found


def run(tools: Mapping[str, list[str]]) -> list[Result]:
    trials = [Trial(tool, tools[tool], each) for tool in tools for each in get_args(Behaviour)]
    guard = Guard({"downloadSeconds": BUDGET})  # The user's settings get a check of their own.
    with ThreadPoolExecutor(len(trials) or 1) as pool:
        return list(pool.map(lambda each: run_one(each, guard), trials))


def run_one(trial: Trial, guard: Guard, **variables: str) -> Result:
    recorder = Recorder()
    with serving(trial.behaviour, SLOW_BUDGETS * BUDGET) as server, scratch() as folder:
        env = isolated(server, folder) | variables
        outcome = guard.run(trial.argv, folder, env, timeout=TIMEOUT, on_snapshot=recorder.add)
    return Result(trial, outcome, recorder.trace, server.was_requested, server.was_completed)


def isolated(server: Server, folder: Path) -> dict[str, str]:
    """Our variables, with no shims or tool settings. Every request goes to `server`."""
    kept = {name: value for name, value in os.environ.items() if not re.search(_DROPPED, name)}
    return kept | {
        **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), server.url),
        "PATH": os.pathsep.join(real_folders()),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "NPM_CONFIG_USERCONFIG": str(folder / "user.npmrc"),
        "NPM_CONFIG_GLOBALCONFIG": str(folder / "global.npmrc"),
    }


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Not mkdtemp: on Windows its folder is private, which a sandbox's own token may not pass."""
    folder = Path(tempfile.gettempdir(), f"stallguard-{os.urandom(8).hex()}")
    folder.mkdir(0o777 if os.name == "nt" else 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
