"""Turn what the doctor has tried and read into findings for the user."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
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
from stallguard.redact import mask
from stallguard.results import ABORTED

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
        yield _finding("problem", "brokenSettings", problem=error)
        return
    if not current.enabled:
        yield _finding("problem", "turnedOff", key="enabled")
    elif not current.scenes["download"].enabled:
        yield _finding("problem", "turnedOff", key="watchDownloads")
    else:
        message = "retries" if current.retry_mirrors else "hints"
        yield _finding("ok", message, seconds=f"{policy.download_seconds(current):g}")
    for warning in current.warnings:
        yield _finding("note", "warning", text=warning)


def downloads(results: Sequence[Result]) -> Iterator[Finding]:
    tools = dict.fromkeys(each.trial.tool for each in results)
    if not tools:
        yield _finding("problem", "noTools", tools=", ".join(trials.ARGUMENTS))
    for tool in tools:
        own = [each for each in results if each.trial.tool == tool]
        wrong = [each for each in own if not each.is_right]
        routes = "bothRoutes" if len(trials.ARGUMENTS[tool]) > 1 else own[0].trial.route
        # A tool that cannot run at all fails each trial in the same way.
        yield from dict.fromkeys(map(_failure, wrong)) or [
            _finding("ok", "guarded", tool=tool, route=_text(routes))
        ]
    if connected := [each for each in results if each.was_requested]:
        if uncounted := {each.trial.tool: None for each in connected if not each.is_counted}:
            yield _finding("note", "uncounted", tools=", ".join(uncounted), times=PATIENCE)
        else:
            yield _finding("ok", "counted")


def shell_shims() -> Iterator[Finding]:
    """Whether commands that are typed in this shell, with no `stallguard run`, are guarded."""
    folder = os.environ.get(shims.FOLDER)
    if not folder:
        yield _finding("note", "shimsOff")
        return
    if not Path(folder, "bin", SHIM_MARKER).exists():
        yield _finding("problem", "shimsGone", folder=folder)
        return
    # Tools that are written in Python hand themselves over, wherever they are on PATH.
    tools = channels.tools()
    shimmed = [name for name in channels.download_verbs() if not tools[name].python]
    found = {name: path for name in shimmed if (path := shutil.which(name))}
    passed = {n: p for n, p in found.items() if not Path(p).with_name(SHIM_MARKER).exists()}
    if passed:
        yield _finding("problem", "shimsPassed", paths=", ".join(passed.values()))
    if tool := next((each for each in trials.ARGUMENTS if each in found.keys() - passed), None):
        yield _shim_trial(tool)


def dsh(plugin: Plugin) -> Iterator[Finding]:
    """Whether DSH loads our plugin. Someone who has never used DSH is told nothing."""
    try:
        patches = Patches(None, None)
        rows = {f: row for f in patches.files for row in f.rows if plugin.is_loaded_by(row)}
    except (PatchError, OSError) as error:
        yield _finding("problem", "dshBroken", problem=error)
        return
    if not rows and (dsh_home() / "profiles").is_dir():
        yield _finding("note", "dshOff")
    for file, row in rows.items():
        [entry] = row["insert"]
        needed = (entry["name"], entry["config"].get("python", ""))
        if gone := [path for path in needed if not os.path.exists(path)]:
            yield _finding("problem", "dshGone", path=gone[0])
        else:
            yield _finding("ok", "dshOn", file=file.path)


def _shim_trial(tool: str) -> Finding:
    with serving(0) as server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        config.update({"downloadSeconds": trials.BUDGET}, file := Path(folder, "config.json"))
        env = trials.without_proxies(os.environ) | trials.isolated(server, folder)
        env |= {"STALLGUARD_CONFIG": str(file), shims.OPTIONS: ""}
        argv = [tool, *trials.command(Trial(tool, "proxy", "hung"), server)]
        # Our own guard is off here, and only keeps the time limit.
        outcome = Guard({"enabled": False}).run(argv, folder, env, timeout=trials.TIMEOUT)
    if outcome.returncode == ABORTED and not outcome.timed_out:
        return _finding("ok", "shimsWork", tool=tool)
    return _finding("problem", "shimsFail", tool=tool, reason=_last_line(outcome.stderr))


def _failure(result: Result) -> Finding:
    (tool, route, behaviour), outcome = result.trial, result.outcome
    has_ended_itself = not (outcome.stalled or outcome.timed_out)
    if has_ended_itself or not (result.was_requested or outcome.stalled):
        return _finding("note", "untried", tool=tool, reason=_last_line(outcome.stderr))
    message = "missed" if behaviour == "hung" and not outcome.stalled else "harmed"
    return _finding("problem", message, tool=tool, route=_text(route))


def _last_line(output: str) -> str:
    return mask(output.strip().rpartition("\n")[2])[:MAX_REASON] or _text("noOutput")


def _finding(level: Level, message: str, **values: object) -> Finding:
    return Finding(level, _text(message, **values))


def _text(message: str, **values: object) -> str:
    return locales.text(f"doctor.{message}", **values)
