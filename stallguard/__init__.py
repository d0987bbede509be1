"""Run commands under a watchdog that aborts a stalled download, and says how to switch source.

>>> outcome = run("git clone https://github.com/nodejs/node.git")
>>> if outcome.stalled:
...     print(outcome.hint)
"""

# Every shim imports this package, so each name is loaded on first use. Even `typing` is too slow.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from stallguard.command_line import classify
    from stallguard.config import ConfigError
    from stallguard.events import Event
    from stallguard.function_calls import cancelled
    from stallguard.guard import Guard, run
    from stallguard.results import Outcome

__all__ = ["ConfigError", "Event", "Guard", "Outcome", "cancelled", "classify", "run"]

_MODULES = {"cancelled": "function_calls", "classify": "command_line", "ConfigError": "config"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'guard')}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
