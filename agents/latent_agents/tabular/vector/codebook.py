"""Giving an observation the code of the nearest mean."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from latent_agents.compiled import vectorised_kernel
from latent_agents.tabular.counts import Ints
from latent_agents.tabular.vector.clusters import MAX_CODES, Clusters, predictive_terms, squared_distances
from latent_agents.tabular.vector.view import Matrix, View

_CHANCE_DEVIATIONS = 8
_SHARE_OF_SPACING = 0.4
_BEYOND_THE_FARTHEST = 1.25
_LEAST_ROOM = 32


@dataclass
class Codebook:
    """Means [K, d] in a view. A point at squared distance q from mean k costs `shrinks[k] q + offsets[k]`.

    Attributes:
        novelty: the shrunk squared distance beyond which an observation belongs to no known mean.
        room: how many more codes may be opened for such observations.
    """

    view: View
    means: Matrix
    shrinks: Matrix
    offsets: Matrix
    novelty: float = 0.0
    room: int = 0

    @classmethod
    def of_clusters(cls, view: View, clusters: Clusters) -> Self:
        """The codebook of `clusters`, whose points were seen through `view`."""
        metric, count = clusters.metric, len(clusters.sizes)
        means = (clusters.means @ metric).astype(np.float32)
        terms = predictive_terms(clusters.sizes.astype(np.float64), len(metric))
        farthest = np.square(clusters.points @ metric - means[clusters.labels]).sum(1).max()
        # A false alarm makes a state that cannot be reached again, which an optimist would chase for long.
        size = len(metric)
        novelty = max(
            size + _CHANCE_DEVIATIONS * np.sqrt(2 * size) + 10,
            size + _SHARE_OF_SPACING * _usual_spacing(means),
            _BEYOND_THE_FARTHEST * farthest,
        )
        room = min(max(_LEAST_ROOM, count), MAX_CODES - count)
        return cls(view.then(metric), means, *terms, float(novelty), room)

    @classmethod
    def of_centres(cls, view: View, centres: Matrix) -> Self:
        """The codebook that picks the nearest centre, and opens no codes."""
        return cls(view, centres, np.ones(len(centres)), np.zeros(len(centres)))

    def __len__(self) -> int:
        return len(self.means)

    def codes(self, observations: NDArray[Any]) -> Ints:
        """The code of each row of `observations` [n, D]."""
        return _nearest_codes(self.view(observations), self.means, self.shrinks, self.offsets)

    def code(self, observation: NDArray[Any], may_open: bool = False) -> int:
        """The code of one observation [D]. If `may_open`, one far from every mean founds a new code."""
        point = self.view(observation)
        code, distance = _nearest(point, self.means, self.shrinks, self.offsets)
        if distance <= self.novelty or not may_open or not self.room:
            return code
        shrink, offset = predictive_terms(np.ones(1), len(point))
        self.means, self.room = np.vstack([self.means, point]), self.room - 1
        self.shrinks, self.offsets = np.append(self.shrinks, shrink), np.append(self.offsets, offset)
        return len(self) - 1

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs."""
        return {**vars(self), "view": list(self.view)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The codebook that `get_state` described."""
        fields: dict[str, Any] = {**state, "view": View(*state["view"])}
        return cls(**fields)


def _usual_spacing(means: Matrix) -> float:
    """The median squared distance from a mean to its nearest neighbour."""
    if len(means) < 2:
        return 0.0
    return float(np.median(np.partition(squared_distances(means), 1, axis=1)[:, 1]))


def _nearest_codes(points: Matrix, means: Matrix, shrinks: Matrix, offsets: Matrix) -> Ints:
    codes = np.empty(len(points), np.int64)
    _fill_codes(points, means, shrinks, offsets, codes)
    return codes


@vectorised_kernel
def _fill_codes(points: Matrix, means: Matrix, shrinks: Matrix, offsets: Matrix, codes: Ints) -> None:
    for row in range(len(points)):
        codes[row] = _nearest(points[row], means, shrinks, offsets)[0]


@vectorised_kernel
def _nearest(point: Matrix, means: Matrix, shrinks: Matrix, offsets: Matrix) -> tuple[int, float]:
    """The cheapest code, and the least shrunk squared distance to any."""
    best, least_cost, least_distance = 0, np.inf, np.inf
    for code in range(len(means)):
        squares = np.float32(0)
        for axis in range(len(point)):
            difference = point[axis] - means[code, axis]
            squares += difference * difference
        distance = shrinks[code] * squares
        least_distance = min(least_distance, distance)
        if distance + offsets[code] < least_cost:
            best, least_cost = code, distance + offsets[code]
    return best, least_distance
