"""After a stall: the hint, and if the user wants it, a retry on a mirror."""

from stallguard.retry.attempts import Plan, Recovered, prepare

__all__ = ["Plan", "Recovered", "prepare"]
