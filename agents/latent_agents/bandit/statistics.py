"""All that a linear model needs to know about each task's past: sums of products, no history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latent_agents.bandit.kernels import Floats, Ints


class Statistics(NamedTuple):
    """Sums over each task's chosen arms x and rewards y.

    Attributes:
        gram: sum of x x', shape (tasks, d, d).
        cross: sums of y x and of x, shape (tasks, 2, d).
        totals: [[sum y^2, sum y], [sum y, count]], shape (tasks, 2, 2).
    """

    gram: Floats
    cross: Floats
    totals: Floats

    @property
    def counts(self) -> Floats:
        """The number of rewards of each task."""
        return self.totals[:, 1, 1]

    @property
    def dimension(self) -> int:
        """The number of features."""
        return int(self.gram.shape[1])

    @property
    def squared_arm_length(self) -> float:
        """The mean of x.x over all chosen arms."""
        return float(np.einsum("pii->", self.gram) / self.counts.sum())

    def take(self, tasks: Ints) -> "Statistics":
        """The statistics of the given tasks, which are distinct and in order."""
        if tasks[-1] - tasks[0] + 1 == len(tasks):
            return Statistics(*(sums[tasks[0] : tasks[-1] + 1] for sums in self))
        return Statistics(*(sums[tasks] for sums in self))

    def thinned(self, tasks: Ints, rewards: float, at_least: int) -> Ints:
        """Evenly spaced ones of `tasks`: enough to have about so many rewards, and `at_least` so many."""
        wanted = max(at_least, round(len(tasks) * rewards / self.counts[tasks].sum()))
        return tasks if wanted >= len(tasks) else tasks[np.arange(wanted) * len(tasks) // wanted]

    def transformed(self, basis: NDArray[np.float64] | None) -> "Statistics":
        """The statistics of the features x @ basis. `None` stands for the identity."""
        if basis is None:
            return self
        return Statistics(basis.T @ self.gram @ basis, self.cross @ basis, self.totals)
