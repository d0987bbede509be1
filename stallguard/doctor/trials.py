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
from typing import Literal, NamedTuple

from stallguard import Guard, Outcome
from stallguard.detect.progress_meter import PATIENCE
from stallguard.doctor.server import Server, serving
from stallguard.sampling.trace import Recorder, Trace
from stallguard.shims.folder import real_folders

BUDGET = 2
SLOW_BUDGETS = 2  # How long a slow download lasts.
# Seconds for a tool to start, on a busy machine with a virus scanner.
START = 20
TIMEOUT = START + (PATIENCE + 1) * BUDGET
HOST = "doctor.test"  # A reserved name. No tool looks it up.

Route = Literal["direct", "proxy"]
Behaviour = Literal["slow", "hung"]

# Each tool's arguments. {url} is on HOST, which only the proxy knows, and {local} is the same path
# on loopback. A URL on loopback is often not taken for a download, so HOST is mapped to it instead.
_PIP = "download --isolated --disable-pip-version-check --no-cache-dir sample"
_NPM = "install --no-update-notifier --no-audit --prefix=. --cache=cache sample"
ARGUMENTS: dict[str, dict[Route, str]] = {
    "curl": {
        "direct": "-q -sS -o file --noproxy * --connect-to ::{address} {url}",
        "proxy": "-q -sS -o file {url}",
    },
    "wget": {"proxy": "--no-config -nv -O file {url}"},  # It has no way to map a host.
    "git": {
        "direct": "-c url.{local}.insteadOf={url} clone {url} clone",
        "proxy": "clone {url} clone",
    },
    "pip": {"direct": _PIP + " -i {local}", "proxy": _PIP + " -i {url} --trusted-host " + HOST},
    "npm": {"direct": _NPM + " --registry={local}", "proxy": _NPM + " --registry={url}"},
}
# Variables that could send a tool elsewhere, or change how the guard treats it.
_DROPPED = "(?i)^(STALLGUARD_|GIT_|PIP_|NPM_CONFIG_|BASH_ENV|PYTHONPATH)|_PROXY$"


class Trial(NamedTuple):
    tool: str
    route: Route
    behaviour: Behaviour

    @property
    def path(self) -> str:
        return f"/{self.behaviour}/{self.tool}/{self.route}"

    def arguments(self, server: Server) -> list[str]:
        places = {
            "url": f"http://{HOST}{self.path}",
            "local": server.url + self.path,
            "address": server.url.removeprefix("http://"),
        }
        return [word.format(**places) for word in ARGUMENTS[self.tool][self.route].split()]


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
    # The hung trials come first, alone. Where only the machine's total is known, the bytes of a
    # slow trial would make them look alive.
    return run_together(tools, "hung") + run_together(tools, "slow")


def run_together(tools: Mapping[str, list[str]], behaviour: Behaviour) -> list[Result]:
    trials = [Trial(tool, route, behaviour) for tool in tools for route in ARGUMENTS[tool]]
    guard = Guard({"downloadSeconds": BUDGET})  # The user's settings get a check of their own.
    with serving(SLOW_BUDGETS * BUDGET) as server, ThreadPoolExecutor(len(trials) or 1) as pool:
        return list(pool.map(lambda each: run_one(each, tools[each.tool], server, guard), trials))


def run_one(trial: Trial, program: list[str], server: Server, guard: Guard, **extra: str) -> Result:
    """`extra` has variables for the tool."""
    recorder, argv = Recorder(), [*program, *trial.arguments(server)]
    with scratch() as folder:
        env = isolated(server, folder) | extra
        outcome = guard.run(argv, folder, env, timeout=TIMEOUT, on_snapshot=recorder.add)
    requested, completed = (
        any(path.startswith(trial.path) for path in paths)
        for paths in (server.requested, server.completed)
    )
    return Result(trial, outcome, recorder.trace, requested, completed)


def isolated(server: Server, folder: Path) -> dict[str, str]:
    """Our variables, with no shims or tool settings. Every request goes to `server`."""
    kept = {name: value for name, value in os.environ.items() if not re.search(_DROPPED, name)}
    return kept | {
        **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), server.url),
        "no_proxy": "127.0.0.1",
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
