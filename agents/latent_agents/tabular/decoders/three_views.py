"""SLUCRL's decoder: the supports of the emission laws that a tensor decomposition recovers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from latent_agents.multiview import DegenerateViewsError, decompose_three_views
from latent_agents.tabular.counts import ACTION, COUNT, END, SOURCE, TARGET, Counts, Floats, Ints
from latent_agents.tabular.experience import Experience

_DELTA = 0.05
_DOMINANCE = 10


def three_view_supports(experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
    """Join the ids that share a state already, or a component's support under some action. Nothing is split.

    A decomposition of too low a rank would merge different states for good. So only the actions of the
    greatest rank count, and only the ids that lie clearly in one component.
    """
    n_ids, n_groups = len(states), int(states.max()) + 1
    members, groups = [np.arange(n_ids)], [states]
    laws = list(_emission_laws(experience.counts, n_ids, rng))
    rank = max([2] + [emissions.shape[1] for emissions, _ in laws])
    for emissions, n_samples in laws:
        if emissions.shape[1] == rank:
            threshold = 3 * math.sqrt(math.log(2 * n_ids**1.5 / _DELTA) / n_samples)
            runner_up = np.sort(np.abs(emissions), axis=1)[:, -2]
            members.append(
                np.flatnonzero(emissions.max(axis=1) > np.maximum(threshold, _DOMINANCE * runner_up))
            )
            groups.append(n_groups + emissions[members[-1]].argmax(axis=1))
            n_groups += rank
    places = np.concatenate(members), n_ids + np.concatenate(groups)
    links = sparse.coo_array((np.ones(len(places[0])), places), (n_ids + n_groups,) * 2)
    return connected_components(links, directed=False)[1][:n_ids].astype(np.int64)


def _emission_laws(counts: Counts, n_ids: int, rng: np.random.Generator) -> Iterator[tuple[Floats, float]]:
    """For each action, P(id | component) and the number of samples.

    The views are the previous, the current and the next id. Given the current id and the action the outer two
    are independent, so the pair counts hold all three moments.
    """
    going = counts.edges[:, TARGET] != END
    edges, times = counts.edges[going], counts.statistics[going, COUNT]
    previous, _ = _conditional(edges[:, TARGET], edges[:, SOURCE], times, n_ids)
    for action in np.unique(edges[:, ACTION]):
        taken = edges[:, ACTION] == action
        following, samples = _conditional(edges[taken, SOURCE], edges[taken, TARGET], times[taken], n_ids)
        with suppress(DegenerateViewsError):  # Then this action tells nothing.
            mixture = decompose_three_views(previous, np.arange(n_ids), following, weights=samples, seed=rng)
            yield mixture.means[1], float(samples.sum())


def _conditional(given: Ints, other: Ints, times: Floats, n_ids: int) -> tuple[Any, Floats]:
    """The sparse matrix P(other | given), and the samples behind each row."""
    samples = np.bincount(given, times, n_ids).astype(np.float64)
    return sparse.csr_array((times / samples[given], (given, other)), (n_ids, n_ids)), samples
