"""The input of the Responses API, which may refer to earlier responses by their ids."""

import threading
from http import HTTPStatus
from typing import Any

import msgspec
from cachetools import LRUCache

from .. import say
from .client_request import convert
from .errors import ApiError, bad_request
from .messages import Function, Message, PastCall

Item = dict[str, Any]

MAX_STORED_BYTES = 128 * 2**20


class ResponseStore:
    """Recent responses, kept in memory. When it is full, the least recently used ones go.

    Vercel's SDK needs it by default: it sends back only the ids of what the model wrote.
    """

    def __init__(self) -> None:
        self._items: LRUCache[str, bytes] = LRUCache(MAX_STORED_BYTES, getsizeof=len)
        self._lock = threading.Lock()

    def save(self, response_id: str, input_items: list[Item], output: list[Item]) -> None:
        lists = {item["id"]: [item] for item in output} | {response_id: input_items + output}
        encoded = {key: msgspec.json.encode(items) for key, items in lists.items()}
        with self._lock:
            self._items.update({k: v for k, v in encoded.items() if len(v) <= MAX_STORED_BYTES})

    def resolve(self, previous_response_id: str | None, items: list[Item]) -> list[Item]:
        """The whole conversation, with each id replaced by what it stands for."""
        resolved = self._load(previous_response_id) if previous_response_id else []
        seen = set()  # A small request must not grow without limit by repeating one id.
        for item in items:
            if _kind(item) != "item_reference":
                resolved.append(item)
            elif (key := str(item.get("id"))) not in seen:
                seen.add(key)
                resolved += self._load(key)
        return resolved

    def _load(self, key: str) -> list[Item]:
        with self._lock:
            encoded = self._items.get(key)
        if encoded is None:
            message = say(
                f"The gateway does not have {key!r}. It keeps only recent responses, and only "
                "until it restarts. Send the whole conversation, with `store: false`.",
                f"网关中没有 {key!r}。网关只保留最近的回答，重启后即清空。"
                "请设置 `store: false` 并发送完整的对话。",
            )
            raise ApiError(HTTPStatus.BAD_REQUEST, "previous_response_not_found", message)
        return msgspec.json.decode(encoded, type=list[Item])


def to_messages(items: list[Item]) -> list[Message]:
    """Earlier reasoning is left out, as it is in Chat Completions."""
    return [_message(item) for item in items if _kind(item) != "reasoning"]


def _kind(item: Item) -> Any:
    """Messages and references may omit their type."""
    return item.get("type") or ("item_reference" if item.keys() == {"id"} else "message")


def _message(item: Item) -> Message:
    kind, call_id = _kind(item), str(item.get("call_id"))
    if kind in ("function_call", "custom_tool_call"):
        call = PastCall(call_id, convert(item, Function, "input"))
        return Message("assistant", tool_calls=[call])
    if kind in ("function_call_output", "custom_tool_call_output"):
        item = {"role": "tool", "content": item.get("output"), "tool_call_id": call_id}
    elif kind != "message":
        raise bad_request(
            f"Input items of type {kind!r} are not supported.", f"不支持 {kind!r} 类型的输入项。"
        )
    return convert(item, Message, "input")
