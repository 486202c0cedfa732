"""The sizes of the noise and of each task's own part, and the rewards' offset, by marginal likelihood.

Task p pays y = offset + X (c_p + delta_p) + noise. The centre c_p comes from the caller, the noise is
N(0, s^2) and the task's own part delta_p is N(0, ratio s^2 I). With delta_p integrated out, the residuals
have the precision K / s^2, where K = (I + ratio X X')^-1.
"""

from typing import NamedTuple

import numpy as np

from latent_agents.bandit.kernels import Floats, inverse_factors
from latent_agents.bandit.statistics import Statistics

_SIGNAL_TO_NOISE = (1e-5, 1e5)  # The range of ratio * x.x, in which the algebra stays accurate.
_LOG_STEPS = np.linspace(-3, 3, 121)
_OFFSET_EVIDENCE = (
    9.0  # An offset counts once it is three standard errors from zero; a needless one costs data.
)
_SETTLED_STEP = 0.2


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
    """Statistics with K between the factors: X'KX, (y, 1)'KX and (y, 1)'K(y, 1), and sum log |K^-1|."""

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
        offset_overlap, pull_overlap: what the centres could explain of 1'K1 and 1'K(residuals).
    """

    means: Floats
    pulls: Floats
    doubt: float = 0.0
    pull_doubt: float = 0.0
    offset_overlap: float = 0.0
    pull_overlap: float = 0.0


def is_informative(statistics: Statistics) -> bool:
    """Whether the data show a scale: some reward and some arm are not zero."""
    return bool(statistics.totals[:, 0, 0].any()) and statistics.squared_arm_length > 0


def is_sound_start(variances: Variances, statistics: Statistics) -> bool:
    """Whether earlier variances are still in range. One huge reward or arm can put them far outside it."""
    is_noisy_enough = variances.noise > _least_noise(statistics) / 10
    return is_noisy_enough and variances.ratio * statistics.squared_arm_length < 10 * _SIGNAL_TO_NOISE[1]


def first_guess(statistics: Statistics) -> Variances:
    """Half of the rewards' variance is noise, and half is signal."""
    (squares, total), (_, count) = statistics.totals.sum(0)
    variance = max(squares / count - (total / count) ** 2, _least_noise(statistics))
    offset = float(total / count) if total**2 > _OFFSET_EVIDENCE * count * variance else 0.0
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
    """One joint scoring step on the ratio and the offset, with the noise at its best value.

    Greedy choices tie the two closely together, so steps on each alone would swing back and forth for ever.
    While tasks have few rewards, noise and signal look alike, so log(ratio x.x) has the prior N(0, 4). Once
    something is `shared`, the prior leaves the ratio free to vanish.
    """
    count, centring = statistics.counts.sum(), variances.centring
    totals = marginal.totals.sum(0)
    scores = centring @ marginal.cross
    squares = centring @ totals @ centring + np.vdot(centres.pulls - 2 * scores, centres.means)
    noise = max(float((squares + centres.doubt) / count), _least_noise(statistics))

    ratio = variances.ratio
    expected = ratio * np.einsum("pii->", marginal.gram)
    observed = ratio * (np.sum((scores - centres.pulls) ** 2) + centres.pull_doubt) / noise
    information = max(ratio**2 * np.vdot(marginal.gram, marginal.gram) - expected**2 / count, 0.0)
    # The centres follow the ratio, which flattens the misfit.
    information *= max(1 - ratio * centres.pull_doubt / variances.noise / expected, 0.2)

    length = statistics.squared_arm_length
    candidates = np.clip(ratio * length * np.exp(_LOG_STEPS), *_SIGNAL_TO_NOISE)
    changes = candidates / (ratio * length) - 1
    misfits = (expected - observed) * changes + information * changes**2 / 2
    misfits += (np.log(np.maximum(candidates, 1.0) if shared else candidates) / 2) ** 2

    # Moving the offset by `shift` adds (weight shift^2 - 2 pull shift) / s^2 to a candidate's misfit.
    weight = max(totals[1, 1] - centres.offset_overlap, 1e-9 * totals[1, 1], 1e-12)
    coupling = (
        ratio * np.vdot(marginal.cross[:, 1], scores - centres.pulls) * weight / max(totals[1, 1], weight)
    )
    pulls = totals[1] @ centring - np.vdot(marginal.cross[:, 1], centres.means) - centres.pull_overlap
    pulls = pulls - coupling * changes
    without = misfits + variances.offset * (weight * variances.offset + 2 * pulls) / noise
    damping = max(1.5 * coupling**2 / (weight * noise) - information / 2, 0.0)  # Keeps the misfit convex.
    with_offset = misfits - pulls**2 / (weight * noise) + damping * changes**2
    if with_offset.min() + _OFFSET_EVIDENCE < without.min():
        best = with_offset.argmin()
        return Variances(
            noise, float(candidates[best] / length), float(variances.offset + pulls[best] / weight)
        )
    return Variances(noise, float(candidates[without.argmin()] / length))


def has_settled(old: Variances, new: Variances, statistics: Statistics) -> bool:
    """Whether a step changed too little for another to matter."""
    load = statistics.squared_arm_length * statistics.counts.mean() / statistics.dimension
    shrinkage_step = np.log((new.ratio * load + 0.02) / (old.ratio * load + 0.02))
    steps = shrinkage_step, np.log(new.noise / old.noise), 3 * (new.offset - old.offset) / np.sqrt(new.noise)
    return bool(max(map(abs, steps)) < _SETTLED_STEP)


def fit_unshared(statistics: Statistics, start: Variances | None, steps: int = 12) -> Variances:
    """The variances of tasks that share nothing: every centre is zero."""
    variances = start if start and is_sound_start(start, statistics) else first_guess(statistics)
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
    """A floor for the noise variance, which keeps noiseless rewards within the range of accurate algebra."""
    (squares, total), (_, count) = statistics.totals.sum(0)
    return float(1e-6 * max(squares - total**2 / count, 1e-6 * squares) / count)
