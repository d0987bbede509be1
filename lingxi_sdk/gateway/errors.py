"""Errors in the shape that OpenAI clients expect."""

import math
from http import HTTPStatus
from typing import Any

from .. import AccountState, LingxiError, ModerationError, PromptTooLongError, say

STATUSES = {
    AccountState.bad_request: HTTPStatus.BAD_REQUEST,
    AccountState.session_dead: HTTPStatus.UNAUTHORIZED,
    AccountState.quota: HTTPStatus.PAYMENT_REQUIRED,
    AccountState.no_such_model: HTTPStatus.NOT_FOUND,
    AccountState.rate_limit: HTTPStatus.TOO_MANY_REQUESTS,
    AccountState.transport: HTTPStatus.BAD_GATEWAY,
    AccountState.unknown: HTTPStatus.BAD_GATEWAY,
    AccountState.unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
}

# DSH sends a request again if the error's text has a number such as 503, or a word such as
# "timeout" or "connection". So after a prompt is sent we use only these fixed texts.
CAUSES = {
    AccountState.bad_request: ("Lingxi refused the prompt.", "灵犀拒绝了这个提示词。"),
    AccountState.session_dead: (
        "Lingxi rejected the cookie. Run `lingxi login`, or restart with a new LINGXI_WPS_SID.",
        "灵犀拒绝了 Cookie，请运行 `lingxi login`，或更新 LINGXI_WPS_SID 后重启。",
    ),
    AccountState.quota: ("The account is out of credits.", "账号智点不足。"),
    AccountState.no_such_model: ("Lingxi does not offer this model.", "灵犀没有这个模型。"),
    AccountState.rate_limit: ("Lingxi is throttling this account.", "灵犀正在对该账号限流。"),
}
MODERATION = (
    "Lingxi's content moderation refused the prompt or the answer.",
    "提示词或回答未通过灵犀的内容审核。",
)
INCOMPLETE = (
    "Lingxi did not finish this answer. The gateway's log has the cause.",
    "灵犀没有完成这次回答，原因见网关日志。",
)
NOT_SENT_AGAIN = (
    " The prompt may have cost credits, so it was not sent again.",
    "提示词可能已消耗智点，因此没有重发。",
)
TOO_LONG = "context_length_exceeded"


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, retry_after: float | None = None, **extra: str
    ) -> None:
        super().__init__(message)
        self.cause = message
        """For the log, which may say more than the message."""
        self.status = int(status)
        self.headers = {"Retry-After": str(math.ceil(retry_after))} if retry_after else {}
        is_our_fault = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        kind = "api_error" if is_our_fault else "invalid_request_error"
        self.details: dict[str, Any] = {
            "message": message,
            "type": kind,
            "code": code,
            "param": None,
            **extra,
        }


def bad_request(english: str, chinese: str) -> ApiError:
    return ApiError(HTTPStatus.BAD_REQUEST, "bad_request", say(english, chinese))


def failed_before_sending(error: LingxiError) -> ApiError:
    """Nothing was spent, so the client may see the whole message, and may try again."""
    if isinstance(error, PromptTooLongError):
        # Agents know this error by OpenAI's code or words, and then compact their history.
        message = f"Your input exceeds the context window of this model ({TOO_LONG}). {error}"
        return ApiError(HTTPStatus.BAD_REQUEST, TOO_LONG, message)
    return ApiError(STATUSES[error.state], error.state.value, str(error), error.retry_after)


def failed_after_sending(error: LingxiError | None = None) -> ApiError:
    state = error.state if error else AccountState.unknown
    cause = MODERATION if isinstance(error, ModerationError) else CAUSES.get(state)
    code = state.value if cause else "answer_incomplete"
    return ApiError(STATUSES[state], code, say(*cause or INCOMPLETE) + say(*NOT_SENT_AGAIN))


def empty_answer() -> ApiError:
    error = failed_after_sending()
    error.cause = "the answer is empty"
    return error


def wrong_format(answer: str) -> ApiError:
    """The answer was paid for, so it goes along with the error."""
    message = say(
        "Lingxi's answer does not fit the requested schema or tool call. It is in `error.answer`.",
        "灵犀的回答不符合所要求的 schema 或工具调用格式，原文见 `error.answer`。",
    )
    message += say(*NOT_SENT_AGAIN)
    return ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, "schema_mismatch", message, answer=answer)


def unreadable_call(answer: str, cause: str) -> ApiError:
    """The cause may quote the model, so it stays out of the message."""
    message = say(
        "Lingxi wrote a tool call that cannot be read, so nothing was run. The gateway's log has "
        "the cause. Ask it to continue, or try another model.",
        "灵犀写出的工具调用无法解析，因此没有执行任何操作，原因见网关日志。请让它继续，或换用其他模型。",
    )
    message += say(*NOT_SENT_AGAIN)
    error = ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, "unreadable_call", message, answer=answer)
    error.cause = f"a tool call is unreadable: {cause}"
    return error


def stuck_agent(repeats: int) -> ApiError:
    message = say(
        f"Invalid request: the agent is stuck. Its last {repeats} rounds had the same answer and "
        "the same result, so this one was not sent. To go on, send a different message.",
        f"Invalid request：智能体陷入了循环。最近 {repeats} 轮的回答和结果完全相同，"
        "因此本轮没有发送。如需继续，请发送一条不同的消息。",
    )
    return ApiError(HTTPStatus.BAD_REQUEST, "repeated_answer", message)


def over_budget(reason: LingxiError) -> ApiError:
    # DSH never retries an error that says "quota exceeded", whatever numbers it has.
    message = say(
        f"Quota exceeded: the gateway has reached --max-credits. {reason} Restart it to go on.",
        f"Quota exceeded：网关已达到 --max-credits 的上限。{reason}重启后可继续使用。",
    )
    return ApiError(HTTPStatus.PAYMENT_REQUIRED, "insufficient_quota", message)


def repeated_request(first_failure: ApiError) -> ApiError:
    # DSH never retries an error that says "Invalid request", so both languages begin with it.
    message = say(
        "Invalid request: it repeats one that just failed. To send it again on purpose, change it "
        f"or wait two minutes. The failure was: {first_failure}",
        "Invalid request：该请求与刚才失败的请求相同。如确需重发，请修改内容或等待两分钟。"
        f"失败原因：{first_failure}",
    )
    return ApiError(HTTPStatus.BAD_REQUEST, "repeated_request", message)


def too_many_streams(limit: int) -> ApiError:
    message = say(
        f"The gateway is at its limit of {limit} streams. Nothing was spent; try again shortly.",
        f"网关已达到 {limit} 个并发流的上限。未消耗智点，请稍后再试。",
    )
    return ApiError(HTTPStatus.TOO_MANY_REQUESTS, "too_many_streams", message, retry_after=1)
