import numpy as np
import pytest
from scipy import stats

from latent_gym.experiment.intervals import mean_interval, median_interval


@pytest.mark.parametrize("law", [stats.norm(), stats.lognorm(0.5)], ids=["normal", "skewed"])
@pytest.mark.parametrize(
    ("interval", "centre", "seeds"),
    [
        (mean_interval, "mean", 5),
        (mean_interval, "mean", 10),
        (median_interval, "median", 6),
        (median_interval, "median", 10),
    ],
)
def test_coverage_is_near_95_percent(law, interval, centre, seeds):
    low, high = interval(law.rvs((600, seeds), random_state=0))
    truth = getattr(law, centre)()
    assert 0.915 <= np.mean((low <= truth) & (truth <= high)) <= 0.99


def test_with_many_normal_runs_it_is_students_interval():
    sample = np.random.default_rng(0).normal(7, 2, 200)
    assert mean_interval(sample) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval(), abs=0.03
    )


def test_too_few_seeds_give_no_interval():
    assert np.isnan(mean_interval([1, 2, 3, 4])).all()
    assert np.isnan(median_interval([1, 2, 3, 4, 5])).all()


def test_ties_give_finite_bounds():
    assert mean_interval([0.1] * 7) == pytest.approx([0.1, 0.1])
    tied, nearly = mean_interval([[1, 1, 1, 1, 0.7], [1, 1 - 1e-15, 1 - 2e-15, 1 - 3e-15, 0.7]])[0]
    assert 0.5 < tied < 0.94
    assert nearly == pytest.approx(tied)


@pytest.mark.parametrize("interval", [mean_interval, median_interval])
def test_bounds_follow_a_change_of_units(interval):
    sample = np.random.default_rng(1).exponential(size=(3, 9))
    assert interval(50 * sample - 7) == pytest.approx(50 * interval(sample) - 7)
