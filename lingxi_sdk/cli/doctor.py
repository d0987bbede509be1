"""`lingxi doctor`: check each step between this machine and a Lingxi run."""

import logging
import re
import sys
import tempfile
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import (
    DEFAULT_MODEL,
    KNOWN_MODELS,
    Lingxi,
    LingxiError,
    TransportError,
    ca_bundle,
    proxy_for,
    say,
)
from .output import harmless
from .protocol_checks import OUTPUT, PROMPT, check_frames, check_result
from .transcript import Transcript

if TYPE_CHECKING:
    from ..gateway import ToolTrial

MARKS = {
    True: ("ok  ", "正常", "green"),
    False: ("FAIL", "失败", "red"),
    None: ("note", "提示", "yellow"),
}


class Report:
    def __init__(self) -> None:
        self.failed = False

    def line(self, passed: bool | None, text: str) -> None:
        self.failed |= passed is False
        english, chinese, colour = MARKS[passed]
        click.echo(f"{click.style(say(english, chinese), colour)}  {harmless(text)}")

    def check(self, name: str, probe: Callable[[], object]) -> bool:
        try:
            self.line(True, f"{name}: {probe()}")
        except LingxiError as error:
            self.line(False, f"{name}: {error}")
            return False
        return True


@click.command()
@click.option(
    "--live",
    is_flag=True,
    help="Spend one small prompt to check the protocol, and to name the model's tool-call syntax.",
)
@click.option(
    "--record", type=Path, help="With --live: save a transcript without cookies, ids or links."
)
@click.option("-m", "--model", default=DEFAULT_MODEL, show_default=True, help="For --live.")
def doctor(live: bool, record: Path | None, model: str) -> int:
    """Check cookie, proxy, TLS, models, balance and socket. Spends nothing without --live.

    Each line is marked ok, FAIL or note. Any FAIL gives status 1.
    """
    if record and not live:
        raise click.UsageError(say("--record needs --live.", "--record 需要与 --live 同用。"))
    if record and (record.exists() or not record.parent.is_dir()):
        raise click.UsageError(
            say(
                f"{record} already exists, or its folder is missing.",
                f"{record} 已存在，或其目录不存在。",
            )
        )
    report, lingxi = Report(), Lingxi()
    reached = report.check(say("proxy", "代理"), lambda: _proxy(lingxi)) and report.check(
        "TLS", lambda: _tls(lingxi)
    )
    if reached:
        for number, account in enumerate(lingxi.per_account(), 1):
            if report.check(f"cookie #{number}", account.account_name):
                report.check(say("balance", "余额") + f" #{number}", account.credits)
        report.check(say("models", "模型"), lambda: _models(lingxi))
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
        pass  # Even a refusal from the service shows that the connection works.
    if lingxi.base_url.startswith("http:"):
        return say("not used on loopback", "本机地址未使用")
    return say(
        f"{lingxi.base_url}, verified with {ca_bundle()}",
        f"{lingxi.base_url}，证书库 {ca_bundle()}",
    )


def _models(lingxi: Lingxi) -> str:
    models = lingxi.models()
    facts = [str(len(models))]
    if retired := ", ".join(sorted({*KNOWN_MODELS} - {model.key for model in models})):
        facts.append(say(f"no longer offered: {retired}", f"已下线：{retired}"))
    if unlimited := ", ".join(model.key for model in models if not model.max_input_tokens):
        facts.append(say(f"no stated input limit: {unlimited}", f"未给出输入上限：{unlimited}"))
    return "; ".join(facts)


def _socket(lingxi: Lingxi) -> str:
    """The SDK recovers from a refused upgrade by itself, so only its log shows one."""
    log, records = logging.getLogger("lingxi_sdk"), BufferingHandler(capacity=sys.maxsize)
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(records)
    try:
        lingxi.handshake()
    finally:
        log.removeHandler(records)
        log.setLevel(level)
    if any("upgrade refused" in record.getMessage() for record in records.buffer):
        return say("opened, but only on a new connection", "握手成功，但需要新建连接")
    return say("opened; no prompt sent", "握手成功，未发送提示词")


def _check_live(report: Report, model: str, record: Path | None) -> None:
    transcript, files, trial = Transcript(), {}, _tool_trial()
    prompt, system = (f"{PROMPT} {trial.request}", trial.system) if trial else (PROMPT, None)
    with tempfile.TemporaryDirectory() as folder:
        try:
            lingxi = Lingxi(tap=transcript.tap)
            result = lingxi.ask(prompt, system=system, model=model, output_dir=folder)
        except LingxiError as error:
            report.line(False, str(error))
        else:
            files = {f.sandbox_path: f.path.read_text("utf-8", "replace") for f in result.files}
            checks = [
                *check_frames(transcript.frames),
                *check_result(result, files, transcript.replies),
            ]
            for held, assumption in checks:
                unseen = say("not seen in this run: ", "本次运行未能验证：")
                report.line(held, unseen + assumption if held is None else assumption)
            if trial:
                _report_trial(report, trial.passed(result), f"{model} {trial.finding(result)}")
    if record:
        named = {path.removeprefix(OUTPUT): text for path, text in files.items()}
        with record.open("x", encoding="utf-8", errors="backslashreplace") as output:
            output.write(transcript.dumps(named))
        click.echo(say(f"Transcript saved in {record}", f"记录已保存到 {record}"))


def _tool_trial() -> "ToolTrial | None":
    """None without the `web` extra. Then there is no gateway, and so no client has tools."""
    try:
        from ..gateway import ToolTrial
    except ModuleNotFoundError:
        return None
    return ToolTrial()


def _report_trial(report: Report, passed: bool, finding: str) -> None:
    """A model that ignores the tool is a note, because the service itself works."""
    if passed:
        report.line(True, finding)
    else:
        advice = say(". For a coding agent, try another model.", "。用于编程智能体时，请换个模型。")
        report.line(None, finding + advice)
