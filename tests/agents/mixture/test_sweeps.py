"""The compiled sweep and the merge against their formulas, written out with lgamma."""

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, softmax, xlogy

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.events import Vocabulary
from latent_agents.mixture.model import Model
from latent_agents.mixture.moves import merges
from latent_agents.mixture.sweeps import Clusters

TAUS = np.array([7.0, 3.0, 0.5, 20.0])


@pytest.fixture(scope="module")
def counts(draw):
    # The long ones overflow a plain product, and reach the counts for which the kernel calls lgamma.
    data, _ = draw(9, [0, 1, 5, 30, 30, 200, 700, 3000, 12], n_states=6, n_actions=2)
    vocabulary = Vocabulary.of(data)
    events = vocabulary.events(data)
    laws = Model.pooled(vocabulary, events, data.rewards).informative_laws()
    return Counts.of(events, laws, np.arange(len(data)))


def signs(counts):
    return np.where(np.arange(counts.matrix.shape[1]) < counts.n_rows, -1, 1)


def log_odds(counts, shares, others, n):
    x = counts.matrix.toarray().astype(float)
    pooled = x[others].sum(axis=0)
    m, per_cell = counts.pseudo_counts[counts.row_of].T
    base = np.where(signs(counts) < 0, 1, (pooled + per_cell) / (pooled[counts.row_of] + m))
    start = shares[others].T @ x[others] + TAUS[counts.family_of[counts.row_of]] * base
    return np.log(shares[others].sum(axis=0) + 1) + (gammaln(start + x[n]) - gammaln(start)) @ signs(counts)


@pytest.mark.parametrize("size", [2, 4, 7])
def test_a_sweep_leaves_each_trajectory_out(counts, size):
    expected = np.random.default_rng(size).dirichlet(np.ones(size), len(counts))
    clusters = Clusters(counts, expected)
    clusters.settle(TAUS, 1, 1.0)
    for n in range(len(counts)):
        expected[n] = softmax(log_odds(counts, expected, np.arange(len(counts)) != n, n))
    np.testing.assert_allclose(clusters.shares, expected, atol=1e-6)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_held_out_scores_are_the_predictive_likelihood(counts, size):
    shares = np.random.default_rng(size).dirichlet(np.ones(size), len(counts))
    held_out = np.arange(len(counts)) % 2 == 1
    expected = [logsumexp(log_odds(counts, shares, ~held_out, n)) for n in np.flatnonzero(held_out)]
    scores = Clusters(counts, shares, held_out).held_out_scores(TAUS)
    np.testing.assert_allclose(scores, expected - np.log((~held_out).sum() + size), rtol=1e-9)


def test_a_merge_gains_the_change_in_evidence_and_entropy(counts):
    shares = np.random.default_rng(0).dirichlet(np.full(3, 5.0), len(counts))
    priors = counts.priors(TAUS, counts.pooled)

    def bound(shares):
        evidence = (gammaln(shares.T @ counts.matrix + priors) - gammaln(priors)) @ signs(counts)
        return (evidence + gammaln(shares.sum(axis=0) + 1)).sum() - xlogy(shares, shares).sum()

    gain, merged = next(merges(counts, shares, TAUS))
    rivals = [np.column_stack([share, 1 - share]) for share in shares.T]
    assert gain == pytest.approx(bound(merged) - bound(shares))
    assert bound(merged) == pytest.approx(max(map(bound, rivals)))
