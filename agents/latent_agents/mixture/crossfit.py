"""The score by which all clusterings are compared.

The leave-one-out likelihood flatters a clustering, because each trajectory has shaped the others' shares. So
a fifth of the trajectories is dropped, the rest settle without them, and only then are they scored.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats
from latent_agents.mixture.sweeps import Clusters

_FOLDS = 5
_ENTRIES_FOR_ALL_FOLDS = 1_000_000  # Large data need fewer folds to give a clear verdict.
_SWEEPS_TO_FORGET = 8
_TOLERANCE = 3e-3
_LEAST_TAU, _MOST_TAU = 0.5, 2.0**26
_GAIN_TO_KEEP_TUNING = 0.5
_LEAP = 256.0
_MARGIN = 2.0
_SAME_CLUSTERS = 0.02
_SHARE_OF_MEAN_GAIN = 1 / 3
_CONCENTRATIONS = 1024.0, 256.0, 64.0, 16.0, 4.0


class Shrinkage(NamedTuple):
    """Each family's tau for predictions, and the factor on them in sweeps."""

    taus: Floats
    sweep_factor: float = 1.0

    @property
    def for_sweeps(self) -> Floats:
        return self.taus * self.sweep_factor


@dataclass(frozen=True)
class Clustering:
    """(N, K) shares, their copies that each leave out a fold, and the folds' held-out log-likelihoods.

    `settled_under` is the shrinkage before tuning, under which the shares are at rest.
    """

    shares: Floats
    settled_under: Shrinkage
    shrinkage: Shrinkage
    folds: list[Clusters]
    scores: Floats

    @classmethod
    def of(cls, counts: Counts, shares: Floats, shrinkage: Shrinkage) -> Self:
        """Cross-fit the shares. The trajectories must be in random order."""
        fold_of = np.arange(len(counts)) * _FOLDS // len(counts)
        affordable = max(1, _ENTRIES_FOR_ALL_FOLDS // counts.matrix.nnz)
        folds = [Clusters(counts, shares, fold_of == fold) for fold in np.unique(fold_of)[:affordable]]
        for fold in folds:
            fold.settle(shrinkage.for_sweeps, _SWEEPS_TO_FORGET, _TOLERANCE)
        return cls(shares, shrinkage, shrinkage, folds, _scores(folds, shrinkage.taus))

    @property
    def size(self) -> int:
        return int(self.shares.shape[1])

    @property
    def score(self) -> float:
        return float(self.scores.sum())

    def tuned(self) -> Self:
        """Double or halve each family's tau while the score rises."""
        best = self
        for family in range(len(self.shrinkage.taus)):
            raised = best._scaled(family, 2.0)
            lowered = best._scaled(family, 0.5) if raised is best else best
            # With much data, doubling gains little even where the clusters should share one law.
            best = raised._scaled(family, _LEAP) if lowered is best else lowered
        return best

    def _scaled(self, family: int, factor: float) -> Self:
        taus = self.shrinkage.taus.copy()
        taus[family] *= factor
        if not _LEAST_TAU <= taus[family] <= _MOST_TAU:
            return self
        scores = _scores(self.folds, taus)
        if scores.sum() < self.score + _GAIN_TO_KEEP_TUNING:
            return self
        return replace(self, shrinkage=self.shrinkage._replace(taus=taus), scores=scores)._scaled(
            family, factor
        )

    def beats(self, other: "Clustering", *, significantly: bool = False) -> bool:
        """Whether the score is higher by a margin, to which `significantly` adds two standard errors."""
        gains = self.scores - other.scores
        return is_significant(gains) if significantly else bool(gains.sum() > _MARGIN)

    def is_worth_its_size(self, smaller: "Clustering", single: "Clustering") -> bool:
        """Whether the extra clusters matter. In data that are no exact mixture, some always gain a little.

        Each must gain a third of what the earlier ones did on average, or else more than is left to explain.
        """
        gain = (self.score - smaller.score) / (self.size - smaller.size)
        mean_gain = (smaller.score - single.score) / max(1, smaller.size - 1)
        return gain > _SHARE_OF_MEAN_GAIN * mean_gain or gain > self._unexplained

    def resembles(self, shares: Floats) -> bool:
        """Whether `shares` are nearly these, in some order of the clusters."""
        if shares.shape != self.shares.shape:
            return False
        order = linear_sum_assignment(self.shares.T @ shares, maximize=True)[1]
        return bool(np.abs(self.shares - shares[:, order]).sum() / 2 < _SAME_CLUSTERS * len(shares))

    @cached_property
    def _unexplained(self) -> float:
        """The gain if each trajectory has laws of its own around its cluster's: 0 in exact mixtures."""
        best = self.score
        for concentration in _CONCENTRATIONS:
            score = sum(fold.scattered_score(self.shrinkage.taus, concentration) for fold in self.folds)
            if score < best:
                break
            best = score
        return best - self.score


def is_significant(gains: Floats) -> bool:
    """Whether the trajectories' gains in log-likelihood sum to more than two standard errors and a margin."""
    return bool(gains.sum() > _MARGIN + 2 * gains.std() * np.sqrt(len(gains)))


def _scores(folds: list[Clusters], taus: Floats) -> Floats:
    return np.concatenate([fold.held_out_scores(taus) for fold in folds])
