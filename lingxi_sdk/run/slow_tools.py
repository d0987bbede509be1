"""A notice for each sandbox tool that runs past stallguard's timer for its kind."""

import math
import time
from collections.abc import Iterable

from ..events import Event, Notice, ToolCall, ToolStarted
from ..i18n import say
from ..protocol.sandbox_tools import TOOLS, tool_title


class ToolTimers:
    def __init__(self) -> None:
        self._running: dict[tuple[str, str], tuple[float, Notice]] = {}

    @property
    def next_deadline(self) -> float:
        return min(when for when, _ in self._running.values()) if self._running else math.inf

    def observe(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, ToolCall):
                self._running.pop((event.name, event.id), None)
            elif isinstance(event, ToolStarted) and (seconds := _timer(event.name)):
                title = tool_title(event.name, event.brief)
                text = say(
                    f"Still running after {seconds:g} s: {title}",
                    f"已运行超过 {seconds:g} 秒，仍在继续：{title}",
                )
                notice = Notice(text, "slow_tool")
                self._running[event.name, event.id] = (time.monotonic() + seconds, notice)

    def overdue(self, now: float) -> list[Notice]:
        late = [key for key, (when, _) in self._running.items() if when <= now]
        return [self._running.pop(key)[1] for key in late]


def _timer(name: str) -> float | None:
    from stallguard import config, policy  # A run that uses no tool never loads it.

    try:
        settings = config.load()
    except config.ConfigError:
        settings = config.load({})  # stallguard reports its broken file; a paid run goes on.
    rule = policy.rule(TOOLS[name].timed_as if name in TOOLS else name, settings)
    return rule.seconds if settings.enabled else None
