"""Giving an observation the code of the cluster that predicts it best."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.vector.clusters import MAX_CODES, Clusters, predictive_terms
from latent_agents.tabular.vector.view import Matrix, View

_NOVELTY_MARGIN = 10
_CHUNK = 2_048


class Codebook:
    """Means [K, d] in a view in which the clusters' shared covariance is the identity.

    Args:
        sizes: the number of points behind each mean.
        novelty: the squared distance beyond which an observation belongs to no known cluster.
        room: how many more codes `admit` may open.
    """

    def __init__(self, view: View, means: Matrix, sizes: Matrix, novelty: float, room: int) -> None:
        self._view, self._novelty, self._room = view, novelty, room
        self._tabulate(means, sizes)

    @classmethod
    def of(cls, view: View, clusters: Clusters) -> Self:
        """The codebook of `clusters`, whose points were seen through `view`."""
        count = len(clusters.sizes)
        return cls(
            View(view.centre, view.axes @ clusters.metric.astype(view.axes.dtype)),
            clusters.means @ clusters.metric,
            clusters.sizes.astype(np.float64),
            clusters.stray_cost + _NOVELTY_MARGIN,
            min(max(32, count), MAX_CODES - count),
        )

    def __len__(self) -> int:
        return len(self._means)

    def codes(self, observations: NDArray[Any]) -> Ints:
        """The code of each row of `observations` [n, D]."""
        chunks = np.array_split(observations, len(observations) // _CHUNK + 1)
        return np.concatenate([self._costs(self._view(chunk)).argmin(1) for chunk in chunks])

    def code(self, observation: NDArray[Any], may_open: bool = False) -> int:
        """The code of one observation [D]. If `may_open`, one far from every cluster founds a new code."""
        point = self._view(observation)
        costs = self._costs(point)
        code = int(costs.argmin())
        if may_open and self._room and costs.item(code) - self._offsets.item(code) > self._novelty:
            self._room -= 1
            self._tabulate(np.vstack([self._means, point]), np.append(self._sizes, 1))
            return len(self) - 1
        return code

    def _costs(self, points: Matrix) -> Matrix:
        squares = np.vecdot(points, points)[..., None]
        return points @ self._slopes + squares * self._shrinks + self._intercepts

    def _tabulate(self, means: Matrix, sizes: Matrix) -> None:
        self._means, self._sizes = means, sizes
        self._shrinks, self._offsets = predictive_terms(sizes, means.shape[1])
        self._slopes = np.ascontiguousarray(-2 * means.T * self._shrinks)
        self._intercepts = self._shrinks * np.square(means).sum(1) + self._offsets

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs."""
        names = {"means": self._means, "sizes": self._sizes, "novelty": self._novelty, "room": self._room}
        return {"centre": self._view.centre, "axes": self._view.axes, **names}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The codebook that `get_state` described."""
        view = View(state["centre"], state["axes"])
        return cls(view, state["means"], state["sizes"], state["novelty"], state["room"])
