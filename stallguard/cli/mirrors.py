"""`stallguard mirrors`: which mirrors answer from here, fastest first."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import click

from stallguard import config, locales
from stallguard.mirrors.probe import Answer, rank
from stallguard.redact import mask


@click.command()
@click.argument(
    "channel",
    required=False,
    type=click.Choice(config.CHANNELS, case_sensitive=False),
    metavar="[CHANNEL]",
)
@click.option(
    "--seconds", type=click.IntRange(1, 600), default=5, show_default=True, help="How long to wait."
)
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="Default: your locale's.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(channel: str | None, seconds: int, lang: str | None, as_json: bool) -> None:
    """Ask the mirrors of CHANNEL, or of all, for something small, and rank them.

    The exit status is 1 if none answers.
    """
    settings = config.load()
    channels = [channel] if channel else list(settings.mirrors or config.CHANNELS)
    with ThreadPoolExecutor(len(channels)) as pool:
        ranked = pool.map(lambda name: rank(name, settings, os.environ, seconds), channels)
        rankings = dict(zip(channels, ranked, strict=True))
    if as_json:
        click.echo(json.dumps({name: list(map(_facts, found)) for name, found in rankings.items()}))
    else:
        for name, answers in rankings.items():
            click.echo(name if answers else f"{name}: {locales.text('settings.noMirrors', lang)}")
            for answer in answers:
                said = locales.text(
                    f"settings.{answer.result}", lang, status=answer.status, seconds=seconds
                )
                took = f"{answer.seconds * 1000:.0f} ms" if answer.seconds else "-"
                click.echo(f"  {took:>7}  {mask(answer.mirror.name)}  {said}")
    if not any(answer.usable for answers in rankings.values() for answer in answers):
        raise SystemExit(1)


def _facts(answer: Answer) -> dict[str, object]:
    return {**answer._asdict(), "mirror": mask(answer.mirror.name)}
