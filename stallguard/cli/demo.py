"""`stallguard demo`: a slow download and a dead one, both served from this machine."""

import os
import shlex
import shutil
import tempfile

import click

from stallguard import Guard, config, locales
from stallguard.doctor.server import serving

BUDGET = 2
# The server acts these hosts as a proxy, since a URL on loopback would be no download.
SLOW = ["curl", "-q", "-sO", "http://slow.test/slow/data.bin"]
DEAD = {
    "git": ["git", "clone", "http://dead.test/hung/project.git"],
    "curl": ["curl", "-q", "-sO", "http://dead.test/hung/project.zip"],
}


@click.command()
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="The language of the hint.")
def command(lang: str | None) -> None:
    """Show a real stall and its hint. Nothing leaves this machine."""

    def say(message: str, **values: object) -> None:
        click.secho(locales.text(f"command.demo_{message}", lang, **values), bold=True)

    dead = next((argv for name, argv in DEAD.items() if shutil.which(name)), None)
    if not dead:
        raise click.ClickException(locales.text("command.demo_no_tool", lang))
    # The user's own templates, with the guard switched on whatever the file says.
    guard = Guard(config.parse({})._replace(presets=config.load().presets), lang=lang)
    with (
        serving(2 * BUDGET) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        env |= {
            "http_proxy": server.url,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        if shutil.which("curl"):
            say("slow", seconds=BUDGET, command=shlex.join(SLOW))
            outcome = guard.run(SLOW, folder, env, download_seconds=BUDGET)
            say("ended", status=outcome.returncode, elapsed=f"{outcome.elapsed:.1f}")
        say("dead", command=shlex.join(dead))
        outcome = guard.run(dead, folder, env, download_seconds=BUDGET)
    if not outcome.stalled:
        raise click.ClickException(outcome.tool_result)
    say("aborted", elapsed=f"{outcome.elapsed:.1f}")
    click.echo(outcome.hint)
