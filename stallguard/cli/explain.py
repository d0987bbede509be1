"""`stallguard explain`: what the guard makes of a line."""

import json
import os

import click

from stallguard import command_line, config, hints, locales, policy
from stallguard.channels import Role, Step, tool_of
from stallguard.hints.templates import MAX_TARGET, shown
from stallguard.process import launch
from stallguard.redact import mask, secrets_of
from stallguard.stall import Invocation, Stall


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("line", nargs=-1, required=True)
@click.option(
    "--shell", "program", metavar="SHELL", help="posix or powershell. Default: this system's."
)
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="Default: your locale's.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(line: tuple[str, ...], program: str | None, lang: str | None, as_json: bool) -> None:
    """Show the verdict, budget and hint for LINE, without running it."""
    settings, dialect = config.load(), launch.dialect(program)
    for warning in settings.warnings:
        click.echo(locales.text("settings.warning", lang, text=warning), err=True)
    if len(line) > 1 and " " in line[0] and not os.path.exists(line[0]):
        raise click.UsageError(f"{line[1]!r} follows the quoted LINE. Put options before LINE.")
    given = line[0] if len(line) == 1 else line
    try:
        steps = command_line.steps(given, dialect)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    tool = "bash" if dialect == "posix" else "pwsh"
    seconds = policy.download_seconds(settings, tool)
    downloads = [step for step in steps if step.role is Role.DOWNLOAD]
    watched = downloads or [step for step in steps if step.role is Role.BUILD]
    aborts = bool(downloads) or any(tool_of(step).fetches(step) for step in watched[:1])
    hint = None
    if seconds and watched:
        stall = Stall(Invocation(watched[0], given, dialect), seconds, seconds, aborted=aborts)
        hint = hints.advise(stall, settings, lang)

    secrets = secrets_of(given, os.environ)
    if as_json:
        report = {"download": bool(downloads), "seconds": seconds, "hint": hint}
        facts = [_facts(step, secrets) for step in steps]
        click.echo(json.dumps({**report, "steps": facts}, ensure_ascii=False))
        return
    for step in steps:
        verdict = locales.text(f"settings.{step.role.value}", lang)
        where = ", ".join(filter(None, (step.channel, step.host)))
        words = shown(" ".join(step.argv), MAX_TARGET, secrets)
        click.echo(f"{verdict}{where and f' ({where})'}: {words}")
    budget = "off" if not seconds else "aborts" if aborts else "notifies" if hint else "spared"
    seconds = seconds if hint else policy.rule(tool, settings).seconds
    click.echo("\n" + locales.text(f"settings.{budget}", lang, seconds=seconds))
    if hint:
        click.echo(f"\n{hint}")


def _facts(step: Step, secrets: set[str]) -> dict[str, str | None]:
    target = step.target and mask(step.target, secrets)
    where = {"channel": step.channel, "host": step.host, "target": target}
    return {"command": mask(" ".join(step.argv), secrets), "role": step.role.value, **where}
