"""Which requests may have cost credits, so that a client's retry cannot pay for them again."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from .. import say
from .refusals import Refusal

WINDOW_SECONDS = 120


@dataclass(eq=False)
class Ticket:
    """One request under way."""

    key: Hashable
    client_left: Callable[[], bool]
    spent: bool = True
    """Taken as true until the run shows that its prompt never left."""
    delivered: bool = False


class Ledger:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._open: set[Ticket] = set()
        self._ended: OrderedDict[tuple[Hashable, bool], float] = OrderedDict()
        """When each (key, delivered) last ended, oldest first."""
        self._lock = threading.Lock()

    def admit(self, ticket: Ticket, marked_as_retry: bool) -> None:
        with self._lock:
            expired = time.monotonic() - WINDOW_SECONDS
            while self._ended and next(iter(self._ended.values())) < expired:
                self._ended.popitem(last=False)
            twins = [other for other in self._open if other.key == ticket.key]
            lost = (ticket.key, False) in self._ended or any(t.client_left() for t in twins)
            if lost or (marked_as_retry and (twins or (ticket.key, True) in self._ended)):
                raise _repeated()
            if len(self._open) >= self._max_streams:
                raise _busy(self._max_streams)
            self._open.add(ticket)

    def release(self, ticket: Ticket) -> None:
        """Safe to repeat."""
        with self._lock:
            if ticket in self._open and ticket.spent:
                self._ended[ticket.key, ticket.delivered] = time.monotonic()
                self._ended.move_to_end((ticket.key, ticket.delivered))
            self._open.discard(ticket)


def _repeated() -> Refusal:
    message = say(
        "Invalid request: it repeats one that was already sent to Lingxi and may have cost "
        "credits. To send it again on purpose, change it or wait two minutes.",
        "Invalid request：该请求与刚才已发给灵犀的请求相同，可能已消耗智点。"
        "如确需重发，请修改内容或等待两分钟。",
    )
    return Refusal(400, "repeated_request", message)


def _busy(limit: int) -> Refusal:
    message = say(
        f"The gateway is at its limit of {limit} streams. Nothing was spent; try again shortly.",
        f"网关已达到 {limit} 个并发流的上限。未消耗智点，请稍后再试。",
    )
    return Refusal(429, "too_many_streams", message, retry_after=1)
