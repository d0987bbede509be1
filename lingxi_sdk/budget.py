"""Keeping runs within a limit of credits, when the service tells a run's cost only at its end."""

import math

from .errors import BadRequestError, bad_input

MAX_RUNS_WITHOUT_PRICE = 3
"""If this many runs end before any has reported a cost, the limit cannot be kept."""


class Budget:
    """What has been spent, and whether another run fits in `max_credits`. It has no lock."""

    def __init__(self, max_credits: float | None) -> None:
        self._limit = math.inf if max_credits is None else max_credits
        self._reported: float = 0
        self._priced_runs = self._unpriced_runs = 0

    @property
    def price(self) -> float | None:
        """The average cost of a run. None until one has been reported."""
        return self._reported / self._priced_runs if self._priced_runs else None

    @property
    def spent(self) -> float:
        """A run with no reported cost, such as a cut one, counts as an average run."""
        return self._reported + self._unpriced_runs * (self.price or 0)

    def charge(self, credits: float | None) -> None:
        if credits is None:
            self._unpriced_runs += 1
        else:
            self._priced_runs += 1
            self._reported += credits

    def allows_another(self, running: int) -> bool:
        """Whether one more run and the `running` ones are expected to fit.

        The first run goes alone, to show the price. After that, no more run at once than have
        reported a cost, so that one cheap run cannot let many expensive ones start.
        """
        if self._limit == math.inf:
            return True
        if self.price is None:
            return not running and self._limit > 0 and self._unpriced_runs < MAX_RUNS_WITHOUT_PRICE
        expected = self.spent + (running + 1) * self.price
        fits = expected <= self._limit or math.isclose(expected, self._limit)
        return fits and running < self._priced_runs

    def error(self) -> BadRequestError:
        """Why no further run is allowed, although none is running."""
        spent, limit, runs = f"{self.spent:g}", f"{self._limit:g}", self._unpriced_runs
        if self.price is None and runs:
            return bad_input(
                f"{runs} runs ended without reporting a cost, so max_credits cannot be kept.",
                f"已有 {runs} 次运行没有报告费用，无法保证不超过 max_credits。",
            )
        return bad_input(
            f"It has spent {spent} credits, and max_credits is {limit}.",
            f"已消耗 {spent} 智点，max_credits 为 {limit}。",
        )
