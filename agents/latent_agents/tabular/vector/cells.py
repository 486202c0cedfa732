"""Cells for observations that vary continuously, such as positions and speeds, and so form no clusters."""

import math

import numpy as np

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.vector.clusters import MAX_CODES, Clusters
from latent_agents.tabular.vector.view import Matrix, explained_shares

MOST_CONTINUOUS_DIMENSIONS = 16


def is_continuum(points: Matrix, pairs: Ints, after: Matrix) -> bool:
    """Whether, for a given cluster and action, the place within the cluster predicts most of what follows.

    Under the block assumption that place is noise, and predicts nothing.
    """
    groups = Clusters(points, np.unique(pairs, return_inverse=True)[1])
    if len(points) - len(groups.sizes) < 8 * points.shape[1]:
        return False
    causes, effects = (
        each - (groups.sums(each) / groups.sizes[:, None])[groups.labels] for each in (points, after)
    )
    return bool(np.median(explained_shares(causes, effects)) > 0.5)


def cell_centres(points: Matrix, steps: int, rng: np.random.Generator) -> Matrix:
    """k-means centres: half the square root of `steps`, which weighs coarse cells against thin counts."""
    from sklearn.cluster import KMeans  # Slow to import, and few observations need it.

    distinct = np.unique(points, axis=0)
    count = min(math.isqrt(steps) // 2, MAX_CODES, len(distinct))
    search = KMeans(count, init=rng.permutation(distinct)[:count], max_iter=5)
    return np.asarray(search.fit(distinct).cluster_centers_, np.float32)
