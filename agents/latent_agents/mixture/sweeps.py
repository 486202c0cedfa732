"""The leave-one-out sweep, which is this package's EM step.

Plain EM lets a trajectory vote for the cluster that already holds its counts, and so freezes near its start.
Here trajectory n, with counts x, first takes its own share out of each cluster's counts C and size N:

    L_k = log(N_k + 1) + sum_f R(C_kf + tau b_f, x_f) - sum_g R(C_kg + tau, x_g)

with R(v, x) = log v (v + 1) ... (v + x - 1), the shrinkage tau, and the pooled law b of the other
trajectories. Its shares become softmax(L), and the counts follow at once.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.compiled import kernel
from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats, Ints

_LONGEST_PRODUCT = 40  # Beyond this many factors, two calls of lgamma are quicker.
_LEAST_PRIOR = 1e-11
_FACTORS_BETWEEN_CHECKS = 12  # So many cannot carry a product from 1e±150 out of range.
_NEGLIGIBLE_CHANGE = 1e-6


class Clusters:
    """Soft clusters of all trajectories but those `held_out`, which change as they are swept.

    Attributes:
        shares: (N, K) each trajectory's probabilities.
        totals: (G + F, K) each cluster's counts.
    """

    def __init__(self, counts: Counts, shares: Floats, held_out: NDArray[np.bool_] | None = None) -> None:
        self._counts = counts
        self._held_out = np.zeros(len(counts), np.bool_) if held_out is None else held_out
        self.shares = np.ascontiguousarray(shares * ~self._held_out[:, None])
        self.totals = np.ascontiguousarray(counts.matrix.T @ self.shares)
        self._sizes = self.shares.sum(axis=0)
        self._pooled = counts.pooled if held_out is None else self.totals.sum(axis=1)

    def settle(self, shrinkage: Floats, most_sweeps: int, tolerance: float) -> bool:
        """Sweep until the shares move by less than `tolerance` on average. Returns whether they did."""
        members = np.flatnonzero(~self._held_out)
        if self.shares.shape[1] == 1:
            self.shares[members] = 1
            return True
        return any(
            self._sweep(members, shrinkage, learn=True).sum() <= tolerance * len(members)
            for _ in range(most_sweeps)
        )

    def held_out_scores(self, shrinkage: Floats) -> Floats:
        """The log-likelihood of each trajectory held out."""
        return self._sweep(np.flatnonzero(self._held_out), shrinkage, learn=False)

    def _sweep(self, members: Ints, shrinkage: Floats, learn: bool) -> Floats:
        counts = self._counts
        offsets, columns, visits = counts.arrays
        results = np.empty(len(members))
        room = counts.longest * _LONGEST_PRODUCT
        _sweep(
            members,
            offsets,
            columns,
            visits,
            counts.row_of,
            np.column_stack([counts.pseudo_counts, shrinkage[counts.family_of]]),
            self._pooled,
            learn,
            self.shares,
            self.totals,
            self._sizes,
            results,
            np.empty(counts.n_rows),
            np.empty(room, np.uint32),
            np.empty((room, 2)),
            np.empty(len(self._sizes) + 3),
        )
        return results


@kernel
def _sweep(
    members: Ints,
    offsets: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    visits: NDArray[np.float32],
    row_of: NDArray[np.uint32],
    row_priors: Floats,
    pooled: Floats,
    learn: bool,
    shares: Floats,
    totals: Floats,
    sizes: Floats,
    results: Floats,
    row_scales: Floats,
    factor_columns: NDArray[np.uint32],
    factors: Floats,
    scores: Floats,
) -> None:
    """If `learn`, update the members and give how far each moved; else give their log-likelihoods.

    The last four arrays are scratch space.
    """
    n_rows, n_clusters = len(row_priors), len(sizes)
    own = 1.0 if learn else 0.0
    all_sizes = n_clusters - own
    for k in range(n_clusters):
        all_sizes += sizes[k]
    for place in range(len(members)):
        n = np.uint64(members[place])
        for k in range(n_clusters):
            scores[k] = 0.0
        # List the factors of the rising products, the denominators' first: all clusters share the list.
        count = denominators = np.uint64(0)
        for entry in range(offsets[n], offsets[n + np.uint64(1)]):
            column, x = columns[entry], np.float64(visits[entry])
            if column < n_rows:
                prior = row_priors[column, 2]
                row_scales[column] = prior / (pooled[column] - own * x + row_priors[column, 0])
            else:
                row = row_of[column]
                prior = max(row_scales[row] * (pooled[column] - own * x + row_priors[row, 1]), _LEAST_PRIOR)
            if x <= _LONGEST_PRODUCT:
                step = 0.0
                while step < x:
                    factor_columns[count], factors[count, 0], factors[count, 1] = column, x, prior + step
                    count += np.uint64(1)
                    step += 1.0
            else:
                sign = -1.0 if column < n_rows else 1.0
                for k in range(n_clusters):
                    start = max(totals[column, k] - shares[n, k] * x, 0.0) + prior
                    scores[k] += sign * (math.lgamma(start + x) - math.lgamma(start))
            if column < n_rows:
                denominators = count
        for k in range(0, n_clusters, 4):
            _add_log_products(
                factor_columns, factors, denominators, count, totals, shares, sizes, n, k, scores
            )
        best, total = -np.inf, 0.0
        for k in range(n_clusters):
            best = max(best, scores[k])
        for k in range(n_clusters):
            scores[k] = math.exp(max(scores[k] - best, -200.0))
            total += scores[k]
        if not learn:
            results[place] = best + math.log(total / all_sizes)
            continue
        moved = 0.0
        for k in range(n_clusters):
            change = scores[k] / total - shares[n, k]
            moved += abs(change)
            if abs(change) > _NEGLIGIBLE_CHANGE:
                shares[n, k] += change
                sizes[k] += change
                for entry in range(offsets[n], offsets[n + np.uint64(1)]):
                    totals[columns[entry], np.uint64(k)] += change * visits[entry]
        results[place] = moved / 2


@kernel
def _add_log_products(
    columns: NDArray[np.uint32],
    factors: Floats,
    denominators: Any,
    count: Any,
    totals: Floats,
    shares: Floats,
    sizes: Floats,
    n: Any,
    first: int,
    scores: Floats,
) -> None:
    """Add L_k to `scores` for four clusters from `first` on. Four products at once keep the processor busy."""
    last = len(sizes) - 1
    a, b = np.uint64(first), np.uint64(min(first + 1, last))
    c, d = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    share_a, share_b, share_c, share_d = shares[n, a], shares[n, b], shares[n, c], shares[n, d]
    p = q = r = s = 1.0
    sign, start, stop = -1.0, np.uint64(0), denominators
    while sign < 0 or start < stop:
        if start == stop:  # On to the numerators.
            p, q = (sizes[a] - share_a + 1) / p, (sizes[b] - share_b + 1) / q
            r, s = (sizes[c] - share_c + 1) / r, (sizes[d] - share_d + 1) / s
            sign, stop = 1.0, count
        end = min(start + np.uint64(_FACTORS_BETWEEN_CHECKS), stop)
        for i in range(start, end):
            column, x, prior = columns[i], factors[i, 0], factors[i, 1]
            p *= totals[column, a] - share_a * x + prior
            q *= totals[column, b] - share_b * x + prior
            r *= totals[column, c] - share_c * x + prior
            s *= totals[column, d] - share_d * x + prior
        start = end
        if (sign > 0 and start == stop) or max(p, q, r, s) > 1e150 or min(p, q, r, s) < 1e-150:
            scores[first] += sign * math.log(p)
            scores[first + 1] += sign * math.log(q)
            scores[first + 2] += sign * math.log(r)
            scores[first + 3] += sign * math.log(s)
            p = q = r = s = 1.0
