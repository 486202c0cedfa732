"""The one score that judges a partition of the ids, its number of states included."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import Floats, Ints
from latent_agents.tabular.decoders.graph import Graph

EMISSION_WEIGHT = 2
_SMALL = 256
_WEIGHTS = np.array([1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3])


@dataclass(frozen=True)
class Partition:
    """Labels 0..K-1 for the ids, the graph that they pool into, and the Dirichlet weights that fit it best.

    The log evidence integrates out each state's successor law, payout law and emission law under symmetric
    Dirichlet priors, and adds a Chinese-restaurant prior on the labels. Actions are not modelled, so data
    from all policies pool.
    """

    labels: Ints
    states: Graph

    @classmethod
    def of(cls, ids: Graph, labels: Ints) -> "Partition":
        """Pool `ids` by `labels`, which may skip numbers."""
        labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        return cls(labels, ids.pooled(labels))

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def transition_fit(self) -> tuple[float, float]:
        """The log evidence of the transitions, and the weight of each successor."""
        return _best_dirichlet(self.states.edges[:, 3].copy(), self.states.departures.ravel(), len(self))

    @cached_property
    def payout_fit(self) -> tuple[float, float]:
        """The log evidence of rewards and terminations, and the weight of each kind of payout."""
        payouts = self.states.payouts
        return _best_dirichlet(payouts.ravel(), payouts.sum(axis=2).ravel(), payouts.shape[2])

    @cached_property
    def evidence(self) -> float:
        """The log evidence, up to a term that all partitions of the same ids share."""
        sizes = self.states.sizes
        emissions = gammaln(EMISSION_WEIGHT * sizes) - gammaln(EMISSION_WEIGHT * sizes + self.states.arrivals)
        return self.transition_fit[0] + self.payout_fit[0] + float((emissions + gammaln(sizes)).sum())

    @cached_property
    def state_price(self) -> float:
        """The evidence that one more state costs by being a possible successor of all the others."""
        weight = self.transition_fit[1]
        totals = self.states.departures.ravel()
        priors = weight * np.array([[len(self) + 0.5], [len(self) - 0.5]])
        more, fewer = (gammaln(totals + priors) - gammaln(priors)).sum(axis=1)
        return float(more - fewer)


def _best_dirichlet(cells: Ints, totals: Ints, n_outcomes: int) -> tuple[float, float]:
    """The greatest of sum_cells ln (w)_count - sum_rows ln (n_outcomes w)_total over weights w, and that w."""
    evidence = np.zeros(len(_WEIGHTS))
    _add_log_rising(_WEIGHTS, cells, 1.0, np.zeros(_SMALL), evidence)
    _add_log_rising(n_outcomes * _WEIGHTS, totals, -1.0, np.zeros(_SMALL), evidence)
    best = evidence.argmax()
    return float(evidence[best]), float(_WEIGHTS[best])


@lean_kernel
def _add_log_rising(bases: Floats, counts: Ints, sign: float, repeats: Floats, sums: Floats) -> None:
    """To each base's sum add sign x sum_counts ln(Gamma(base + count) / Gamma(base)). Small counts repeat."""
    for count in counts:
        if count < _SMALL:
            repeats[count] += 1
        else:
            for place in range(len(bases)):
                sums[place] += sign * math.lgamma(bases[place] + count)
    for place in range(len(bases)):
        total = -len(counts) * math.lgamma(bases[place])
        for count in range(_SMALL):
            if repeats[count]:
                total += repeats[count] * math.lgamma(bases[place] + count)
        sums[place] += sign * total
