"""`stallguard mirrors`: which mirrors answer from here, fastest first."""

import json
import os

import click

from stallguard import config, locales
from stallguard.mirrors.probe import Answer, rank
from stallguard.mirrors.request import in_background
from stallguard.redact import mask


@click.command()
@click.argument("key", required=False)
@click.option(
    "--seconds", type=click.IntRange(1, 600), default=5, show_default=True, help="How long to wait."
)
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="Default: your locale's.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(key: str | None, seconds: int, lang: str | None, as_json: bool) -> None:
    """Ask the mirrors for something small, and rank them.

    KEY is a key of the setting `mirrors`, such as a channel. Without it, all mirrors are asked.
    The exit status is 1 if none answers.
    """
    settings = config.load()
    keys = list(dict.fromkeys([*config.mirror_names(), *(settings.mirrors or ())]))
    if key:
        keys = [click.Choice(keys, case_sensitive=False).convert(key, None, None)]
    elif settings.mirrors and not settings.builtin_mirrors:
        keys = list(settings.mirrors)
    ranking = [in_background(rank, each, settings, os.environ, seconds) for each in keys]
    rankings = {mask(each): ranked.result() for each, ranked in zip(keys, ranking, strict=True)}
    if as_json:
        click.echo(json.dumps({name: list(map(_facts, found)) for name, found in rankings.items()}))
    else:
        for name, answers in rankings.items():
            click.echo(name if answers else f"{name}: {locales.text('settings.noMirrors', lang)}")
            for answer in answers:
                reply, result = answer.reply, f"settings.{answer.result}"
                said = locales.text(result, lang, status=reply and reply.status, seconds=seconds)
                took = f"{reply.seconds * 1000:.0f} ms" if reply else "-"
                click.echo(f"  {took:>7}  {mask(answer.mirror.name)}  {said}")
    results = {answer.result for answers in rankings.values() for answer in answers}
    if results.isdisjoint(("ok", "missing")):
        raise SystemExit(1)


def _facts(answer: Answer) -> dict[str, object]:
    return {
        "mirror": mask(answer.mirror.name),
        "result": answer.result,
        "seconds": answer.reply and answer.reply.seconds,
        "status": answer.reply and answer.reply.status,
    }
