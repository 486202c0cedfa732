"""The compiled loop of `sweeps`. Rising products take the place of lgamma, for four clusters at a time."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.compiled import kernel
from latent_agents.mixture.laws import Floats, Ints

LANES = 4  # Tables are padded to a multiple of this many clusters.
LONGEST_PRODUCT = 40  # Beyond this many factors, two calls of lgamma are quicker.
_LEAST_PRIOR = 1e-11
_FACTORS_BETWEEN_CHECKS = 12  # So many cannot carry a product out of range from within the next line's.
_SMALL, _LARGE = 1e-70, 1e70
_NEGLIGIBLE_CHANGE = 1e-6

Indices = NDArray[np.uint32]
# Nothing is allocated here, and counting references to the arrays would cost more than the sums.
_kernel = partial(kernel, _nrt=False, fastmath={"contract", "nnan"})


@_kernel
def sweep(
    members: Ints,
    offsets: Indices,
    columns: Indices,
    visits: NDArray[np.float32],
    row_of: Indices,
    rows: Floats,
    pooled: Floats,
    stride: float,
    n_clusters: int,
    shares: Floats,
    totals: Floats,
    sizes: Floats,
    results: Floats,
    factor_columns: Indices,
    factors: Floats,
    odds: Floats,
) -> None:
    """Move each member's shares by `stride` times its update, and put the update's size in `results`.

    With stride 0 the members are held out, and `results` gets their log-likelihoods. `rows` holds m, m / W
    and tau for each row. Its last column and the last three arrays are scratch space. Cluster k's exp(L_k)
    is kept as odds[0, k] exp(odds[1, k]).
    """
    n_rows, one = len(rows), np.uint64(1)
    own = 1.0 if stride else 0.0
    for place in range(len(members)):
        n = np.uint64(members[place])
        first, last = offsets[n], offsets[n + one]
        for k in range(len(sizes)):
            odds[0, k], odds[1, k] = sizes[k] - shares[n, k] + 1, 0.0
        # List the factors, the denominators' first. All clusters share the list.
        count = denominators = np.uint64(0)
        for entry in range(first, last):
            column, x = columns[entry], np.float64(visits[entry])
            if column < n_rows:
                prior = rows[column, 2]
                rows[column, 3] = prior / (pooled[column] - own * x + rows[column, 0])
            else:
                row = row_of[column]
                prior = max(rows[row, 3] * (pooled[column] - own * x + rows[row, 1]), _LEAST_PRIOR)
            if x <= LONGEST_PRODUCT:
                step = 0.0
                while step < x:
                    factor_columns[count], factors[count, 0], factors[count, 1] = column, x, prior + step
                    count += one
                    step += 1.0
            else:
                for k in range(n_clusters):
                    start = max(totals[column, k] - shares[n, k] * x, 0.0) + prior
                    rise = math.lgamma(start + x) - math.lgamma(start)
                    odds[1, k] += -rise if column < n_rows else rise
            if column < n_rows:
                denominators = count
        for k in range(0, n_clusters, LANES):
            _multiply(factor_columns, factors, np.uint64(0), denominators, -1.0, totals, shares, n, k, odds)
            _multiply(factor_columns, factors, denominators, count, 1.0, totals, shares, n, k, odds)
        peak, total, all_sizes = odds[1, 0], 0.0, 0.0
        for k in range(n_clusters):
            peak = max(peak, odds[1, k])
        for k in range(n_clusters):
            if odds[1, k] < peak:
                odds[0, k] *= math.exp(odds[1, k] - peak)
            total += odds[0, k]
            all_sizes += sizes[k] + 1
        if stride:
            results[place] = _move(n, n_clusters, total, stride, odds, shares, sizes)
            if results[place] > 0:
                _add_changes(columns, visits, first, last, odds, totals)
        else:
            results[place] = peak + math.log(total / all_sizes)


@_kernel
def _multiply(
    columns: Indices,
    factors: Floats,
    start: Any,
    stop: Any,
    power: float,
    totals: Floats,
    shares: Floats,
    n: Any,
    first: Any,
    odds: Floats,
) -> None:
    """Multiply four clusters' odds by the factors from `start` to `stop`, to the `power` 1 or -1."""
    a, b, c, d = np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)
    share_a, share_b, share_c, share_d = shares[n, a], shares[n, b], shares[n, c], shares[n, d]
    p = q = r = s = 1.0
    while start < stop:
        end = min(start + np.uint64(_FACTORS_BETWEEN_CHECKS), stop)
        for i in range(start, end):
            column, x, prior = columns[i], factors[i, 0], factors[i, 1]
            p *= totals[column, a] - share_a * x + prior
            q *= totals[column, b] - share_b * x + prior
            r *= totals[column, c] - share_c * x + prior
            s *= totals[column, d] - share_d * x + prior
        start = end
        if max(p, q, r, s) > _LARGE or min(p, q, r, s) < _SMALL:
            odds[1, a] += power * math.log(p)
            odds[1, b] += power * math.log(q)
            odds[1, c] += power * math.log(r)
            odds[1, d] += power * math.log(s)
            p = q = r = s = 1.0
    if power < 0:
        p, q, r, s = 1 / p, 1 / q, 1 / r, 1 / s
    odds[0, a] *= p
    odds[0, b] *= q
    odds[0, c] *= r
    odds[0, d] *= s


@_kernel
def _move(
    n: Any, n_clusters: int, total: float, stride: float, odds: Floats, shares: Floats, sizes: Floats
) -> float:
    """Update trajectory n's shares and leave their changes in `odds[0]`. Returns how far they had to go."""
    distance, kept, scale = 0.0, 0.0, 1 / total
    for k in range(len(sizes)):
        change = odds[0, k] * scale - shares[n, k] if k < n_clusters else 0.0
        distance += abs(change) / 2
        odds[0, k] = max(shares[n, k] + stride * change, 0.0)
        kept += odds[0, k]
    if distance < _NEGLIGIBLE_CHANGE:
        return 0.0
    for k in range(n_clusters):
        share = odds[0, k] / kept
        odds[0, k], shares[n, k] = share - shares[n, k], share
        sizes[k] += odds[0, k]
    return distance


@_kernel
def _add_changes(
    columns: Indices, visits: NDArray[np.float32], first: Any, last: Any, odds: Floats, totals: Floats
) -> None:
    for k in range(0, totals.shape[1], LANES):
        a, b, c, d = np.uint64(k), np.uint64(k + 1), np.uint64(k + 2), np.uint64(k + 3)
        p, q, r, s = odds[0, a], odds[0, b], odds[0, c], odds[0, d]
        for entry in range(first, last):
            column, x = columns[entry], np.float64(visits[entry])
            totals[column, a] += p * x
            totals[column, b] += q * x
            totals[column, c] += r * x
            totals[column, d] += s * x
