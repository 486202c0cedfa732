"""A whitened linear view of the observations, without the slow directions that have no bearing on control."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigvalsh

Matrix = NDArray[np.floating[Any]]

_ALL_DIMENSIONS_UP_TO = 512
_MOST_COMPONENTS = 128
_SAMPLES_A_COMPONENT = 16
_NULL_VARIANCE = 1e-9  # Relative to the greatest; float32 observations round at about 1e-14.
_LEAST_SPREAD = 1e-30
_RIDGE = 1e-6
_SLOW = 0.4  # The lag-one autocorrelation above which a direction counts as slow.
_MOSTLY_NOISE = 3  # In units of the noise variance.
_HELPFUL = 0.2  # The share of unexplained variance that a direction must explain to count as a cause.
_REWARDING = 0.02  # The same for the variance of an action's payouts.


class View(NamedTuple):
    """The map x -> (x - centre) @ axes, with `centre` [D] and float32 `axes` [D, d]."""

    centre: Matrix
    axes: Matrix

    def __call__(self, observations: NDArray[Any]) -> Matrix:
        centred: Matrix = observations - self.centre
        return centred.astype(np.float32, copy=False).dot(self.axes)  # type: ignore[no-any-return]

    def then(self, matrix: Matrix) -> "View":
        """This view, followed by `matrix` [d, d']."""
        return View(self.centre, (self.axes @ matrix).astype(np.float32))


def standardising(observations: NDArray[Any]) -> View:
    """The view in which each coordinate of `observations` [n, D] that varies has mean 0 and variance 1."""
    centre = _centre(observations)
    spread = (observations - centre).std(0, dtype=np.float64)
    varies = spread > _LEAST_SPREAD
    return View(centre, (np.eye(len(spread))[:, varies] / spread[varies]).astype(np.float32))


def whitening(observations: NDArray[Any], rng: np.random.Generator) -> View:
    """The view in which `observations` [n, D] have mean 0 and unit covariance.

    Variance is no guide to what matters, so every direction stays unless D is large. Then the leading
    principal components stay, as many as the sample can support.
    """
    centre = _centre(observations)
    centred = (observations - centre).astype(np.float32, copy=False)
    if centred.shape[1] <= min(_ALL_DIMENSIONS_UP_TO, len(centred) // 2):
        basis = standardising(observations).axes
    else:
        count = int(np.clip(len(centred) // _SAMPLES_A_COMPONENT, 1, _MOST_COMPONENTS))
        basis = rng.standard_normal((centred.shape[1], count), np.float32)
        scale = max(centred.max(), -centred.min(), _LEAST_SPREAD)
        for _ in range(3):
            basis = np.linalg.qr(centred.T @ (centred @ basis / scale))[0]
    coordinates = np.asarray(centred @ basis, np.float64)
    variances, directions = np.linalg.eigh(coordinates.T @ coordinates / len(centred))
    kept = variances > _NULL_VARIANCE * variances.max(initial=0)
    return View(centre, (basis @ (directions[:, kept] / np.sqrt(variances[kept]))).astype(np.float32))


def useful_directions(now: Matrix, actions: NDArray[Any], after: Matrix) -> Matrix:
    """An orthonormal basis [d, d'] that leaves out the distractors, from whitened transitions [n, d].

    A distractor is slow, is not moved by actions, and does not drive anything that is. Fast noise stays: it
    cannot pass for a state. So does most of a clock, whose fine detail changes at every step.
    """
    count, size = now.shape
    if count < 4 * (size + 1) or not size:
        return np.eye(size)
    now, after = now - now.mean(0, dtype=np.float64), after - after.mean(0, dtype=np.float64)
    lagged = (now.T @ after + after.T @ now) / (2 * count)
    protected = _with_causes(_controlled(now, actions, after, np.linalg.eigh(-lagged)[1]), now, after)
    protected, rest = _split_space(protected)
    slowness, directions = np.linalg.eigh(rest.T @ lagged @ rest)
    fast = slowness < _slow_beyond_chance(count, size)
    kept = np.hstack([protected, rest @ directions[:, fast]])
    return kept if kept.size else np.eye(size)


def with_rewarding(kept: Matrix, now: Matrix, actions: NDArray[Any], payouts: Matrix) -> Matrix:
    """Add to the orthonormal basis `kept` the other directions that predict an action's `payouts` [n, 2]."""
    rest = _split_space(kept)[1]
    size, found = rest.shape[1], np.zeros((rest.shape[1],) * 2)
    for rows in actions == np.unique(actions)[:, None]:
        spare = np.count_nonzero(rows) - now.shape[1] - 1
        if not size or spare < now.shape[1]:
            continue
        known = np.column_stack([np.ones(np.count_nonzero(rows)), now[rows] @ kept])
        candidates = _residuals(known, now[rows] @ rest)
        for payout in payouts[rows].T:
            if np.ptp(payout) == 0:
                continue
            effect = _residuals(known, (payout - payout.mean()) / payout.std())
            slopes = _slopes(candidates, effect)
            explained = effect @ candidates @ slopes
            chance = (effect @ effect - explained) / spare * (size + 6 * np.sqrt(2 * size) + 10)
            if explained > max(chance, _REWARDING * len(effect)):
                found += np.outer(slopes, slopes) / (slopes @ slopes)
    weights, directions = np.linalg.eigh(found)
    return np.hstack([kept, rest @ directions[:, weights > 0.1]])


def without_slow_noise(points: Matrix, noise: Matrix, next_noise: Matrix) -> Matrix:
    """A basis [d, d'] that leaves out the distractors which only clusters reveal.

    Along them the unit `noise` around the clusters' means lingers from step to step, and makes up most of
    the variance of `points`.
    """
    count, size = noise.shape
    lagged = noise.T @ next_noise / max(count, 1)
    slowness, directions = np.linalg.eigh((lagged + lagged.T) / 2)
    is_slow = slowness > _slow_beyond_chance(count, size)
    along = points @ directions[:, is_slow]
    variances, turn = np.linalg.eigh(along.T @ along / len(points))
    return np.hstack([directions[:, ~is_slow], directions[:, is_slow] @ turn[:, variances > _MOSTLY_NOISE]])


def explained_shares(causes: Matrix, effects: Matrix) -> Matrix:
    """For each principal direction of `effects`, the share of its variance that `causes` explain."""
    left = _residuals(causes.astype(np.float64), effects)
    total = effects.T @ effects + _RIDGE * len(effects) * np.eye(effects.shape[1])
    return np.asarray(eigvalsh(effects.T @ effects - left.T @ left, total))


def _centre(observations: NDArray[Any]) -> Matrix:
    return np.asarray(observations.mean(0, dtype=np.float64), np.result_type(observations, np.float32))


def _slow_beyond_chance(count: int, size: int) -> float:
    return max(_SLOW, 1.5 * (2 * size / max(count, 1)) ** 0.5)


def _controlled(now: Matrix, actions: NDArray[Any], after: Matrix, slowest_first: Matrix) -> Matrix:
    """The directions of `after` that one regression for each action predicts better than a pooled one."""
    taken = np.unique(actions)
    count, size = now.shape
    n_terms = int(np.clip(count // (3 * len(taken)), 1, size + 1))
    terms = np.column_stack([np.ones(count), now @ slowest_first[:, : n_terms - 1]])
    pooled = _residuals(now, after)
    separate = np.vstack([_residuals(terms[actions == each], pooled[actions == each]) for each in taken])
    return _explained(pooled, separate, (len(taken) - 1) * n_terms, count - size - len(taken) * n_terms)


def _with_causes(protected: Matrix, now: Matrix, after: Matrix) -> Matrix:
    """Add the directions that clearly help to predict the protected ones, as position does for velocity."""
    protected, rest = _split_space(protected)
    if not protected.size or not rest.size:
        return protected
    effects, candidates = (_residuals(now @ protected, each) for each in (after @ protected, now @ rest))
    spare = len(now) - 2 * protected.shape[1]
    causes = _explained(candidates, _residuals(effects, candidates), protected.shape[1], spare, _HELPFUL)
    return np.hstack([protected, rest @ causes])


def _explained(before: Matrix, left: Matrix, terms: int, spare: int, least_share: float = 0) -> Matrix:
    """The directions in which `terms` regressors shrank the residuals from `before` to `left` beyond chance.

    Chance is the upper edge of the eigenvalues of a multivariate F matrix (Wachter's law), with a margin.
    """
    size = before.shape[1]
    if not terms or spare <= size:
        return np.empty((size, 0))
    u, v = size / terms, size / spare
    edge = terms / spare * ((1 + np.sqrt(u + v - u * v)) / (1 - v)) ** 2
    unmix = np.linalg.inv(np.linalg.cholesky(left.T @ left + _RIDGE * len(left) * np.eye(size)))
    ratios, directions = np.linalg.eigh(unmix @ (before.T @ before - left.T @ left) @ unmix.T)
    return np.asarray(unmix.T @ directions[:, ratios > max(1.1 * edge, least_share / (1 - least_share))])


def _slopes(inputs: Matrix, targets: Matrix) -> Matrix:
    gram = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets)


def _residuals(inputs: Matrix, targets: Matrix) -> Matrix:
    return np.asarray(targets - inputs @ _slopes(inputs, targets))


def _split_space(directions: Matrix) -> tuple[Matrix, Matrix]:
    """Orthonormal bases of the span of `directions` and of its complement."""
    basis = np.linalg.qr(directions, "complete")[0]
    return basis[:, : directions.shape[1]], basis[:, directions.shape[1] :]
