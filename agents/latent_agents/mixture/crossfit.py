"""The score by which all clusterings are compared.

The leave-one-out likelihood flatters a clustering, because each trajectory has shaped the others' shares. So
a fifth of the trajectories is dropped, the rest settle without them, and only then are they scored.
"""

import numpy as np

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats
from latent_agents.mixture.sweeps import Clusters

_FOLDS = 5
_SWEEPS_TO_FORGET = 8
_TOLERANCE = 2e-3
_SHRINKAGE_RANGE = 0.5, 2.0**14
_WORTHWHILE_GAIN = 0.5


class CrossFit:
    """Folds of trajectories, each left out of a copy of the clusters. Trajectories must be in random order."""

    def __init__(self, counts: Counts, shares: Floats, shrinkage: Floats) -> None:
        fold_of = np.arange(len(counts)) * _FOLDS // len(counts)
        self._folds = [Clusters(counts, shares, fold_of == fold) for fold in np.unique(fold_of)]
        for fold in self._folds:
            fold.settle(shrinkage, _SWEEPS_TO_FORGET, _TOLERANCE)

    def scores(self, shrinkage: Floats) -> Floats:
        """(N,) each trajectory's held-out log-likelihood."""
        return np.concatenate([fold.held_out_scores(shrinkage) for fold in self._folds])

    def tuned(self, shrinkage: Floats) -> tuple[Floats, Floats]:
        """Double or halve each family's shrinkage while the score rises. Returns it and its scores."""
        scores = self.scores(shrinkage)
        for family in range(len(shrinkage)):
            before = shrinkage
            for factor in 2.0, 0.5:
                while _SHRINKAGE_RANGE[0] <= shrinkage[family] * factor <= _SHRINKAGE_RANGE[1]:
                    trial = shrinkage.copy()
                    trial[family] *= factor
                    trial_scores = self.scores(trial)
                    if trial_scores.sum() < scores.sum() + _WORTHWHILE_GAIN:
                        break
                    shrinkage, scores = trial, trial_scores
                if shrinkage is not before:
                    break
        return shrinkage, scores
