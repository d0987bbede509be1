"""Turn what the doctor has tried and read into findings for the user."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from stallguard import Guard, channels, config, locales, policy, shims
from stallguard.channels.spec import SHIM_MARKER
from stallguard.detect.progress_meter import PATIENCE
from stallguard.doctor import trials
from stallguard.doctor.server import serving
from stallguard.doctor.trials import Result, Trial
from stallguard.dsh.patch_file import PatchError
from stallguard.dsh.profiles import Patches, Plugin, dsh_home
from stallguard.process import launch
from stallguard.redact import mask
from stallguard.results import ABORTED
from stallguard.shims.folder import installed_tools

# "problem": the guard does not do its job. "note": it has a limit that the user may have chosen.
Level = Literal["ok", "note", "problem"]

MAX_REASON = 200


class Finding(NamedTuple):
    level: Level
    text: str


def settings() -> Iterator[Finding]:
    try:
        current = config.load()
    except config.ConfigError as error:
        yield finding("problem", "brokenSettings", problem=error)
        return
    if not current.enabled:
        yield finding("problem", "turnedOff", key="enabled")
    elif not current.scenes["download"].enabled:
        yield finding("problem", "turnedOff", key="watchDownloads")
    else:
        message = "retries" if current.retry_mirrors else "hints"
        yield finding("ok", message, seconds=f"{policy.download_seconds(current):g}")
    for warning in current.warnings:
        yield finding("note", "warning", text=warning)


def downloads(results: Sequence[Result]) -> Iterator[Finding]:
    tools = dict.fromkeys(each.trial.tool for each in results)
    for tool in tools:
        wrong = [each for each in results if each.trial.tool == tool and not each.is_right]
        # A tool that cannot run at all fails each trial in the same way.
        yield from dict.fromkeys(map(_failure, wrong)) or [finding("ok", "guarded", tool=tool)]
    if connected := [each for each in results if each.was_requested]:
        if uncounted := {each.trial.tool: None for each in connected if not each.is_counted}:
            yield finding("note", "uncounted", tools=", ".join(uncounted), times=PATIENCE)
        else:
            yield finding("ok", "counted")
    else:
        yield finding("problem", "noTools", tools=", ".join(trials.ARGUMENTS))


def shell_shims() -> Iterator[Finding]:
    """Whether commands that are typed in this shell, with no `stallguard run`, are guarded."""
    folder = os.environ.get(shims.FOLDER)
    if not folder:
        yield finding("note", "shimsOff")
        return
    if not Path(folder, "bin", SHIM_MARKER).exists():
        yield finding("problem", "shimsGone", folder=folder)
        return
    # Tools that are written in Python hand themselves over, wherever they are on PATH.
    shimmed = [name for name in installed_tools() if not channels.tools()[name].python]
    found = {name: Path(shutil.which(name) or name) for name in shimmed}
    passed = {n: str(p) for n, p in found.items() if not p.with_name(SHIM_MARKER).exists()}
    if passed:
        yield finding("problem", "shimsPassed", paths=", ".join(passed.values()))
    if not (tool := next((each for each in trials.ARGUMENTS if each in found.keys() - passed), "")):
        return
    env = {name: os.environ[name] for name in ("PATH", shims.FOLDER, "STALLGUARD_CONFIG")}
    env[shims.OPTIONS] = json.dumps({"download_seconds": trials.BUDGET, "retry_mirrors": False})
    time_limit_only = Guard({"enabled": False})
    done = trials.run_one(Trial(tool, [tool], "hung"), time_limit_only, **env)
    if done.outcome.returncode == ABORTED and not done.outcome.timed_out:
        yield finding("ok", "shimsWork", tool=tool)
    else:
        yield finding("problem", "shimsFail", tool=tool, reason=_last_line(done.outcome.stderr))


def supervisor(tools: Mapping[str, list[str]], seconds: float, if_absent: Level) -> Finding:
    """Whether a supervisor outside this process stops a download that has no shim.

    The tool gets our own stderr, because a supervisor aborts only if it can write its hint there.
    """
    tool = next(iter(tools))
    with serving("hung") as server, trials.scratch() as folder:
        env = trials.isolated(server, folder)
        argv = launch.argv(Trial(tool, tools[tool], "hung").argv, env=env)
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL, timeout=seconds)
            if server.was_requested:
                return finding("ok", "supervised", tool=tool)
    return finding(if_absent, "unsupervised", tool=tool, seconds=f"{seconds:g}")


def dsh(plugin: Plugin) -> Iterator[Finding]:
    """Whether DSH loads our plugin. Someone who has never used DSH is told nothing."""
    try:
        patches = Patches(None, None)
        rows = {f: row for f in patches.files for row in f.rows if plugin.is_loaded_by(row)}
    except (PatchError, OSError) as error:
        yield finding("problem", "dshBroken", problem=error)
        return
    if not rows and (dsh_home() / "profiles").is_dir():
        yield finding("note", "dshOff")
    for file, row in rows.items():
        [entry] = row["insert"]
        needed = (entry["name"], entry["config"].get("python", ""))
        if gone := [path for path in needed if not os.path.exists(path)]:
            yield finding("problem", "dshGone", path=gone[0])
        else:
            yield finding("ok", "dshOn", file=file.path)


def _failure(result: Result) -> Finding:
    (tool, _, behaviour), outcome = result.trial, result.outcome
    has_ended_itself = not (outcome.stalled or outcome.timed_out)
    ran_out_of_time = outcome.timed_out and (behaviour == "slow" or not result.was_requested)
    if has_ended_itself or ran_out_of_time:
        return finding("note", "untried", tool=tool, reason=_last_line(outcome.stderr))
    message = "missed" if behaviour == "hung" and not outcome.stalled else "harmed"
    return finding("problem", message, tool=tool)


def _last_line(output: str) -> str:
    return mask(output.strip().rpartition("\n")[2])[:MAX_REASON] or _text("noOutput")


def finding(level: Level, message: str, **values: object) -> Finding:
    return Finding(level, _text(message, **values))


def _text(message: str, **values: object) -> str:
    return locales.text(f"doctor.{message}", **values)
