"""Splitting and merging soft clusters, to leave a local optimum or to change their number."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from latent_agents.compiled import kernel
from latent_agents.mixture.counts import Counts
from latent_agents.mixture.laws import Floats
from latent_agents.mixture.starts import first_shares, residual_embedding

_FEWEST_TO_SPLIT = 4
_NEGLIGIBLE = 1e-3


def split_all(counts: Counts, shares: Floats, rng: np.random.Generator) -> Floats:
    """Cut each cluster in two along the main direction in which its members differ."""
    labels = shares.argmax(axis=1)
    parts = []
    for k, share in enumerate(shares.T):
        members = np.flatnonzero(labels == k)
        if len(members) < _FEWEST_TO_SPLIT:
            parts.append(share[:, None])
            continue
        halves = np.full((len(shares), 2), 0.5)
        halves[members] = first_shares(residual_embedding(counts.take(members), 1, rng), 2, rng)
        parts.append(share[:, None] * halves)
    return np.hstack(parts)


def merges(counts: Counts, shares: Floats, taus: Floats) -> Iterator[tuple[float, Floats]]:
    """Merge pair after pair, down to one cluster. Yields each merge's gain and the shares after it.

    The pair is the one that gains most in log evidence plus the entropy of the labels.
    """
    priors = counts.priors(taus, counts.pooled)
    totals = list(np.ascontiguousarray((counts.matrix.T @ shares).T))
    columns = list(np.ascontiguousarray(shares.T))

    def gain(i: int, j: int) -> float:
        first, second = columns[i].sum(), columns[j].sum()
        sizes = gammaln(first + second + 1) - gammaln(first + 1) - gammaln(second + 1)
        return float(sizes + _merge_gain(totals[i], totals[j], priors, counts.n_rows, columns[i], columns[j]))

    alive = list(range(len(columns)))
    gains = {(i, j): gain(i, j) for j in alive for i in range(j)}
    while gains:
        i, j = max(gains, key=gains.__getitem__)
        totals.append(totals[i] + totals[j])
        columns.append(columns[i] + columns[j])
        *others, merged = alive = [k for k in alive if k not in (i, j)] + [len(columns) - 1]
        yield gains[i, j], np.column_stack([columns[k] for k in alive])
        gains = {pair: value for pair, value in gains.items() if i not in pair and j not in pair}
        gains |= {(k, merged): gain(k, merged) for k in others}


@kernel
def _merge_gain(
    first: Floats, second: Floats, priors: Floats, n_rows: int, first_shares: Floats, second_shares: Floats
) -> float:
    gain = 0.0
    for column in range(len(priors)):
        a, b, prior = first[column], second[column], priors[column]
        if min(a, b) > _NEGLIGIBLE:
            term = (
                math.lgamma(a + b + prior)
                + math.lgamma(prior)
                - math.lgamma(a + prior)
                - math.lgamma(b + prior)
            )
            gain += -term if column < n_rows else term
    for n in range(len(first_shares)):
        a, b = first_shares[n], second_shares[n]
        if min(a, b) > _NEGLIGIBLE**2:
            gain += a * math.log(a / (a + b)) + b * math.log(b / (a + b))
    return gain
