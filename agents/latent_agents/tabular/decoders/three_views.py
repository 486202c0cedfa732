"""SLUCRL's decoder: the supports of the emission laws that a tensor decomposition recovers."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from latent_agents.multiview import decompose_three_views
from latent_agents.tabular.counts import ACTION, COUNT, END, SOURCE, TARGET, Floats, Ints
from latent_agents.tabular.experience import Experience

_DELTA = 0.05


def three_view_supports(experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
    """Join the ids that share a state already, or a component's support under some action. Nothing is split.

    The views are the previous, the current and the next id. Given the current id and the action the outer two
    are independent, so the pair counts hold all three moments.
    """
    n_ids, counts = len(states), experience.counts
    going = counts.edges[:, TARGET] != END
    edges, times = counts.edges[going], counts.statistics[going, COUNT]
    previous, _ = _conditional(edges[:, TARGET], edges[:, SOURCE], times, n_ids)
    members, groups, n_groups = [np.arange(n_ids)], [states], int(states.max()) + 1
    for action in np.unique(edges[:, ACTION]):
        taken = edges[:, ACTION] == action
        following, samples = _conditional(edges[taken, SOURCE], edges[taken, TARGET], times[taken], n_ids)
        try:
            emissions = decompose_three_views(
                previous, np.arange(n_ids), following, weights=samples, seed=rng
            ).means[1]
        except (ValueError, np.linalg.LinAlgError):  # The moments are degenerate: this action tells nothing.
            continue
        threshold = 3 * math.sqrt(math.log(2 * n_ids**1.5 / _DELTA) / samples.sum())
        members.append(np.flatnonzero(emissions.max(axis=1) > threshold))
        groups.append(n_groups + emissions[members[-1]].argmax(axis=1))
        n_groups += emissions.shape[1]
    places = np.concatenate(members), n_ids + np.concatenate(groups)
    links = sparse.coo_array((np.ones(len(places[0])), places), (n_ids + n_groups,) * 2)
    return connected_components(links, directed=False)[1][:n_ids].astype(np.int64)


def _conditional(given: Ints, other: Ints, times: Floats, n_ids: int) -> tuple[Any, Floats]:
    """The sparse matrix P(other | given), and the samples behind each row."""
    samples = np.bincount(given, times, n_ids).astype(np.float64)
    return sparse.csr_array((times / samples[given], (given, other)), (n_ids, n_ids)), samples
