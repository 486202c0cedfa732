import numpy as np
import pytest
from scipy.stats import chi2_contingency

from latent_gym import Trajectories
from latent_gym.clustering.contrasts import compare_means, compare_shares
from latent_gym.clustering.profiles import Clusters


def test_shares_and_evidence_equal_scipys_g_test():
    rng = np.random.default_rng(0)
    situations, outcomes, clusters = (rng.integers(size, size=2000) for size in (2, 5, 3))
    contrast = compare_shares(situations, outcomes, clusters)
    assert len(contrast.counts) == 30
    for entry in range(30):
        here = situations == contrast.situations[entry]
        inside, hit = clusters[here] == contrast.clusters[entry], outcomes[here] == contrast.outcomes[entry]
        table = [[np.sum(row & column) for column in (hit, ~hit)] for row in (inside, ~inside)]
        g = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
        shares = hit[inside].mean(), hit[~inside].mean()
        assert (contrast.inside[entry], contrast.outside[entry]) == pytest.approx(shares)
        assert contrast.evidence[entry] == pytest.approx(g * (shares[0] > shares[1]), abs=1e-8)


def test_means_and_constant_rewards():
    contrast = compare_means(
        np.repeat([0, 1], 4), np.array([1, 3, 5, 7, *[0.1] * 4]), np.tile([0, 0, 1, 1], 2)
    )
    assert contrast.inside == pytest.approx([2, 6, 0.1, 0.1])
    assert contrast.outside == pytest.approx([6, 2, 0.1, 0.1])
    assert contrast.evidence == pytest.approx([16 / 5, 16 / 5, 0, 0])


def test_a_planted_transition_is_the_headline():
    rng = np.random.default_rng(0)
    states, labels = rng.integers(4, size=(200, 20)), np.arange(200) % 2
    for t in range(19):
        states[(labels == 1) & (states[:, t] == 2), t + 1] = 0
    profile = Clusters(Trajectories.from_sequences(states), np.eye(2)[labels]).profiles()[1]
    assert profile.headline[:4] == ("moves", 2, None, 0)
    assert profile.headline.inside == 1
    assert profile.grid[2] == [1, 0, 0, 0]
    for example in profile.examples:
        assert labels[example.id] == 1
        assert [state for state, repeats in example.runs for _ in range(repeats)] == states[
            example.id
        ].tolist()


def test_chance_differences_among_5000_states_are_not_shown():
    rng = np.random.default_rng(0)
    data = Trajectories.from_sequences(rng.integers(5000, size=(32_000, 4)))
    clusters = Clusters(data, rng.dirichlet([1, 1], len(data)))
    assert [profile.traits for profile in clusters.profiles()] == [{}, {}]
    assert clusters.grid_states == []
    assert clusters.transition_table()["count"].sum() == 96_000
