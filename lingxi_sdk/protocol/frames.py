"""The WebSocket's messages: the one that we send, and how to read a single one that we receive."""

import json
from collections.abc import Callable
from typing import Any

from ..errors import LingxiError, UnknownError, failure
from ..i18n import say
from .json_values import fields, json_or_text, to_text, with_valid_unicode
from .signals import from_signal, known_codes, reports_failure

BLOCK_START, BLOCK_CONTENT, BLOCK_END = "component.start", "component.content", "component.end"
END_EVENTS = ("run.end", "stream.end", "done")
ERROR_EVENTS = ("error", "run.error", "force.stop", "run.cancelled", "agent.error")
HEARTBEATS = (None, "ping", "pong", "heartbeat")
# On a block's frame, these may describe one failed tool. The agent can recover from that.
TOOL_CODES = {"PermissionDenied", "InvalidArgument", "TooManyRequests"}


def user_input(text: str, model: str, reasoning_effort: str) -> bytes:
    agent_input = {
        "text": text,
        "files": [],
        "refs": [],
        "file_ids": [],
        "upload_ids": [],
        "expect_model": model,
        "reasoning_effort": reasoning_effort,
        "current_mode": "agent",
        "permission_mode": "default",
        "browser_plugin_enabled": False,
    }
    headers = {"client_type": "pc_web", "open_position": "copilotchat_web"}
    data = {"agent_input": agent_input, "headers": headers}
    return to_text({"event": "user.input", "data": data}).encode()


def error_in(frame: dict[str, Any], redact: Callable[[str], str]) -> LingxiError | None:
    """The failure that a frame reports, at its top level or in `data`, whatever its event."""
    event, data = frame.get("event"), frame.get("data")
    codes = known_codes(frame) | known_codes(fields(data))
    if event in (BLOCK_START, BLOCK_CONTENT, BLOCK_END):
        codes -= TOOL_CODES
    is_status = event is None or event in END_EVENTS
    if not (
        codes
        or event in ERROR_EVENTS
        or (is_status and (reports_failure(frame) or reports_failure(fields(data))))
    ):
        return None
    return from_signal(str(event or "frame"), json_or_text(redact(json.dumps([frame, data]))))


class FrameParser:
    def __init__(self) -> None:
        self._held_halves: dict[str, str] = {}
        """By block id: the first half of a surrogate pair, until the next delta completes it."""

    def parse(self, raw: bytes) -> dict[str, Any]:
        """Empty for a message that is not a JSON object, such as a bare "pong"."""
        import msgspec  # Not needed at start-up.

        try:
            return fields(msgspec.json.decode(raw))
        except (msgspec.DecodeError, ValueError, RecursionError):
            pass
        return fields(self._parse_leniently(raw))

    def _parse_leniently(self, raw: bytes) -> Any:
        """Read what JavaScript writes but msgspec refuses: NaN, a BOM, and half of an emoji."""
        try:
            text = raw.decode("utf-8-sig")
            if not text.lstrip().startswith("{"):
                return None
            frame = json.loads(text)
            self._join_halves(fields(frame.get("data")))
            return with_valid_unicode(frame)
        except (ValueError, RecursionError) as error:
            cause = type(error).__name__
        raise failure(UnknownError, say(f"unreadable frame: {cause}", f"无法解析的帧：{cause}"))

    def _join_halves(self, data: dict[str, Any]) -> None:
        if isinstance(delta := data.get("delta"), str):
            block_id = str(data.get("id"))
            delta = self._held_halves.pop(block_id, "") + delta
            if "\ud800" <= delta[-1:] <= "\udbff":
                delta, self._held_halves[block_id] = delta[:-1], delta[-1]
            data["delta"] = delta
