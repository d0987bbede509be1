"""`stallguard doctor`: say what is guarded on this machine, and what is not."""

import contextlib
import os
import platform
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from stallguard.cli.dsh import PLUGIN
from stallguard.doctor import checks, trials
from stallguard.locales import text
from stallguard.sampling import trace

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save what the guard saw to this file, with credentials masked, for a bug report.",
)
def command(record: Path | None) -> None:
    """Try slow and hung downloads, and say what is guarded here.

    It runs your own tools against a server on loopback, so nothing leaves this machine. The exit
    status is 1 if it finds a problem.
    """
    if record:
        _check_target(record)
    tools = trials.installed_tools()
    click.echo(f"{platform.platform()}, Python {platform.python_version()}")
    findings = _show(checks.settings())
    with _apart_from_panels():
        if tools:
            click.echo(text("doctor.trying", tools=", ".join(tools)))
        results = trials.run(tools)
        findings += _show(checks.downloads(results))
        findings += _show(checks.shell_shims())
    findings += _show(checks.dsh(PLUGIN))
    if record:
        with _writing(record):
            record.write_text(trace.dumps(each.trace for each in results if each.trace))
        click.echo(text("doctor.recorded", file=record))
    if problems := sum(each.level == "problem" for each in findings):
        click.secho(text("doctor.problems", count=problems), bold=True)
        raise SystemExit(1)
    click.secho(text("doctor.noProblems"), bold=True)


def _show(findings: Iterable[checks.Finding]) -> list[checks.Finding]:
    shown = list(findings)
    for level, message in shown:
        click.echo(f"{click.style(text(f'doctor.{level}'), fg=_COLOURS[level])} {message}")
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


@contextlib.contextmanager
def _apart_from_panels() -> Iterator[None]:
    """Guards find panels beside the settings file. These stalls should raise no alert there."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STALLGUARD_CONFIG"] = os.path.join(folder, "config.json")
        yield
