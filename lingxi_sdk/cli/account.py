"""The commands that spend nothing: models, credits, login and logout."""

import os
import sys

import click

from .. import Lingxi, LingxiError, forget_login, read_text, say, store_login, stored_login
from .output import FAILED, harmless, note


@click.command()
def models() -> None:
    """List the models, with their relative cost and reasoning efforts."""
    offered = Lingxi().models()
    width = max((len(model.key) for model in offered), default=0)
    for model in offered:
        cost = "?" if model.multiplier is None else f"{model.multiplier:.2f}x"
        row = f"{model.key:{width}}  {cost:>6}  {','.join(model.reasoning_efforts)}"
        click.echo(harmless(row.rstrip()))


@click.command()
def credits() -> int:
    """Print the balance, one line for each account."""
    accounts, status = Lingxi().per_account(), 0
    for number, account in enumerate(accounts, 1):
        label = f"#{number} " if len(accounts) > 1 else ""
        try:
            balance = account.credits()
            click.echo(f"{label}{say('unknown', '未知') if balance is None else balance}")
        except LingxiError as error:
            note(f"lingxi: {label}{error}")
            status = FAILED
    return status


@click.command()
@click.option("--add", is_flag=True, help="Keep the stored accounts, and add this one to the pool.")
def login(add: bool) -> None:
    """Check a wps_sid cookie and store it.

    Type or paste it, unseen, or pipe it in. Only you can read the file that holds it.
    LINGXI_WPS_SID overrides it.
    """
    if sys.stdin.isatty():
        where = say(
            "Sign in at https://lingxi.kdocs.cn and copy the cookie: F12, Application, Cookies.",
            "请登录 https://lingxi.kdocs.cn 并复制 Cookie：F12 → 应用 → Cookie。",
        )
        note(where)
        pasted = [click.prompt("wps_sid", hide_input=True, err=True)]
    else:
        pasted = read_text(sys.stdin.buffer, "stdin").splitlines()
    names = ", ".join(account.account_name() for account in Lingxi(pasted).per_account())
    path = store_login([*(stored_login() if add else []), *pasted])
    click.echo(
        harmless(say(f"Signed in as {names}. Stored in {path}", f"已登录：{names}。保存在 {path}"))
    )
    _mention_the_variable()


@click.command()
def logout() -> None:
    """Forget the stored cookies."""
    forget_login()
    click.echo(say("No cookie is stored now.", "已删除保存的 Cookie。"))
    _mention_the_variable()


def _mention_the_variable() -> None:
    if os.environ.get("LINGXI_WPS_SID"):
        note(
            say(
                "LINGXI_WPS_SID is set, and overrides the stored login.",
                "已设置 LINGXI_WPS_SID，会优先使用它。",
            )
        )


COMMANDS = (models, credits, login, logout)
