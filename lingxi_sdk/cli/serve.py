"""`lingxi serve`."""

import ipaddress
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

from .. import History, Lingxi, gateway_key, say


@contextmanager
def needing_web_extra() -> Iterator[None]:
    """Explain a failed import of the gateway."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise click.ClickException(
            say(
                f'{error.name} is missing. In the checkout, run: pip install ".[web]"',
                f'缺少 {error.name}。请在源码目录运行：pip install ".[web]"',
            )
        ) from None


client_tools_option = click.option(
    "--client-tools/--no-client-tools",
    default=True,
    help="Let the model call the tools that a client offers. On by default.",
)
max_credits_option = click.option(
    "--max-credits",
    type=click.FloatRange(min=0),
    help="Refuse requests once the gateway has spent this much since it started.",
)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="The port to listen on.",
)
@click.option(
    "--api-key",
    envvar="LINGXI_API_KEY",
    help="The key that clients must send. Default: LINGXI_API_KEY, or one made on first start.",
)
@click.option(
    "-o",
    "--output-dir",
    type=click.Path(file_okay=False),
    help="Where Lingxi's files go. Default: a new folder under lingxi-output for each request.",
)
@click.option(
    "--max-streams",
    type=click.IntRange(1, 400),
    default=128,
    show_default=True,
    help="How many runs may be in progress at once. More get status 429.",
)
@client_tools_option
@max_credits_option
@click.option("--no-history", is_flag=True, help="Do not record the runs in `lingxi logs`.")
def serve(
    host: str,
    port: int,
    api_key: str | None,
    output_dir: str | None,
    max_streams: int,
    client_tools: bool,
    max_credits: float | None,
    no_history: bool,
) -> None:
    """Serve Lingxi as an OpenAI-compatible provider. Needs the `web` extra.

    The routes are /v1/chat/completions, /v1/responses and /v1/models. Each needs the key, and a
    web page from any origin may call it. After `lingxi login`, a running gateway uses the new
    cookie at once.
    """
    with needing_web_extra():
        from ..gateway import IDLE_SECONDS, create_app, create_server
    lingxi, given_key = Lingxi(idle_timeout=IDLE_SECONDS), (api_key or "").strip()
    key = given_key or gateway_key()
    app = create_app(
        key,
        lingxi,
        output_dir=output_dir,
        max_streams=max_streams,
        client_tools=client_tools,
        max_credits=max_credits,
        history=None if no_history else History(),
    )
    # An empty value, as from an unset variable, would otherwise mean every address.
    host = host.strip().strip("[]") or "127.0.0.1"
    try:
        server = create_server(app, port, max_streams, host)
    except OSError as error:
        raise click.ClickException(
            say(
                f"Cannot listen on {host}, port {port}: {error.strerror}. "
                "Try another --port or --host.",
                f"无法监听 {host} 的 {port} 端口：{error.strerror}。请更换 --port 或 --host。",
            )
        ) from None
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    _announce(server.effective_host, server.effective_port, None if given_key else key)
    with lingxi:
        server.run()


def _announce(host: str, port: int, stored_key: str | None) -> None:
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # Clients cannot use those two.
    name = f"[{local}]" if ":" in local else local
    click.echo(say("Base URL: ", "接口地址：") + f"http://{name}:{port}/v1")
    if stored_key:
        click.echo(say("API key: ", "API 密钥：") + stored_key)
    if not ipaddress.ip_address(host).is_loopback:
        warning = say(
            f"Listening on {host}. Other machines can connect, and the key travels unencrypted.",
            f"正在监听 {host}。其他机器也能连接，且密钥以明文传输。",
        )
        click.echo(warning, err=True)
