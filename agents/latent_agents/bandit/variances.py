"""The sizes of the noise and of each task's own part, and the rewards' offset, by marginal likelihood.

Task p pays y = offset + X (c_p + delta_p) + noise. The centre c_p comes from the caller, the noise is
N(0, s^2) and the task's own part delta_p is N(0, ratio s^2 I). With delta_p integrated out, the residuals have
the precision K / s^2, where K = (I + ratio X X')^-1.
"""

from typing import NamedTuple

import numpy as np

from latent_agents.bandit.kernels import Floats, inverse_factors
from latent_agents.bandit.statistics import Statistics

_SIGNAL_TO_NOISE = (1e-5, 1e5)  # The range of ratio * x.x, in which the algebra stays accurate.
_LOG_STEPS = np.linspace(-3, 3, 121)
_OFFSET_EVIDENCE = 9.0  # An offset counts once it is three standard errors from zero.
_SETTLED_STEP = 0.3


class Variances(NamedTuple):
    """The noise variance s^2, the variance of an entry of delta_p over s^2, and the offset."""

    noise: float
    ratio: float
    offset: float = 0.0

    @property
    def centring(self) -> Floats:
        """Turns a pair of sums over (y, 1) into the sum over y - offset."""
        return np.array([1.0, -self.offset])


class Marginal(NamedTuple):
    """Statistics with K between the factors: X'KX, (y, 1)'KX and (y, 1)'K(y, 1), and the sum of log |K^-1|."""

    gram: Floats
    cross: Floats
    totals: Floats
    log_det: float


class Centres(NamedTuple):
    """What a model of the centres c_p tells the variance fit. With H = X'KX, the sums run over tasks.

    Attributes:
        means: c_p, shape (tasks, d).
        pulls: H c_p, shape (tasks, d).
        doubt: sum of tr(H Cov c_p).
        pull_doubt: sum of tr(H Cov c_p H).
        offset_overlap: the part of 1'K1 that a change of the centres could explain too.
    """

    means: Floats
    pulls: Floats
    doubt: float = 0.0
    pull_doubt: float = 0.0
    offset_overlap: float = 0.0


def is_informative(statistics: Statistics) -> bool:
    """Whether the data show a scale: some reward and some arm are not zero."""
    return bool(statistics.totals[:, 0, 0].any()) and statistics.squared_arm_length > 0


def first_guess(statistics: Statistics) -> Variances:
    """Half of the rewards' variance is noise, and half is signal."""
    (squares, total), (_, count) = statistics.totals.sum(0)
    variance = max(squares / count - (total / count) ** 2, _least_noise(statistics))
    offset = _beyond_chance(total / count, count / variance)
    variance += (total / count - offset) ** 2
    return Variances(variance / 2, 1 / statistics.squared_arm_length, offset)


def marginalise(statistics: Statistics, ratio: float) -> Marginal:
    """Integrate delta_p out, using K X = X (I + ratio G)^-1 = X R'R / ratio."""
    n_tasks, dimension = len(statistics.gram), statistics.dimension
    factors, log_dets = inverse_factors(statistics.gram, np.eye(dimension) / ratio)
    whitened = statistics.cross @ factors.mT
    gram = factors.mT @ factors
    gram *= -(ratio**-2)
    gram.reshape(n_tasks, -1)[:, :: dimension + 1] += 1 / ratio
    log_det = log_dets.sum() + n_tasks * dimension * np.log(ratio)
    return Marginal(gram, whitened @ factors / ratio, statistics.totals - whitened @ whitened.mT, log_det)


def improve(
    variances: Variances, statistics: Statistics, marginal: Marginal, centres: Centres, *, shared: bool
) -> Variances:
    """One scoring step on the ratio, with the noise at its best value, and one Newton step on the offset.

    While tasks have few rewards, noise and signal look alike, so log(ratio x.x) has the prior N(0, 4). Once
    something is `shared`, the prior leaves the ratio free to vanish.
    """
    count, centring = statistics.counts.sum(), variances.centring
    totals = marginal.totals.sum(0)
    scores = centring @ marginal.cross
    squares = centring @ totals @ centring + np.vdot(centres.pulls - 2 * scores, centres.means)
    noise = max((squares + centres.doubt) / count, _least_noise(statistics))

    ratio = variances.ratio
    expected = ratio * np.einsum("pii->", marginal.gram)
    observed = ratio * (np.sum((scores - centres.pulls) ** 2) + centres.pull_doubt) / noise
    information = max(ratio**2 * np.vdot(marginal.gram, marginal.gram) - expected**2 / count, 0.0)
    information *= max(1 - ratio * centres.pull_doubt / variances.noise / expected, 0.2) ** 2
    length = statistics.squared_arm_length
    candidates = np.clip(ratio * length * np.exp(_LOG_STEPS), *_SIGNAL_TO_NOISE)
    change = candidates / (ratio * length) - 1
    penalty = (np.log(np.maximum(candidates, 1.0) if shared else candidates) / 2) ** 2
    best = np.argmin((expected - observed) * change + information * change**2 / 2 + penalty)

    offset_weight = max(totals[1, 1] - centres.offset_overlap, 1e-9 * count)
    offset_residual = totals[1] @ centring - np.vdot(marginal.cross[:, 1], centres.means)
    offset = _beyond_chance(variances.offset + offset_residual / offset_weight, offset_weight / noise)
    return Variances(float(noise), float(candidates[best] / length), offset)


def has_settled(old: Variances, new: Variances, statistics: Statistics) -> bool:
    """Whether a step changed too little for another to matter."""
    load = statistics.squared_arm_length * statistics.counts.mean() / statistics.dimension
    shrinkage_step = np.log((new.ratio * load + 0.02) / (old.ratio * load + 0.02))
    steps = shrinkage_step, np.log(new.noise / old.noise), 3 * (new.offset - old.offset) / np.sqrt(new.noise)
    return bool(max(map(abs, steps)) < _SETTLED_STEP)


def fit_unshared(statistics: Statistics, start: Variances | None, steps: int = 12) -> Variances:
    """The variances of tasks that share nothing: every centre is zero."""
    variances = start or first_guess(statistics)
    zeros = np.zeros_like(statistics.cross[:, 0])
    for _ in range(steps):
        old, marginal = variances, marginalise(statistics, variances.ratio)
        variances = improve(old, statistics, marginal, Centres(zeros, zeros), shared=False)
        if has_settled(old, variances, statistics):
            break
    return variances


def noise_alone(statistics: Statistics, marginal: Marginal, variances: Variances) -> float:
    """The best noise variance for tasks that share nothing, at the given ratio and offset."""
    squares = variances.centring @ marginal.totals.sum(0) @ variances.centring
    return max(float(squares / statistics.counts.sum()), _least_noise(statistics))


def _least_noise(statistics: Statistics) -> float:
    (squares, total), (_, count) = statistics.totals.sum(0)
    return float(1e-6 * max(squares - total**2 / count, 1e-6 * squares) / count)


def _beyond_chance(estimate: float, precision: float) -> float:
    """Shrink an estimate to zero unless the data demand it: a needless offset would cost information."""
    evidence = estimate**2 * precision
    return float(estimate * (1 - (_OFFSET_EVIDENCE / evidence) ** 2)) if evidence > _OFFSET_EVIDENCE else 0.0
