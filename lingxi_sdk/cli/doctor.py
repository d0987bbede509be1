"""`lingxi doctor`: find out which link in the chain is broken."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from .. import DEFAULT_MODEL, Lingxi, LingxiError, TransportError, ca_bundle, proxy_for, say
from .assumptions import PROMPT, check_run
from .output import harmless
from .transcript import Transcript


class Report:
    def __init__(self) -> None:
        self.failed = False

    def line(self, passed: bool, text: str) -> None:
        self.failed |= not passed
        mark = say("ok  ", "正常") if passed else say("FAIL", "失败")
        click.echo(f"{click.style(mark, 'green' if passed else 'red')}  {harmless(text)}")

    def check(self, name: str, probe: Callable[[], object]) -> bool:
        try:
            self.line(True, f"{name}: {probe()}")
        except LingxiError as error:
            self.line(False, f"{name}: {error}")
            return False
        return True


@click.command()
@click.option("--live", is_flag=True, help="Spend one small prompt to check the protocol.")
@click.option("--record", type=Path, help="With --live: save a transcript that is safe to share.")
@click.option("-m", "--model", default=DEFAULT_MODEL, show_default=True, help="For --live.")
def doctor(live: bool, record: Path | None, model: str) -> int:
    """Check cookie, proxy, TLS, models, balance and socket. Spends nothing without --live."""
    if record and not live:
        raise click.UsageError(say("--record needs --live.", "--record 需要与 --live 同用。"))
    if record and (record.exists() or not record.parent.is_dir()):
        raise click.UsageError(
            say(f"{record} exists, or its folder does not.", f"{record} 已存在，或其目录不存在。")
        )
    report, lingxi = Report(), Lingxi()
    reached = report.check(say("proxy", "代理"), lambda: _proxy(lingxi)) and report.check(
        "TLS", lambda: _tls(lingxi)
    )
    if reached:
        for number, account in enumerate(lingxi.per_account(), 1):
            if report.check(f"cookie #{number}", account.account_name):
                report.check(say("balance", "余额") + f" #{number}", account.credits)
        report.check(say("models", "模型"), lambda: len(lingxi.models()))
        if report.check("WebSocket", lambda: _socket(lingxi)) and live:
            _check_live(report, model, record)
    return int(report.failed)


def _proxy(lingxi: Lingxi) -> str:
    return re.sub("//.*@", "//***@", proxy_for(lingxi.base_url) or say("none", "未使用"))


def _tls(lingxi: Lingxi) -> str:
    try:
        lingxi.per_account()[0].account_name()
    except TransportError:
        raise
    except LingxiError:
        pass  # Even a refusal shows that the connection works.
    if lingxi.base_url.startswith("http:"):
        return say("not used on loopback", "本机地址未使用")
    return say(f"{lingxi.base_url}, by {ca_bundle()}", f"{lingxi.base_url}，证书库 {ca_bundle()}")


def _socket(lingxi: Lingxi) -> str:
    lingxi.handshake()
    return say("opened; no prompt sent", "握手成功，未发送提示词")


def _check_live(report: Report, model: str, record: Path | None) -> None:
    transcript, files = Transcript(), {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = Lingxi(tap=transcript.tap).ask(PROMPT, model=model, output_dir=folder)
        except LingxiError as error:
            report.line(False, str(error))
        else:
            for file in result.files:
                name = file.path.relative_to(folder).as_posix()
                files[name] = file.path.read_text("utf-8", "replace")
            frames = [data for source, data in transcript.log if source == "frame"]
            for assumption, held in check_run(frames, result, files):
                report.line(held, assumption)
    if record:
        with record.open("x", encoding="utf-8", errors="backslashreplace") as output:
            output.write(transcript.dumps(files))
        click.echo(say(f"Transcript saved in {record}", f"记录已保存到 {record}"))
