"""The service's failure signals, and the one table that maps them to errors."""

import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any, NamedTuple

from ..errors import (
    BadRequestError,
    LingxiError,
    ModerationError,
    NoSuchModelError,
    QuotaError,
    RateLimitError,
    SessionDeadError,
    TransportError,
    UnavailableError,
    UnknownError,
    failure,
)
from ..i18n import say
from .json_values import fields, number


class Signal(NamedTuple):
    kind: type[LingxiError]
    status: int | None
    words: tuple[str, ...]


# The first row whose status or any of whose words is present wins. A 403 that names no other
# cause means an expired cookie, so that row comes last.
SIGNALS = (
    Signal(ModerationError, None, ("AuditFailed", "暂时无法回答此问题")),
    Signal(SessionDeadError, 401, ("UserUnauthorized", "401020001", "not_login", "请重新登录")),
    Signal(BadRequestError, None, ("PermissionDenied",)),
    Signal(QuotaError, 402, ("InsufficientCredits", "DailyQuotaExhausted", "智点不足", "积分不足")),
    Signal(RateLimitError, 429, ("TooManyRequests",)),
    Signal(NoSuchModelError, None, ("指定模型暂不可用",)),
    Signal(BadRequestError, 400, ("InvalidArgument", "400000007")),
    Signal(UnavailableError, 404, ("SQLNoRows", "会话不存在", "数据不存在")),
    Signal(UnknownError, None, ("AIError",)),
    Signal(SessionDeadError, 403, ()),
)
KNOWN_CODES = frozenset(word for signal in SIGNALS for word in signal.words)
CODE_FIELDS = frozenset(("result", "code", "v7code", "error"))
TEXT_FIELDS = ("hint", "msg", "message", "reason")
SIGNAL_FIELDS = ("status", "result", "code", "v7code", *TEXT_FIELDS, "error", "err")
SUCCESS_CODES = ("", "0", "200", "ok", "success", "completed", "finished")
FAILED_STATUSES = ("failed", "failure", "error", "cancelled", "canceled", "aborted", "timeout")
# Lingxi refuses in JSON. With any other body, these statuses come from something in between.
BLOCKING_STATUSES = (400, 405, 407, 426, 451)


def from_signal(source: str, body: Any, status: int | None = None) -> LingxiError:
    """The error for a failed reply or frame."""
    words = _signal_words(body)
    text = " ".join(words)
    statuses = {str(status), *words}
    kinds = (
        signal.kind
        for signal in SIGNALS
        if (signal.status and str(signal.status) in statuses)
        or any(word in text for word in signal.words)
    )
    return failure(next(kinds, UnknownError), f"{source}: {text}" if text else source)


def from_response(status: int, body: Any, retry_after: str) -> LingxiError:
    """The error for an HTTP reply or a refused WebSocket handshake."""
    # A web page is not from Lingxi's API, so its words mean nothing here.
    is_page = isinstance(body, str) and body.lstrip().startswith("<")
    error = from_signal(f"HTTP {status}", None if is_page else body, status)
    is_firewall_page = is_page and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if is_firewall_page or (status in BLOCKING_STATUSES and not isinstance(body, dict)):
        detail = say(
            f"HTTP {status}: a firewall or proxy blocked the request",
            f"HTTP {status}：请求被防火墙或代理拦截",
        )
        error = failure(TransportError, detail)
    error.retry_after = _seconds(retry_after.strip())
    return error


def is_success_code(code: Any) -> bool:
    if isinstance(code, dict):  # Such as "error": {"code": 0, "message": ""}.
        return all(map(is_success_code, code.values()))
    return not code or str(code).lower() in SUCCESS_CODES


def known_codes(body: dict[str, Any]) -> set[str]:
    """The table's codes that `body` has as the exact value of a code field."""
    values = [*map(body.get, CODE_FIELDS), fields(body.get("error")).get("code")]
    return {str(value) for value in values if isinstance(value, str | int)} & KNOWN_CODES


def reports_failure(body: dict[str, Any]) -> bool:
    """Whether a status message reports any failure, known or not. Not for a block's frames."""
    status = body.get("status")
    text = " ".join(str(body.get(name, "")) for name in TEXT_FIELDS)
    return (
        not all(is_success_code(body.get(name)) for name in ("code", "v7code", "error", "err"))
        or str(status).lower() in FAILED_STATUSES
        or str(body.get("result")).lower() in FAILED_STATUSES
        or (number(status) or 0) >= HTTPStatus.BAD_REQUEST
        or any(code in text for code in KNOWN_CODES)
    )


def _signal_words(body: Any) -> list[str]:
    """Only the fields that report a failure. The others may hold the model's text."""
    if isinstance(body, dict):
        return [word for field in SIGNAL_FIELDS for word in _signal_words(body.get(field))]
    if isinstance(body, list):
        return [word for item in body for word in _signal_words(item)]
    return [str(body)] if body else []


def _seconds(retry_after: str) -> float | None:
    """Retry-After is a number of seconds or a date."""
    date = parsedate_tz(retry_after)
    seconds = mktime_tz(date) - time.time() if date else number(retry_after)
    return None if seconds is None else max(0.0, float(seconds))
