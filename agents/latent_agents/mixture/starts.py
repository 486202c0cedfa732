"""Spectral first guesses at the clusters.

Each embeds trajectories by the top eigenvectors of a Gram matrix without its diagonal, which is never formed.
Dropping the diagonal removes each trajectory's own noise, as the published method's two windows do, but it
discards no data and needs no mixing.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats, Ints

_MOST_KMEANS_POINTS = 3000


def residual_embedding(counts: Counts, dimensions: int, rng: np.random.Generator) -> Floats:
    """From (x_f - x_g b_f) / sqrt(C_f + c), with the pooled law b. With one cluster its mean is zero."""
    n_rows, pooled = counts.n_rows, counts.pooled
    row_of, seen = counts.row_of[n_rows:].astype(np.int64), pooled[n_rows:]
    law = seen / np.maximum(pooled[row_of], 1)
    weights = 1 / (seen + 0.1 * seen[seen > 0].mean() + 1)
    row_weights = np.bincount(row_of, weights * law**2, n_rows)

    def metric(vector: Floats) -> Floats:
        cells = weights * (vector[n_rows:] - law * vector[row_of])
        return np.concatenate([-np.bincount(row_of, law * cells, n_rows), cells])

    matrix = counts.matrix.astype(np.float64)
    spread = csr_array((weights * law, (np.arange(len(law)) + n_rows, row_of)), (len(pooled), len(pooled)))
    norms = matrix.power(2) @ np.concatenate([row_weights, weights])
    norms = np.maximum(norms - 2 * (matrix @ spread).multiply(matrix).sum(axis=1), 0)
    scales = 1 / np.sqrt(norms + 0.1 * norms.mean() + 1e-12)
    transposed = matrix.T
    return _embedding(
        lambda vector: scales * (matrix @ metric(transposed @ (scales * vector))),
        norms * scales**2,
        dimensions,
        rng,
    )


def occupancy_embedding(counts: Counts, dimensions: int, rng: np.random.Generator) -> Floats:
    """From sqrt(x_f), centred. It also sees where trajectories spend their time."""
    matrix = counts.matrix[:, counts.n_rows :].astype(np.float64).sqrt()
    sums = matrix.sum(axis=0)
    matrix = matrix @ diags_array(1 / np.sqrt(sums + sums[sums > 0].mean()))
    matrix = diags_array(1 / np.sqrt(matrix.power(2).sum(axis=1))) @ matrix
    mean, transposed = matrix.mean(axis=0), matrix.T

    def gram(vector: Floats) -> Floats:
        product = matrix @ (transposed @ (vector - vector.mean()))
        return np.asarray(product - product.mean())

    return _embedding(gram, 1 - 2 * (matrix @ mean) + mean @ mean, dimensions, rng)


def first_shares(embedding: Floats, n_clusters: int, rng: np.random.Generator) -> Floats:
    """(N, K) softened k-means clusters of the directions in the embedding's first K - 1 dimensions."""
    points = embedding[:, : n_clusters - 1]
    if n_clusters == 2:
        labels = (points[:, 0] > 0).astype(np.int64)
    else:
        labels = kmeans(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12), n_clusters, rng)
    return 0.9 * np.eye(n_clusters)[labels] + 0.1 / n_clusters


def kmeans(points: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    sample = points[rng.permutation(len(points))[:_MOST_KMEANS_POINTS]]
    model = KMeans(min(n_clusters, len(sample)), n_init=3, max_iter=30, random_state=rng.integers(2**31))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Duplicate points.
        return np.asarray(model.fit(sample).predict(points), np.int64)


def top_eigenpairs(
    multiply: Callable[[Floats], Floats],
    size: int,
    count: int,
    rng: np.random.Generator,
    tolerance: float = 1e-2,
) -> tuple[Floats, Floats]:
    """Up to `count` top eigenvalues of a symmetric operator, falling, and their (size, count) vectors."""
    if size <= 2 * count + 2:
        values, vectors = np.linalg.eigh(np.column_stack([multiply(unit) for unit in np.eye(size)]))
    else:
        operator = LinearOperator((size, size), multiply, dtype=np.float64)
        start = rng.normal(size=size)
        try:
            values, vectors = eigsh(operator, count, which="LA", tol=tolerance, v0=start, maxiter=100)
        except ArpackError:  # The spectrum is flat, so any directions are as good.
            values, vectors = np.zeros(count), rng.normal(size=(size, count))
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _embedding(
    gram: Callable[[Floats], Floats], diagonal: Floats, dimensions: int, rng: np.random.Generator
) -> Floats:
    values, vectors = top_eigenpairs(
        lambda vector: gram(vector) - diagonal * vector, len(diagonal), dimensions, rng
    )
    return np.asarray(vectors * np.sqrt(np.maximum(values, 1e-12)))
