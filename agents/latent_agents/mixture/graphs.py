"""Spectral clustering of the graph that joins trajectories closer than a threshold."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from latent_agents.mixture.laws import Ints
from latent_agents.mixture.starts import kmeans, top_eigenpairs
from latent_agents.mixture.windows import Distances

_ROWS_SAMPLED = 500
_BINS, _SMOOTHING = 50, 3.0
_SHARES_JOINED = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0])
_ADDED_DEGREE = 0.1  # As a share of the mean; it keeps stray trajectories from becoming clusters.


def valley(distances: Distances, size: int) -> float:
    """The first valley of the smoothed histogram, where the pairs within a cluster end.

    With K clusters at least a share 1 / K of the pairs lie within one. If no valley leaves a likely share
    below it, the threshold joins half of that least share.
    """
    sample = distances[:_ROWS_SAMPLED]
    counts, edges = np.histogram(sample, _BINS, (0, float(np.quantile(sample, 0.99))))
    below = counts.cumsum() / sample.size
    slopes = np.diff(gaussian_filter1d(counts.astype(float), _SMOOTHING))
    for place in 1 + np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0)):
        if 1 / (4 * size) < below[place] < 0.8:
            return float(edges[place : place + 2].mean())
    return float(np.quantile(sample, 1 / (2 * size)))


def quantiles(distances: Distances, size: int) -> list[float]:
    """Thresholds to try, which join from a tenth of the least share of pairs within clusters to all of it."""
    return list(np.unique(np.quantile(distances[:_ROWS_SAMPLED], _SHARES_JOINED / size)).tolist())


def spectral_labels(distances: Distances, threshold: float, size: int, rng: np.random.Generator) -> Ints:
    """(N,) k-means clusters of the directions in the top eigenvectors of the normalised adjacency matrix."""
    joined = (distances <= threshold).astype(np.float32)
    degrees = joined.sum(axis=1, dtype=np.float64)
    scales = 1 / np.sqrt(degrees + _ADDED_DEGREE * degrees.mean() + 1e-9)
    _, points = top_eigenpairs(
        lambda vector: scales * (joined @ (scales * vector).astype(np.float32)), len(joined), size, rng, 1e-4
    )
    return kmeans(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12), size, rng)
