"""What sets a cluster apart, from sparse counts: nothing grows with the number of states squared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]

_FALSE_ALARM_RATE = 0.05


@dataclass(frozen=True)
class Contrast:
    """Entries that each compare a share or a mean in one cluster with that in all the others.

    Attributes:
        situations, outcomes, clusters: what the entry is about.
        counts: how often it occurred in the cluster.
        inside, outside: the share or mean in the cluster and in the others (NaN if they have none).
        evidence: on the chi-squared scale, that the two differ.
    """

    situations: Ints
    outcomes: Ints
    clusters: Ints
    counts: Ints
    inside: Floats
    outside: Floats
    evidence: Floats

    def strongest(self, cluster: int, most: int) -> list[int]:
        """The cluster's entries with the most evidence. If there is only one cluster, its commonest ones."""
        # Chi-squared with one degree of freedom passes 2 log(1 / p) with a chance below p.
        beyond_chance = 2 * np.log(max(1, len(self.counts)) / _FALSE_ALARM_RATE)
        scores, least = (self.evidence, beyond_chance) if self.clusters.any() else (self.counts, 1)
        entries = np.flatnonzero((self.clusters == cluster) & (scores >= least))
        return list(entries[np.argsort(-scores[entries], kind="stable")[:most]].tolist())


def compare_shares(situations: Ints | int, outcomes: Ints, clusters: Ints) -> Contrast:
    """For each situation, outcome and cluster seen together, the outcome's share of the situation.

    The evidence is the G statistic of the 2 x 2 table, 2 sum O log(O / E), or 0 if the share is lower.
    """
    width, n_clusters = int(outcomes.max(initial=0)) + 1, int(clusters.max(initial=0)) + 1
    keys, counts = _tally((np.int64(width) * situations + outcomes) * n_clusters + clusters)
    cells, clusters = np.divmod(keys, n_clusters)
    situations, outcomes = np.divmod(cells, width)
    own, everyone = _sums(situations * n_clusters + clusters, counts), _sums(situations, counts)
    hits = _sums(cells, counts)
    with np.errstate(invalid="ignore"):
        inside, outside = counts / own, (hits - counts) / (everyone - own)
    fit = (
        _binomial_fit(counts, own)
        + _binomial_fit(hits - counts, everyone - own)
        - _binomial_fit(hits, everyone)
    )
    return Contrast(
        situations, outcomes, clusters, counts, inside, outside, np.where(inside > outside, 2 * fit, 0)
    )


def compare_means(situations: Ints, values: Floats, clusters: Ints) -> Contrast:
    """For each situation and cluster seen together, the mean value. The evidence is the squared z score."""
    n_clusters = int(clusters.max(initial=0)) + 1
    groups, keys = pd.factorize(situations * np.int64(n_clusters) + clusters, sort=True)
    situations, clusters = np.divmod(keys, n_clusters)
    counts, sums, squares = np.bincount(groups), np.bincount(groups, values), np.bincount(groups, values**2)
    all_counts, all_sums, all_squares = (_sums(situations, each) for each in (counts, sums, squares))
    with np.errstate(invalid="ignore", divide="ignore"):
        inside, outside = sums / counts, (all_sums - sums) / (all_counts - counts)
        variance = all_squares / all_counts - (all_sums / all_counts) ** 2
        evidence = (inside - outside) ** 2 / (variance * (1 / counts + 1 / (all_counts - counts)))
    varies = variance > 1e-9 * all_squares / all_counts  # Otherwise it is rounding error.
    evidence = np.nan_to_num(np.where(varies, evidence, 0))
    return Contrast(situations, np.zeros_like(keys), clusters, counts, inside, outside, evidence)


def _tally(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys and their counts. A dense count is quicker, where it is no larger than the keys."""
    if keys.max(initial=0) >= len(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), counts[counts > 0]


def _sums(groups: Ints, values: NDArray[Any]) -> Floats:
    """For each value, the sum over its group."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.bincount(numbers, values)[numbers], np.float64)


def _binomial_fit(hits: NDArray[Any], trials: NDArray[Any]) -> Floats:
    return np.asarray(xlogy(hits, hits) + xlogy(trials - hits, trials - hits) - xlogy(trials, trials))
