"""`stallguard panel`: serve the panel on loopback."""

import contextlib
import logging
import signal
import socket
import threading
import webbrowser

import click

from stallguard.locales import text

# A browser stores the mascot's size and place for each port, so we prefer the same one.
USUAL_PORT = 8377


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"Port on 127.0.0.1. By default {USUAL_PORT}, or any free one if that is taken.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(port: int | None, no_browser: bool) -> None:
    """Watch running guards and edit the settings in a browser."""
    try:
        from waitress.server import create_server

        from stallguard.panel import Panel
    except ModuleNotFoundError as error:
        raise click.ClickException(text("panel.needs_web")) from error

    with contextlib.ExitStack() as stack:
        try:
            listener = stack.enter_context(_listen(port))
            panel = stack.enter_context(Panel())
        except OSError as error:
            raise click.ClickException(text("panel.cannot_start", reason=error)) from error
        # A page load asks for a dozen files at once, which waitress would call a backlog.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(panel, sockets=[listener])
        signal.signal(signal.SIGTERM, signal.default_int_handler)

        url = f"http://127.0.0.1:{listener.getsockname()[1]}{panel.path}"
        click.echo(text("panel.listening"), err=True)
        click.echo(url)
        if not no_browser:  # With some browsers, the call returns only when they exit.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", USUAL_PORT))
    return socket.create_server(("127.0.0.1", port or 0))
