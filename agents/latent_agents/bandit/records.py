"""Everything that an agent keeps for each task, and the check that it fits in memory."""

from typing import NamedTuple

import numpy as np
import psutil

from latent_agents.bandit.kernels import Floats
from latent_agents.bandit.statistics import Statistics

_WORKING_COPIES = 3  # A fit holds at most about so many times the records' size, themselves included.
_WORKING_MATRICES = 200  # And so many d x d matrices, however few the tasks.


class Records(NamedTuple):
    """One row a task, and a last row that stands for all tasks. The order is that of `learn_rewards`.

    Attributes:
        gram, cross, totals: as in `Statistics`.
        returns: how often the arm chosen last was on offer again, and how often that was checked.
        last_arms: the arm chosen last.
        reviews: the count at which the belief is next worked out afresh.
        means, factors: the belief, as in `Posterior`. The last row is that of a task without data.
    """

    gram: Floats
    cross: Floats
    totals: Floats
    returns: Floats
    last_arms: Floats
    reviews: Floats
    means: Floats
    factors: Floats

    @classmethod
    def empty(cls, n_tasks: int, dimension: int) -> "Records":
        """All zeros. A size that cannot fit in the free memory raises `ValueError`."""
        square = dimension, dimension
        shapes = square, (2, dimension), (2, 2), (2,), (dimension,), (), (dimension,), square
        numbers = (n_tasks + 1) * sum(int(np.prod(shape)) for shape in shapes)
        needed = 8 * (_WORKING_COPIES * numbers + _WORKING_MATRICES * dimension**2)
        if needed > (free := psutil.virtual_memory().available):
            raise ValueError(
                f"too large: {n_tasks:,} tasks of dimension {dimension:,} need about {needed / 1e9:,.1f} GB "
                f"of memory, and {free / 1e9:,.1f} GB are free; use fewer features or tasks"
            )
        return cls(*(np.zeros((n_tasks + 1, *shape)) for shape in shapes))

    @property
    def statistics(self) -> Statistics:
        """A view of the sums. Its last row stays empty."""
        return Statistics(self.gram, self.cross, self.totals)

    def extended(self, count: int) -> "Records":
        """A copy with room for `count` more tasks."""
        larger = Records.empty(len(self.means) - 1 + count, self.means.shape[1])
        for old, new in zip(self, larger, strict=True):
            new[: len(old) - 1], new[-1] = old[:-1], old[-1]
        return larger
