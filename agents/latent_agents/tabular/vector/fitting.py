"""From sampled transitions to a codebook."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.tabular.counts import ACTION, END, SOURCE, TARGET, Floats
from latent_agents.tabular.experience import REWARD
from latent_agents.tabular.vector.cells import MOST_CONTINUOUS_DIMENSIONS, cell_centres, is_continuum
from latent_agents.tabular.vector.clusters import MAX_CODES, Clusters, find_clusters, settled
from latent_agents.tabular.vector.codebook import Codebook
from latent_agents.tabular.vector.view import (
    Matrix,
    View,
    standardising,
    useful_directions,
    whitening,
    with_rewarding,
    without_slow_noise,
)

_FRESH_START_STEPS = 5_000
_LEAST_CODES_ALLOWED, _CODES_A_STATE = 128, 3


def fit_codebook(
    before: NDArray[Any],
    steps: Floats,
    after: NDArray[Any],
    steps_seen: int,
    n_states: int,
    rng: np.random.Generator,
) -> Codebook:
    """Whiten, drop the distractors and cluster, starting from the codes in `steps`."""
    codes, actions = steps[:, [SOURCE, ACTION]].astype(np.int64).T
    going = steps[:, TARGET] != END
    view = whitening(before, rng)
    points, following = view(before), view(after)[going]
    useful = useful_directions(points[going], actions[going], following)
    payouts = np.column_stack([steps[:, REWARD], going])
    useful = with_rewarding(useful, points, actions, payouts).astype(np.float32)
    points, following = points @ useful, following @ useful
    # Noise that is not Gaussian pays for ever more clusters, which the decoder would only pool again.
    most = min(max(_LEAST_CODES_ALLOWED, _CODES_A_STATE * n_states), MAX_CODES)
    afresh = steps_seen < _FRESH_START_STEPS or codes.max() == 0
    clusters = find_clusters(Clusters(points, codes, most), rng, afresh)
    if len(useful) <= MOST_CONTINUOUS_DIMENSIONS:
        pairs = clusters.labels * (actions.max() + 1) + actions
        if is_continuum(points[going], pairs[going], following):
            view = standardising(before)
            return Codebook.of_centres(view, cell_centres(view(before), steps_seen, rng))
    clusters, kept = _without_missed_distractors(clusters, going, following)
    return Codebook.of_clusters(view.then(useful @ kept), clusters)


def _without_missed_distractors(
    clusters: Clusters, going: NDArray[np.bool_], following: Matrix
) -> tuple[Clusters, Matrix]:
    """The clusters, in an orthonormal basis without slow noise, whose excursions can pass for clusters."""
    metric, size = clusters.metric, len(clusters.metric)
    next_labels = Codebook.of_clusters(View(np.zeros(size), np.eye(size)), clusters).codes(following)
    noise = (clusters.points - clusters.means[clusters.labels])[going] @ metric
    next_noise = (following - clusters.means[next_labels]) @ metric
    kept = without_slow_noise(clusters.points @ metric, noise, next_noise)
    if kept.shape[1] in (0, size):
        return clusters, np.eye(size)
    basis = np.linalg.qr(metric @ kept)[0].astype(np.float32)
    return settled(replace(clusters, points=clusters.points @ basis)), basis
