"""Many prompts: in parallel, in order, within a budget, and never paid for twice."""

from .scheduler import Batch

__all__ = ["Batch"]
