"""Past runs, in a SQLite file that only its owner can read."""

from .runs import History, PastRun

__all__ = ["History", "PastRun"]
