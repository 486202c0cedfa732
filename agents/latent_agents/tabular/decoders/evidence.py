"""The one score that judges a partition of the ids, its number of states included."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import Floats, Ints
from latent_agents.tabular.decoders.graph import Graph

EMISSION_WEIGHT = 2
_NEW_STATE = 2.0 ** np.arange(4)  # With more, sparse data would make ids look as if each were a state.
_SMALL = 256
_WEIGHTS = np.array([1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3])


class Fit(NamedTuple):
    """The Dirichlet weights that give some counts the greatest log evidence, and that evidence."""

    evidence: float
    weights: list[float]


@dataclass(frozen=True)
class Partition:
    """Labels 0..K-1 for the ids, the graph that they pool into, and the Dirichlet weights that fit it best.

    The log evidence integrates out each state's successor law, payout law and emission law under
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
    def transition_fit(self) -> Fit:
        """Its weights are those of staying in a state, of each other successor, and of all together."""
        sources, _, targets, counts = self.states.edges.T
        loops, moves = counts[sources == targets], counts[sources != targets]
        staying = (len(loops) + 1) / (len(counts) + len(self)) if len(self) > 1 else 1.0
        totals = _WEIGHTS * len(self)
        each = totals * (1 - staying) / (len(self) - 1) if len(self) > 1 else totals
        return _best_fit((totals * staying, loops), (each, moves), (totals, self.states.departures))

    @cached_property
    def payout_fit(self) -> Fit:
        """For rewards and terminations. Its weights are those of each kind of payout, and of all together."""
        payouts = self.states.payouts
        return _best_fit((_WEIGHTS, payouts), (_WEIGHTS * payouts.shape[2], payouts.sum(axis=2)))

    @cached_property
    def label_fit(self) -> Fit:
        """The part of the labels' prior that depends on their number. Its weight is that of a new state."""
        evidence = (
            len(self) * np.log(_NEW_STATE) + gammaln(_NEW_STATE) - gammaln(_NEW_STATE + len(self.labels))
        )
        return Fit(float(evidence.max()), [float(_NEW_STATE[evidence.argmax()])])

    @cached_property
    def evidence(self) -> float:
        """The log evidence, up to a term that all partitions of the same ids share."""
        sizes = self.states.sizes
        emissions = gammaln(EMISSION_WEIGHT * sizes) - gammaln(EMISSION_WEIGHT * sizes + self.states.arrivals)
        membership = float((emissions + gammaln(sizes)).sum())
        return self.transition_fit.evidence + self.payout_fit.evidence + self.label_fit.evidence + membership

    @cached_property
    def state_price(self) -> float:
        """The evidence that one more state costs by being a possible successor of all the others."""
        _, each, total = self.transition_fit.weights
        more, fewer = _log_rising(np.array([total + each / 2, total - each / 2]), self.states.departures)
        return float(more - fewer) - math.log(self.label_fit.weights[0])


def _best_fit(*parts: tuple[Floats, Ints]) -> Fit:
    """Each part holds candidate weights and counts: first the Dirichlet's cells, and last its row totals."""
    *cells, rows = (_log_rising(*part) for part in parts)
    evidence = np.sum(cells, axis=0) - rows
    best = evidence.argmax()
    return Fit(float(evidence[best]), [float(weights[best]) for weights, _ in parts])


def _log_rising(weights: Floats, counts: Ints) -> Floats:
    """For each weight w, the sum over `counts` of ln Gamma(w + count) - ln Gamma(w)."""
    sums = np.zeros(len(weights))
    _add_log_rising(weights, counts.ravel(), np.zeros(_SMALL), sums)
    return sums


@lean_kernel
def _add_log_rising(weights: Floats, counts: Ints, repeats: Floats, sums: Floats) -> None:
    for count in counts:
        if count < _SMALL:  # Small counts repeat, so tally them first.
            repeats[count] += 1
        else:
            for place in range(len(weights)):
                sums[place] += math.lgamma(weights[place] + count)
    for place in range(len(weights)):
        sums[place] -= len(counts) * math.lgamma(weights[place])
        for count in range(_SMALL):
            if repeats[count]:
                sums[place] += repeats[count] * math.lgamma(weights[place] + count)
