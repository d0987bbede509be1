"""`stallguard demo`: a slow download and a dead one, both served from this machine."""

import contextlib
import os
import shlex
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import click

from stallguard import Guard, config, locales

BUDGET = 2
SLOW_URL = "http://slow.test/data.bin"
SLOW_CHUNK, SLOW_CHUNKS = 5000, 40  # One each tenth of a second: twice the budget.
DEAD = {
    "git": ["git", "clone", "http://dead.test/project.git"],
    "curl": ["curl", "-q", "-sO", "http://dead.test/project.zip"],
}


@click.command()
@click.option("--lang", type=click.Choice(locales.LANGUAGES), help="The language of the hint.")
def command(lang: str | None) -> None:
    """Show a real stall and its hint. Nothing leaves this machine."""

    def say(message: str, **values: object) -> None:
        click.secho(locales.text(f"watch.demo_{message}", lang, **values), bold=True)

    dead = next((argv for name, argv in DEAD.items() if shutil.which(name)), None)
    if not dead:
        raise click.ClickException(locales.text("watch.demo_no_tool", lang))
    # The user's own templates, with the guard switched on whatever the file says.
    guard = Guard(config.parse({})._replace(presets=config.load().presets), lang=lang)
    with _proxy() as url, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        env |= {"http_proxy": url, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        if shutil.which("curl"):
            slow = ["curl", "-q", "-sO", SLOW_URL]
            say("slow", seconds=BUDGET, command=shlex.join(slow))
            outcome = guard.run(slow, folder, env, download_seconds=BUDGET)
            say("ended", status=outcome.returncode, elapsed=f"{outcome.elapsed:.1f}")
        say("dead", command=shlex.join(dead))
        outcome = guard.run(dead, folder, env, download_seconds=BUDGET)
    if not outcome.stalled:
        raise click.ClickException(outcome.tool_result)
    say("aborted", elapsed=f"{outcome.elapsed:.1f}")
    click.echo(outcome.hint)


class _Hosts(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with contextlib.suppress(OSError):
            if self.path != SLOW_URL:
                self.rfile.read()  # Until the client has gone.
                return
            self.send_response(200)
            self.end_headers()
            for _ in range(SLOW_CHUNKS):
                self.wfile.write(bytes(SLOW_CHUNK))
                time.sleep(0.1)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def _proxy() -> Iterator[str]:
    """Plays the remote hosts, since a URL on loopback would be no download."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hosts) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
