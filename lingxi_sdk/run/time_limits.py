"""A run's two time limits: on the whole run, and on silence."""

import math
import time

from ..errors import TransportError, failure
from ..i18n import say

QUESTION_SECONDS = 1.5
"""The silence after a question that ends the run. Its text may take several frames to arrive."""


class TimeLimits:
    def __init__(self, timeout: float, idle_timeout: float) -> None:
        self._timeout, self._idle_timeout = timeout, idle_timeout
        self._timeout_at = self._idle_at = math.inf

    @property
    def next_deadline(self) -> float:
        return min(self._timeout_at, self._idle_at)

    @property
    def timed_out(self) -> bool:
        return time.monotonic() >= self._timeout_at

    @property
    def idle(self) -> bool:
        return time.monotonic() >= self._idle_at

    def start(self) -> None:
        self._timeout_at = time.monotonic() + self._timeout

    def expect_frame(self, after_question: bool) -> None:
        """Count the silence from now. So the time that a slow consumer takes is not silence."""
        seconds = QUESTION_SECONDS if after_question else self._idle_timeout
        self._idle_at = time.monotonic() + seconds

    def expect_no_more_frames(self) -> None:
        self._idle_at = math.inf

    def timeout_error(self) -> TransportError:
        return TransportError(
            say(
                f"The run was stopped at its timeout of {self._timeout:g} s.",
                f"运行达到 {self._timeout:g} 秒的 timeout，已停止。",
            )
        )

    def idle_error(self) -> TransportError:
        detail = say(
            f"no frame for {self._idle_timeout:g} s; idle_timeout raises that limit",
            f"{self._idle_timeout:g} 秒内没有收到任何帧，可调大 idle_timeout",
        )
        return failure(TransportError, detail)
