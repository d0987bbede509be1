"""After a stall: the hint, and if the user wants it, a retry on a mirror."""

from stallguard import hints
from stallguard.config import Config
from stallguard.mirrors.find_source import locate
from stallguard.retry.attempts import Plan, Recovered, prepare

__all__ = ["Plan", "Recovered", "advise", "prepare"]


def advise(stall: hints.Stall, config: Config, lang: str | None = None) -> str:
    """The hint for a stalled download. It reads the tool's settings and contacts nothing."""
    return hints.download(stall, locate(stall), config, lang)
