"""A first guess at the states from the leading singular vectors of the counts."""

import numpy as np
from scipy import sparse

from latent_agents.tabular.counts import Floats, Ints
from latent_agents.tabular.decoders.graph import Graph

_MOST_DIMENSIONS = 48


def spectral_labels(ids: Graph, n_states: int, rng: np.random.Generator) -> Ints:
    """Cluster the ids into more groups than `n_states`, on purpose: merging is easier than splitting."""
    points = _embedding(ids, min(len(ids), _MOST_DIMENSIONS, max(8, n_states + 4)), rng)
    centres = points[rng.permutation(len(ids))[: max(16, n_states * 3 // 2 + 4)]]
    for _ in range(3):
        labels = np.concatenate(
            [(points[i : i + 1024] @ centres.T).argmax(axis=1) for i in range(0, len(ids), 1024)]
        )
        centres = np.zeros_like(centres)
        np.add.at(centres, labels, points)
        centres = _unit_rows(centres)
    return labels


def _embedding(ids: Graph, dimensions: int, rng: np.random.Generator) -> Floats:
    """Unit rows from the matrix that holds each id's outgoing and incoming counts, by action."""
    n_actions = ids.departures.shape[1]
    row_scale = ids.departures.sum(axis=1) + ids.arrivals
    row_scale = (row_scale + 0.2 * row_scale.mean() + 1e-9) ** -0.5
    halves = []
    for edges, starts in (ids.edges, ids.starts), ids.incoming:
        columns = edges[:, 2] * n_actions + edges[:, 1]
        values = (
            edges[:, 3] * row_scale[edges[:, 0]] / np.sqrt(np.bincount(columns, edges[:, 3]) + 1)[columns]
        )
        halves.append(
            sparse.csr_array((values.astype(np.float32), columns, starts), (len(ids), len(ids) * n_actions))
        )
    basis = rng.standard_normal((len(ids), dimensions), np.float32)
    for _ in range(3):
        image = np.add(*(half @ (half.T @ basis) for half in halves))
        squares, axes = np.linalg.eigh(image.T @ image)
        basis = image @ (axes / np.sqrt(np.maximum(squares, 1e-6 * squares[-1] + 1e-20)))
    return _unit_rows(image)


def _unit_rows(points: Floats) -> Floats:
    return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-20))
