"""95% bootstrap intervals over seeds. They are NaN when there are too few seeds to support one."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]

FEWEST_FOR_MEAN = 5
FEWEST_FOR_MEDIAN = 6  # The range of five runs misses the median one time in 16.
_RESAMPLES = 1999
_LEAST_SPREAD = 1 / 3


def mean_interval(values: ArrayLike) -> Floats:
    """Studentised (bootstrap-t) bounds on the mean: shape (..., seeds) gives (2, ...).

    The bounds are m - s q_0.975 and m - s q_0.025, where m and s are the mean and standard deviation and q
    are the quantiles of (m* - m) / max(s*, s / 3) over resamples. The floor keeps a resample of nearly tied
    runs from stretching the interval without end. Neither bound lies inside Student's interval. Unlike the
    percentile and BCa intervals, this stays near 95% with five to ten seeds.
    """
    sample = np.asarray(values, np.float64)
    count = sample.shape[-1]
    if count < FEWEST_FOR_MEAN:
        return np.full((2, *sample.shape[:-1]), np.nan)
    mean, spread = sample.mean(-1), sample.std(-1)
    standardised = (sample - mean[..., None]) / np.where(spread > 0, spread, 1)[..., None]
    upper, lower = np.quantile(_resampled(standardised, _studentised), [0.975, 0.025], axis=-1)
    student = stats.t.ppf(0.975, count - 1) / np.sqrt(count - 1)
    return np.array([mean - spread * np.maximum(upper, student), mean - spread * np.minimum(lower, -student)])


def median_interval(values: ArrayLike) -> Floats:
    """Percentile bounds on the median, widened for few seeds: shape (..., seeds) gives (2, ...).

    The tail share is Phi(-t_0.975 sqrt(n / (n - 1))) in place of 0.025: the expanded percentile interval.
    """
    sample = np.asarray(values, np.float64)
    count = sample.shape[-1]
    if count < FEWEST_FOR_MEDIAN:
        return np.full((2, *sample.shape[:-1]), np.nan)
    tail = stats.norm.cdf(-stats.t.ppf(0.975, count - 1) * np.sqrt(count / (count - 1)))
    return np.asarray(np.quantile(_resampled(sample, np.median), [tail, 1 - tail], axis=-1))


def _studentised(sample: Floats, axis: int) -> Any:
    return sample.mean(axis) / np.maximum(sample.std(axis), _LEAST_SPREAD)


def _resampled(sample: Floats, statistic: Callable[..., Any]) -> Floats:
    """The statistic of each resample, on the last axis. The fixed seed makes reports repeatable."""
    with warnings.catch_warnings(action="ignore"):  # About SciPy's own interval, which is not used.
        result = stats.bootstrap(
            (sample,),
            statistic,
            n_resamples=_RESAMPLES,
            batch=max(1, 2_000_000 // sample.size),
            axis=-1,
            method="percentile",
            rng=np.random.default_rng(0),
        )
    return np.asarray(result.bootstrap_distribution)
