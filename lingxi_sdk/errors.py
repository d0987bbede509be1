"""The errors: one class for each state, and advice on what to do about it.

LingxiError
├── SessionDeadError    RateLimitError    QuotaError
├── UnavailableError    NoSuchModelError
├── TransportError
│   └── ClosedError
├── BadRequestError (also a ValueError)
│   ├── ModerationError
│   ├── PromptTooLongError
│   └── QuestionError
└── UnknownError
    └── SchemaMismatchError
"""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, ClassVar, TypeVar

from .i18n import say

if TYPE_CHECKING:
    from .result import Result

E = TypeVar("E", bound="LingxiError")

MAX_DETAIL_CHARACTERS = 300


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
    """Seconds to wait, if the service or the account pool knows."""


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


class ClosedError(TransportError):
    """The caller closed the stream or the client before the run's end."""


class NoSuchModelError(LingxiError):
    state = AccountState.no_such_model


class BadRequestError(LingxiError, ValueError):
    state = AccountState.bad_request


class ModerationError(BadRequestError):
    """The service's content moderation refused the prompt or the answer."""


class PromptTooLongError(BadRequestError):
    """The prompt is past the model's limit or ours. It was not sent."""


class QuestionError(BadRequestError):
    """The agent stopped to ask something. In a conversation, the next turn can answer it."""

    question: str = ""


class UnknownError(LingxiError):
    state = AccountState.unknown


class SchemaMismatchError(UnknownError):
    """The run is complete, but its final answer does not fit the schema. `partial` holds it."""


class MissingFilesWarning(UserWarning):
    """The answer is complete, but some of the run's files are not on disk."""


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
        "Lingxi does not offer that model ({}). `lingxi models` lists the available ones.",
        "灵犀没有这个模型（{}）。`lingxi models` 可列出可用模型。",
    ),
    BadRequestError: (
        "Lingxi refused the request ({}). Sending it again unchanged will not help.",
        "灵犀拒绝了这个请求（{}）。原样重发没有用。",
    ),
    ModerationError: (
        "Lingxi's content moderation refused the request ({}). Reword the prompt.",
        "灵犀的内容审核拒绝了这个请求（{}）。请修改提示词。",
    ),
    QuestionError: (
        "Lingxi stopped to ask a question ({}). Answer it in a follow-up or in a new prompt.",
        "灵犀停下来提了一个问题（{}）。请在追问或新的提示词中回答。",
    ),
    UnknownError: (
        "Lingxi failed in an unexpected way ({}). Try later, or run `lingxi doctor` for details.",
        "灵犀出现了意外的错误（{}）。请稍后再试，或运行 `lingxi doctor` 查看详情。",
    ),
    SchemaMismatchError: ("The answer does not fit the schema ({}).", "回答不符合 schema（{}）。"),
}


def failure(kind: type[E], detail: str) -> E:
    """An error that says, on one line, what happened and what to do."""
    printable = "".join(c if c.isprintable() else " " for c in detail[:MAX_DETAIL_CHARACTERS])
    return kind(say(*ADVICE[kind]).format(" ".join(printable.split())))


def bad_input(english: str, chinese: str) -> BadRequestError:
    """The error for a mistake in the call, found before anything is sent."""
    return BadRequestError(say(english, chinese))
