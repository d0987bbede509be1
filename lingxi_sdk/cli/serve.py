"""`lingxi serve`."""

import logging

import click

from .. import Lingxi, gateway_key, say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option("--api-key", envvar="LINGXI_API_KEY", help="Default: one made on first start.")
@click.option(
    "-o",
    "--output-dir",
    type=click.Path(file_okay=False),
    help="Default: a folder a request under lingxi-output.",
)
@click.option("--max-streams", type=click.IntRange(1, 400), default=128, show_default=True)
def serve(port: int, api_key: str | None, output_dir: str | None, max_streams: int) -> None:
    """Serve Lingxi as an OpenAI-compatible provider on loopback."""
    try:
        from ..gateway import IDLE_SECONDS, create_app, create_server
    except ModuleNotFoundError as error:
        raise click.ClickException(
            say(
                f'{error.name} is missing. In the checkout, run: pip install ".[web]"',
                f'缺少 {error.name}。请在源码目录运行：pip install ".[web]"',
            )
        ) from None
    lingxi, given = Lingxi(idle_timeout=IDLE_SECONDS), (api_key or "").strip()
    key = given or gateway_key()
    app = create_app(key, lingxi, output_dir=output_dir, max_streams=max_streams)
    server = create_server(app, port, max_streams)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    click.echo(say("Base URL: ", "接口地址：") + f"http://127.0.0.1:{server.effective_port}/v1")
    if not given:
        click.echo(say("API key: ", "API 密钥：") + key)
    with lingxi:
        server.run()
