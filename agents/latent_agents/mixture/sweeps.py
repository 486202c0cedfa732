"""The leave-one-out sweep, which is this package's EM step.

Plain EM lets a trajectory vote for the cluster that already holds its counts, and so freezes near its start.
Here trajectory n, with counts x, first takes its own share out of each cluster's counts C and size N:

    L_k = log(N_k + 1) + sum_f R(C_kf + tau b_f, x_f) - sum_g R(C_kg + tau, x_g)

with R(v, x) = log v (v + 1) ... (v + x - 1), the shrinkage tau, and the pooled law b of the other
trajectories. Its shares become softmax(L), and the counts follow at once.
"""

import copy

import numpy as np
from numpy.typing import NDArray

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.sweep_kernel import LANES, LONGEST_PRODUCT, sweep

_SLOW_RATIO = 0.6
_OVERSHOOT = 1.7
_MOST_PARTIAL_SWEEPS = 8


class Clusters:
    """Soft clusters of all trajectories but those `held_out`, which change as they are swept."""

    def __init__(self, counts: Counts, shares: Floats, held_out: NDArray[np.bool_] | None = None) -> None:
        self._counts, self._size = counts, shares.shape[1]
        self._held_out = np.zeros(len(counts), np.bool_) if held_out is None else held_out
        self._shares = np.zeros((len(counts), self._size + -self._size % LANES))
        self.shares[:] = shares
        self._shares[self._held_out] = 0
        self._totals = np.ascontiguousarray(counts.matrix.T @ self._shares)
        self._pooled = counts.pooled if held_out is None else self._totals.sum(axis=1)

    @property
    def shares(self) -> Floats:
        """(N, K) each trajectory's probabilities."""
        return self._shares[:, : self._size]

    def settle(self, taus: Floats, most_sweeps: int, tolerance: float) -> bool:
        """Sweep until the shares move by less than `tolerance` on average. Returns whether they did."""
        members = np.flatnonzero(~self._held_out)
        if self._size == 1:
            self.shares[members] = 1
            return True
        moved, stride = np.inf, 1.0
        for _ in range(most_sweeps):
            moves = self._sweep(members, taus, stride)
            before, moved = moved, moves.sum()
            if moved <= tolerance * len(members):
                return True
            if moved > _SLOW_RATIO * before:  # The shares creep, so step beyond each update.
                stride = _OVERSHOOT
            restless = members[moves > tolerance]
            for _ in range(min(_MOST_PARTIAL_SWEEPS, len(members) // (2 * len(restless)))):
                self._sweep(
                    restless, taus, _OVERSHOOT
                )  # Where most are certain, the rest are cheap to sweep.
        return False

    def held_out_scores(self, taus: Floats) -> Floats:
        """The log-likelihood of each trajectory held out."""
        return self._sweep(np.flatnonzero(self._held_out), taus, 0.0)

    def scattered_score(self, taus: Floats, concentration: float) -> float:
        """The summed held-out score if trajectories draw their laws from Dirichlets around the cluster's."""
        totals = self._totals + self._counts.priors(taus, self._pooled)[:, None]
        scattered = copy.copy(self)
        scattered._totals = totals * concentration / (concentration + totals[self._counts.row_of])
        return float(scattered.held_out_scores(np.zeros_like(taus)).sum())

    def _sweep(self, members: Ints, taus: Floats, stride: float) -> Floats:
        counts = self._counts
        results, room = np.empty(len(members)), counts.longest * LONGEST_PRODUCT
        sweep(
            members,
            *counts.arrays,
            counts.row_of,
            np.column_stack([counts.pseudo_counts, taus[counts.family_of], np.empty(counts.n_rows)]),
            self._pooled,
            stride,
            self._size,
            self._shares,
            self._totals,
            np.ones(len(counts)) @ self._shares,
            results,
            np.empty(room, np.uint32),
            np.empty((room, 2)),
            np.empty((2, self._shares.shape[1])),
        )
        return results
