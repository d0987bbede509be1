"""One error class a state, and the one table that maps the service's signals to them."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar

from .i18n import say

if TYPE_CHECKING:
    from .result import Result


class AccountState(str, Enum):
    session_dead = "session_dead"
    rate_limit = "rate_limit"
    quota = "quota"
    unavailable = "unavailable"
    transport = "transport"
    no_such_model = "no_such_model"
    bad_request = "bad_request"
    unknown = "unknown"

    def __str__(self) -> str:
        return self.value


class LingxiError(Exception):
    """The service failed or the call was wrong. Code that fails in the sandbox is not an error."""

    state: ClassVar[AccountState] = AccountState.unknown
    partial: Result | None = None
    """The run so far. None means that the prompt was not sent, so nothing was spent."""
    retry_after: float | None = None
    """Seconds to wait, where the service or the account pool knows."""


class SessionDeadError(LingxiError):
    state = AccountState.session_dead


class RateLimitError(LingxiError):
    state = AccountState.rate_limit


class QuotaError(LingxiError):
    state = AccountState.quota


class UnavailableError(LingxiError):
    state = AccountState.unavailable


class TransportError(LingxiError):
    state = AccountState.transport


class NoSuchModelError(LingxiError):
    state = AccountState.no_such_model


class BadRequestError(LingxiError, ValueError):
    state = AccountState.bad_request


class UnknownError(LingxiError):
    state = AccountState.unknown


class MissingFilesWarning(UserWarning):
    """The answer is whole, but some of the run's files are not on disk."""


WHERE_TO_COPY = (
    "Sign in at https://lingxi.kdocs.cn, copy wps_sid from the browser's developer tools (F12, "
    "Application, Cookies), then run `lingxi login` or set LINGXI_WPS_SID.",
    "请登录 https://lingxi.kdocs.cn ，在浏览器开发者工具（F12 → 应用 → Cookie）中复制 wps_sid，"
    "再运行 `lingxi login` 或设置 LINGXI_WPS_SID。",
)

ADVICE: dict[type[LingxiError], tuple[str, str]] = {
    SessionDeadError: (
        "Lingxi rejected the cookie ({}). " + WHERE_TO_COPY[0],
        "灵犀拒绝了这个 Cookie（{}）。" + WHERE_TO_COPY[1],
    ),
    RateLimitError: (
        "Lingxi is limiting this account ({}). Wait a little, or add another account.",
        "灵犀正在对该账号限流（{}）。请稍候再试，或添加其他账号。",
    ),
    QuotaError: (
        "The account is out of credits ({}). Top it up, or pick a cheaper model.",
        "账号智点不足（{}）。请充值，或换用更便宜的模型。",
    ),
    UnavailableError: (
        "Lingxi has no such session or endpoint ({}). Check base_url, or start a new run.",
        "灵犀找不到该会话或接口（{}）。请检查 base_url，或重新发起。",
    ),
    TransportError: (
        "The connection to Lingxi failed ({}). Check the network and proxy with `lingxi doctor`.",
        "与灵犀的连接失败（{}）。请用 `lingxi doctor` 检查网络和代理。",
    ),
    NoSuchModelError: (
        "Lingxi does not offer that model ({}). `lingxi models` lists those it does.",
        "灵犀没有这个模型（{}）。`lingxi models` 可列出可用模型。",
    ),
    BadRequestError: (
        "Lingxi refused the request ({}). Reword the prompt: sending it again will not help.",
        "灵犀拒绝了这个请求（{}）。请修改提示词，原样重发没有用。",
    ),
    UnknownError: (
        "Lingxi failed in an unexpected way ({}). Try later; `lingxi doctor` may tell more.",
        "灵犀出现了意外的错误（{}）。请稍后再试，或运行 `lingxi doctor` 查看详情。",
    ),
}

# The first row whose status or any of whose words is present wins. A 403 that names no other
# cause is a dead cookie, so that row comes last.
SIGNALS: tuple[tuple[type[LingxiError], int | None, tuple[str, ...]], ...] = (
    (BadRequestError, None, ("AuditFailed", "暂时无法回答此问题")),
    (SessionDeadError, 401, ("UserUnauthorized", "401020001", "not_login", "请重新登录")),
    (BadRequestError, None, ("PermissionDenied",)),
    (QuotaError, 402, ("InsufficientCredits", "智点不足", "积分不足")),
    (RateLimitError, 429, ()),
    (NoSuchModelError, None, ("指定模型暂不可用",)),
    (BadRequestError, 400, ("InvalidArgument", "400000007")),
    (UnavailableError, 404, ("SQLNoRows", "会话不存在")),
    (SessionDeadError, 403, ()),
)
SIGNAL_FIELDS = ("status", "result", "code", "v7code", "hint", "msg", "message", "reason", "error")
MAX_DETAIL = 300


def failure(kind: type[LingxiError], detail: str) -> LingxiError:
    """An error that says, on one line, what happened and what to do."""
    printable = "".join(c if c.isprintable() else " " for c in detail[:MAX_DETAIL])
    return kind(say(*ADVICE[kind]).format(" ".join(printable.split())))


def from_signal(
    source: str, body: Any, status: int | None = None, retry_after: str = ""
) -> LingxiError:
    """The error for an HTTP reply, a refused handshake or an error frame."""
    words = _signal_words(body)
    text = " ".join(words)
    kind = next(
        (
            kind
            for kind, code, signs in SIGNALS
            if (code and (code == status or str(code) in words)) or any(s in text for s in signs)
        ),
        UnknownError,
    )
    error = failure(kind, f"{source}: {text}" if text else source)
    if retry_after.isdecimal():
        error.retry_after = float(retry_after)
    return error


def _signal_words(body: Any) -> list[str]:
    """Only the fields that report a failure: the rest may hold the model's text."""
    if isinstance(body, dict):
        return [word for field in SIGNAL_FIELDS for word in _signal_words(body.get(field))]
    return [str(body)] if body else []
