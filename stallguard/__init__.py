"""Run commands under a watchdog that aborts a stalled download, and says how to switch source.

>>> outcome = run("git clone https://github.com/nodejs/node.git")
>>> if outcome.stalled:
...     print(outcome.hint)
"""

from typing import TYPE_CHECKING

from stallguard.config import ConfigError
from stallguard.events import Event
from stallguard.guard import Guard
from stallguard.results import Outcome

if TYPE_CHECKING:
    from stallguard.command_line import classify
    from stallguard.function_calls import cancelled

__all__ = ["ConfigError", "Event", "Guard", "Outcome", "cancelled", "classify", "run"]

run = Guard().run

_LOADED_ON_USE = {"cancelled": "function_calls", "classify": "command_line"}


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
