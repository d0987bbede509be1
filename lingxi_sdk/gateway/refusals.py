"""Errors in OpenAI's shape."""

import math
from typing import Any

from .. import AccountState, LingxiError, say

STATUSES = {
    AccountState.bad_request: 400,
    AccountState.session_dead: 401,
    AccountState.quota: 402,
    AccountState.no_such_model: 404,
    AccountState.rate_limit: 429,
    AccountState.transport: 502,
    AccountState.unknown: 502,
    AccountState.unavailable: 503,
}


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, retry_after: float | None = None):
        self.status = status
        self.headers = {"Retry-After": str(math.ceil(retry_after))} if retry_after else {}
        kind = "invalid_request_error" if status < 500 else "api_error"
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "code": code, "param": None}
        }


def before_spending(error: LingxiError) -> Refusal:
    return Refusal(STATUSES[error.state], error.state.value, str(error), error.retry_after)


def after_spending(state: AccountState = AccountState.unknown) -> Refusal:
    """Some clients resend when the text has a number or a word like "timeout", so it is fixed."""
    message = say(
        "Lingxi did not finish this answer. The prompt may have cost credits, so it was not "
        "sent again. The gateway's log has the cause.",
        "灵犀没有完成这次回答。提示词可能已消耗智点，因此没有重发。原因见网关日志。",
    )
    return Refusal(STATUSES[state], "answer_incomplete", message)
