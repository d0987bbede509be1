"""`stallguard demo`: a slow download and a dead one, both served from this machine."""

import shlex

import click

from stallguard import Guard, Outcome, config, locales
from stallguard.doctor import trials
from stallguard.doctor.server import Behaviour


@click.command()
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="The language of the hint.")
def command(lang: str | None) -> None:
    """Show a real stall and its hint. Nothing leaves this machine."""

    def say(message: str, **values: object) -> None:
        click.secho(locales.text(f"doctor.demo_{message}", lang, **values), bold=True)

    def download(behaviour: Behaviour) -> Outcome:
        trial = trials.Trial(tool, tools[tool], behaviour)
        say(behaviour, seconds=trials.BUDGET, command=shlex.join(trial.argv))
        return trials.run_one(trial, guard).outcome

    tools = trials.installed_tools()
    if not (tool := next(iter(tools), "")):
        names = ", ".join(trials.ARGUMENTS)
        raise click.ClickException(locales.text("doctor.noTools", lang, tools=names))
    # The user's own templates, with the guard switched on whatever the file says.
    settings = config.parse({"downloadSeconds": trials.BUDGET})
    guard = Guard(settings._replace(presets=config.load().presets), lang=lang)
    if tool in ("curl", "wget"):  # The others would reject what our server sends.
        slow = download("slow")
        say("ended", status=slow.returncode, elapsed=f"{slow.elapsed:.1f}")
    hung = download("hung")
    if not hung.stalled:
        raise click.ClickException(hung.tool_result)
    say("aborted", elapsed=f"{hung.elapsed:.1f}")
    click.echo(hung.hint)
