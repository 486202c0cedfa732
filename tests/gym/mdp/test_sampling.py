import numpy as np
import pytest
from scipy.stats import chisquare

from latent_gym.mdp.sampling import RowSampler


@pytest.mark.parametrize("batch", [100, 30_000])
def test_draws_follow_each_row_and_never_hit_an_impossible_entry(batch):
    table = np.array([[0, 0.3, 0, 0.7, 0], [1, 0, 0, 0, 0], [0.001, 0.2, 0.3, 0.099, 0.4]])
    sampler, rng = RowSampler(table), np.random.default_rng(0)
    rows = np.arange(30_000) % 3
    entries = np.concatenate([sampler.draw(part, rng) for part in rows.reshape(-1, batch)])
    assert np.array_equal(entries // 5, rows)
    counts, possible = np.bincount(entries, minlength=15), table.ravel() > 0
    assert not counts[~possible].any()
    assert chisquare(counts[possible], 10_000 * table.ravel()[possible]).pvalue > 0.001


@pytest.mark.parametrize("uniform", [0.0, 1 - 2**-53])
def test_the_extreme_uniforms_stay_in_their_row(uniform):
    class Stuck:
        def random(self, count):
            return np.full(count, uniform)

    rows = np.arange(5_000)
    entries = RowSampler(np.tile([0, 0.5, 0.5, 0], (5_000, 1))).draw(rows, Stuck())
    assert np.array_equal(entries, 4 * rows + 1 + round(uniform))
