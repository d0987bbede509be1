"""Many prompts: in parallel, in order, within a budget, and never paid for twice.

`StreamedBatch` reads prompts as it needs them. `Batch` knows all of its rows first, so it can
count, share and pack them. Both turn prompts into jobs, which the `Scheduler` sends.
"""

from .rows import Batch, Plan
from .scheduler import Scheduler

__all__ = ["Batch", "Plan", "Scheduler"]
