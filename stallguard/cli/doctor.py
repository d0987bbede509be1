"""`stallguard doctor`: say what is guarded on this machine, and what is not."""

import contextlib
import json
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from stallguard import config, policy, shims
from stallguard.cli.dsh import PLUGIN
from stallguard.doctor import checks, trials
from stallguard.locales import text
from stallguard.process.children import can_see
from stallguard.process.launch import SUPERVISOR
from stallguard.process.start import MARKER
from stallguard.sampling import trace

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
_SUPERVISOR_MARGIN = 20  # Seconds beyond its budget, for the tool to start and the hint to be made.


@click.command()
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save what the guard saw to this file, with credentials masked, for a bug report.",
)
def command(record: Path | None) -> None:
    """Try slow and hung downloads, and say what is guarded here.

    Have your agent run it: its sandbox and its shell decide what the guard can do. It runs your
    own tools against a server on loopback, so nothing leaves this machine. The exit status is 1 if
    it finds a problem.
    """
    if record:
        _check_target(record)
    click.echo(f"{platform.platform()}, Python {platform.python_version()}")
    findings = _show(checks.settings())
    results: list[trials.Result] = []
    try:
        findings += _show(_try_downloads(results))
    except OSError as error:  # A sandbox allows no server, no folder or no other program.
        findings += _show([checks.finding("problem", "cannotTry", reason=error)])
    findings += _show(checks.dsh(PLUGIN))
    if record:
        with _writing(record):
            record.write_text(trace.dumps(each.trace for each in results if each.trace))
        click.echo(text("doctor.recorded", file=record))
    if problems := sum(each.level == "problem" for each in findings):
        click.secho(text("doctor.problems", count=problems), bold=True)
        raise SystemExit(1)
    click.secho(text("doctor.noProblems"), bold=True)


def _try_downloads(results: list[trials.Result]) -> Iterator[checks.Finding]:
    """Adds to `results` what a recording needs."""
    tools, seconds = trials.installed_tools(), _supervisors_budget() + _SUPERVISOR_MARGIN
    is_supervised = os.environ.get(MARKER, "").startswith(SUPERVISOR)
    with trials.scratch() as folder:
        # Guards find panels beside the settings file. These stalls should raise no alert there.
        os.environ["STALLGUARD_CONFIG"] = str(folder / "config.json")
        if can_see():
            click.echo(text("doctor.trying", tools=", ".join(tools) or "-"))
            results += trials.run(tools)
            yield from checks.downloads(results)
            yield from checks.shell_shims()
        else:
            yield checks.finding("note" if is_supervised else "problem", "blind")
    if tools and is_supervised:
        click.echo(text("doctor.tryingSupervisor", seconds=f"{seconds:g}"))
        yield checks.supervisor(tools, seconds, if_absent="note" if can_see() else "problem")


def _supervisors_budget() -> float:
    chosen = json.loads(os.environ.get(shims.OPTIONS) or "{}").get("download_seconds")
    with contextlib.suppress(config.ConfigError):  # It has been reported.
        return policy.download_seconds(config.load(), seconds=chosen) or 0
    return 0


def _show(findings: Iterable[checks.Finding]) -> list[checks.Finding]:
    shown = []
    for each in findings:
        label = click.style(text(f"doctor.{each.level}"), fg=_COLOURS[each.level])
        click.echo(f"{label} {each.text}")
        shown.append(each)
    return shown


def _check_target(file: Path) -> None:
    """Fail before the trials, and replace nothing but an earlier recording."""
    with _writing(file):
        file.touch()
        try:
            if file.stat().st_size:
                trace.loads(file.read_bytes())
        except ValueError:
            raise click.UsageError(text("doctor.notARecording", file=file)) from None


@contextlib.contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = text("doctor.cannotWrite", file=file, reason=error.strerror)
        raise click.UsageError(message) from error
