"""Finding Gaussian clusters with one shared covariance W, their number included.

The score of labels for n whitened points in d dimensions is -(n/2) ln det W + sum_k n_k ln n_k, less a price
for each cluster that exceeds what fitting noise can gain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.vector.view import Matrix

MAX_CODES = 1_024
_RIDGE = 1e-3
_LEAST_TO_SPLIT = 4


@dataclass(frozen=True)
class Clusters:
    """Labels 0..K-1 for `points` [n, d], which have mean 0 and unit covariance; K may grow to `most`."""

    points: Matrix
    labels: Ints
    most: int = MAX_CODES

    def relabelled(self, labels: Ints) -> "Clusters":
        """The same points under `labels`, which may skip numbers."""
        return Clusters(self.points, (np.cumsum(np.bincount(labels) > 0) - 1)[labels], self.most)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @cached_property
    def means(self) -> Matrix:
        return self.sums(self.points) / self.sizes[:, None]

    @cached_property
    def metric(self) -> Matrix:
        """The triangular matrix [d, d] that turns W into the identity."""
        between = self.means.T @ (self.means * self.sizes[:, None]) / len(self.points)
        return np.linalg.inv(np.linalg.cholesky((1 + _RIDGE) * np.eye(len(between)) - between)).T

    @cached_property
    def score(self) -> float:
        fit = len(self.points) * np.log(self.metric.diagonal()).sum() + self.sizes @ np.log(self.sizes)
        return float(fit - self.prices(self.sizes).sum())

    @property
    def room(self) -> int:
        """How many more clusters there may be. With too few points to each, W would shrink to nothing."""
        return max(0, min(self.most, len(self.points) // _LEAST_TO_SPLIT) - len(self.sizes))

    @property
    def stray_cost(self) -> float:
        """The cost, as in `predictive_terms`, above which a point is better off alone."""
        return 2 * float(self.prices(np.ones((), np.int64)))

    def prices(self, sizes: Ints) -> Matrix:
        """What clusters of these sizes must gain."""
        return np.asarray(self.points.shape[1] * (1.5 - 0.5 / sizes) + np.log(len(self.points)))

    def sums(self, values: Matrix) -> Matrix:
        """[K, d]: the sum of `values` [n, d] over each cluster."""
        count = len(values)
        members = sparse.csc_array((np.ones(count, values.dtype), self.labels, np.arange(count + 1)))
        return np.asarray(members @ values)


def find_clusters(start: Clusters, rng: np.random.Generator, afresh: bool) -> Clusters:
    """The best clusters that a local search finds from `start` and, if `afresh`, from k-means."""
    starts = [start.relabelled(start.labels)]
    if afresh:
        starts.append(_k_means(start, max(1, min(50 + len(starts[0].sizes), starts[0].room)), rng))
    return max((_improved(start, rng) for start in starts), key=lambda found: found.score)


def settled(clusters: Clusters) -> Clusters:
    """Move points and merge clusters while that pays."""
    return _merged(_swept(clusters, 10))


def predictive_terms(sizes: Matrix, dimensions: int) -> tuple[Matrix, Matrix]:
    """(shrink, offset): a point at squared distance q from a mean of `sizes` points costs shrink q + offset.

    The cost is -2 ln of the cluster's size times its predictive density, whose variance is 1 + 1 / size.
    """
    return sizes / (sizes + 1), dimensions * np.log1p(1 / sizes) - 2 * np.log(sizes)


def squared_distances(means: Matrix) -> Matrix:
    """[K, K]: between all rows of `means`."""
    products = means @ means.T
    return np.asarray(products.diagonal()[:, None] + products.diagonal() - 2 * products)


def _improved(clusters: Clusters, rng: np.random.Generator) -> Clusters:
    """Split every cluster and merge back what does not pay, for as long as that helps."""
    best = settled(clusters)
    for _ in range(8):
        candidate = _swept(_merged(_swept(_split(best, rng), 4)), 3)
        gain = candidate.score - best.score
        if gain > 0:
            best = candidate
        if gain < best.stray_cost / 4:
            break
    return best


def _k_means(clusters: Clusters, count: int, rng: np.random.Generator) -> Clusters:
    """Start over, with clusters by direction: whitening makes the points' lengths nearly equal."""
    points = clusters.points
    centres = points[rng.permutation(len(points))[:count]]
    for _ in range(3):
        clusters = clusters.relabelled((points @ centres.T).argmax(1))
        centres = (clusters.means / (np.linalg.norm(clusters.means, axis=1, keepdims=True) + 1e-9)).astype(
            points.dtype
        )
    return clusters


def _swept(clusters: Clusters, sweeps: int) -> Clusters:
    """Give each point to the cluster that predicts it best without having seen it."""
    everyone, size = np.arange(len(clusters.points)), clusters.points.shape[1]
    for _ in range(sweeps):
        points = clusters.points @ clusters.metric.astype(np.float32)
        means, sizes = (
            (clusters.means @ clusters.metric).astype(np.float32),
            clusters.sizes.astype(np.float32),
        )
        costs = points @ (-2 * means.T)
        costs += np.einsum("nd,nd->n", points, points)[:, None]
        costs += np.einsum("kd,kd->k", means, means)
        own, others = costs[everyone, clusters.labels], np.maximum(sizes - 1, 0.5)[clusters.labels]
        shrink, offset = predictive_terms(others, size)
        own = own / shrink + offset  # Leaving a point out stretches its distance from the mean by 1 / shrink.
        shrink, offset = predictive_terms(sizes, size)
        costs *= shrink
        costs += offset
        costs[everyone, clusters.labels] = np.where(others < 1, clusters.stray_cost, own)
        labels = costs.argmin(1)
        strays = np.flatnonzero(costs[everyone, labels] > clusters.stray_cost + 1)
        strays = strays[: min(len(sizes), clusters.room)]
        labels[strays] = len(sizes) + np.arange(len(strays))
        moved = np.count_nonzero(labels != clusters.labels)
        clusters = clusters.relabelled(labels)
        if moved <= 0.002 * len(labels):
            break
    return clusters


def _split(clusters: Clusters, rng: np.random.Generator) -> Clusters:
    """Cut each cluster across its widest direction, as measured against W."""
    labels = clusters.labels
    offsets = (clusters.points - clusters.means.astype(np.float32)[labels]) @ clusters.metric.astype(
        np.float32
    )
    along = rng.standard_normal(len(labels), np.float32)
    for _ in range(8):
        directions = clusters.sums(offsets * along[:, None])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-20
        along = np.einsum("nd,nd->n", offsets, directions[labels])
    # Halfway to the extremes, and not at the mean, so that a few strays are cut off as cleanly as a half.
    low, high = np.zeros((2, len(clusters.sizes)), np.float32)
    np.minimum.at(low, labels, along)
    np.maximum.at(high, labels, along)
    may_split = clusters.sizes >= _LEAST_TO_SPLIT
    may_split[np.argsort(-clusters.sizes, kind="stable")[clusters.room :]] = False
    return clusters.relabelled(2 * labels + (may_split[labels] & (along > (low + high)[labels] / 2)))


def _merged(clusters: Clusters) -> Clusters:
    """Merge pairs that are each other's best partner, until no merge raises the score."""
    count = len(clusters.points)
    while True:
        distances, sizes = squared_distances(clusters.means @ clusters.metric), clusters.sizes
        joint, apart = sizes[:, None] + sizes, sizes * np.log(sizes) - clusters.prices(sizes)
        gains = joint * np.log(joint) - clusters.prices(joint) - (apart[:, None] + apart)
        gains -= count / 2 * np.log1p(np.outer(sizes, sizes) / joint * distances / count)
        np.fill_diagonal(gains, 0)
        own, partner = np.arange(len(sizes)), gains.argmax(1)
        merging = (partner[partner] == own) & (partner < own) & (gains[own, partner] > 0)
        if not merging.any():
            return clusters
        clusters = clusters.relabelled(np.where(merging, partner, own)[clusters.labels])
