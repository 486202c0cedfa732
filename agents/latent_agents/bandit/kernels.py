"""The compiled loops: scoring arms, learning from rewards, and factoring precision matrices.

A task's belief is N(mean, s^2 R'R), where s^2 is the noise variance. Keeping the factor R rather than the
covariance makes variances sums of squares, which rounding cannot turn negative. The last row of `means` and
`factors` serves all the tasks that have no data yet.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.compiled import vectorised_kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

LARGEST = 1e30  # Of a feature or a reward. Its eighth power is still a float.
AUTOMATIC = -1.0  # In place of alpha.
FAULT = -1  # In place of a choice.
_SAME_ARM = 0.005  # Arms are the same when their squared distance is this share of the usual one.
_DARING = 0.7
_RETURNS_ASSUMED = 300.0
_MOST_FRESH_USES = 2.0
_DRAW_SHARE, _LEAST_DRAW_WEIGHT = 0.4, 0.2  # The best of K draws lies about 2.5 standard errors up.


@vectorised_kernel
def _is_offered(arm: Floats, arms: NDArray[Any]) -> bool:
    nearest, total = np.inf, 0.0
    for row in range(len(arms)):
        distance = 0.0
        for i in range(len(arm)):
            distance += (arms[row, i] - arm[i]) ** 2
        nearest, total = min(nearest, distance), total + distance
    return nearest * len(arms) <= _SAME_ARM * total


@vectorised_kernel
def _later_uses(count: float, dimension: int, return_rate: float, horizon: float) -> tuple[float, float]:
    """How often what a reward teaches can still be used: on fresh arms, and on the same arm's returns.

    A fresh arm covers one direction of the d, and later arms will cover it too at no cost, hence the cap.
    Without a horizon, a task is taken to last as long again as it has lasted.
    """
    remaining = max(horizon - count - 1, 0.0) if horizon else count
    returns = return_rate * (remaining if horizon else remaining + _RETURNS_ASSUMED)
    return min(remaining / dimension, _MOST_FRESH_USES), returns


@vectorised_kernel
def _bonus_weight(uses: tuple[float, float], variance: float) -> float:
    """In standard errors. v / (1 + v) is the share of an arm's variance that one more reward removes."""
    return math.sqrt(_DARING * math.log(max(1.0, uses[0] + uses[1] * variance / (1 + variance))))


@vectorised_kernel
def choose_arms(
    tasks: Ints,
    arms: NDArray[Any],
    allowed: NDArray[np.bool_],
    draws: Floats,
    totals: Floats,
    returns: Floats,
    means: Floats,
    factors: Floats,
    offset: float,
    noise: float,
    alpha: float,
    first_weight: float,
    horizon: float,
) -> tuple[Ints, Floats]:
    """The best arm of each offer, or `FAULT`; and every arm's mean, uncertainty and score, shape (3, n, K).

    The score is mean + alpha * sqrt(x'R'Rx), or mean + alpha * draw'Rx if there are `draws`. An empty
    `allowed` allows all arms.
    """
    batch, n_arms, dimension = arms.shape
    choices, table = np.empty(batch, np.int64), np.empty((3, batch, n_arms))
    offer, whitened = np.empty((n_arms, dimension)), np.empty((n_arms, dimension))
    for item in range(batch):
        task, faults = tasks[item], 0
        count = totals[task, 1, 1]
        row = task if count else len(means) - 1
        for arm in range(n_arms):
            for i in range(dimension):
                offer[arm, i] = arms[item, arm, i]
        np.dot(offer, factors[row].T, whitened)
        pooled = returns[-1, 0] / max(returns[-1, 1], 1.0)
        uses = _later_uses(count, dimension, (returns[task, 0] + pooled) / (returns[task, 1] + 1), horizon)
        draw_weight = max(_LEAST_DRAW_WEIGHT, _DRAW_SHARE * _bonus_weight(uses, 1.0))
        best, choice = -np.inf, FAULT
        for turn in range(n_arms):
            arm = (turn + task + int(count)) % n_arms  # So that ties do not all go to one arm.
            mean = variance = length = 0.0
            for i in range(dimension):
                mean += offer[arm, i] * means[row, i]
                variance += whitened[arm, i] * whitened[arm, i]
                length += offer[arm, i] * offer[arm, i]
            spread = math.sqrt(variance)
            if len(draws):
                deviation, weight = 0.0, draw_weight
                for i in range(dimension):
                    deviation += whitened[arm, i] * draws[item, i]
            else:
                deviation, weight = spread, max(_bonus_weight(uses, variance), 0.0 if count else first_weight)
            score = mean + deviation * (noise * weight if alpha == AUTOMATIC else alpha)
            if len(allowed) and not allowed[item, arm]:
                score = -np.inf
            elif not length <= LARGEST**2:
                faults += 1
            if score > best:
                best, choice = score, arm
            table[0, item, arm], table[1, item, arm] = offset + mean, noise * spread
            table[2, item, arm] = offset + score
        choices[item] = FAULT if faults else choice
    return choices, table


@vectorised_kernel
def learn_rewards(
    tasks: Ints,
    arms: NDArray[Any],
    choices: Ints,
    rewards: Floats,
    gram: Floats,
    cross: Floats,
    totals: Floats,
    returns: Floats,
    last_arms: Floats,
    reviews: Floats,
    means: Floats,
    factors: Floats,
    offset: float,
) -> tuple[float, int]:
    """Add each reward to its task's statistics, and to its belief by Potter's square-root update.

    Returns the sum of 1 / (the task's new count), and how many rewards found their task due for review. If a
    chosen arm or a reward is out of range, nothing changes and the latter is `FAULT`.
    """
    n_arms, dimension = arms.shape[1:]
    for item in range(len(tasks)):
        length = 0.0
        for i in range(dimension):
            length += np.float64(arms[item, choices[item], i]) ** 2
        if not (length <= LARGEST**2 and abs(rewards[item]) <= LARGEST):
            return 0.0, FAULT
    whitened, gain, x = np.empty(dimension), np.empty(dimension), np.empty(dimension)
    news, due = 0.0, 0
    for item in range(len(tasks)):
        task, reward = tasks[item], rewards[item]
        factor, outer = factors[task], gram[task]
        if not totals[task, 1, 1]:
            for i in range(dimension):
                means[task, i] = means[-1, i]
                for j in range(dimension):
                    factor[i, j] = factors[-1, i, j]
        elif n_arms > 1:
            is_back = _is_offered(last_arms[task], arms[item])
            for row in task, len(returns) - 1:
                returns[row, 0] += is_back
                returns[row, 1] += 1.0
        variance, surprise = 0.0, reward - offset
        for i in range(dimension):
            gain[i], x[i] = 0.0, arms[item, choices[item], i]
            surprise -= x[i] * means[task, i]
        for i in range(dimension):
            total = 0.0
            for j in range(dimension):
                total += factor[i, j] * x[j]
            whitened[i] = total
            variance += total * total
        for i in range(dimension):
            total = whitened[i]
            for j in range(dimension):
                gain[j] += total * factor[i, j]
        shrink = 1.0 / (1.0 + variance + math.sqrt(1.0 + variance))
        for i in range(dimension):
            step, feature = shrink * whitened[i], x[i]
            for j in range(dimension):
                factor[i, j] -= step * gain[j]
            for j in range(dimension):
                outer[i, j] += feature * x[j]
            last_arms[task, i] = feature
            means[task, i] += gain[i] * surprise / (1.0 + variance)
            cross[task, 0, i] += reward * feature
            cross[task, 1, i] += feature
        totals[task, 0, 0] += reward * reward
        totals[task, 0, 1] += reward
        totals[task, 1, 0] += reward
        totals[task, 1, 1] += 1.0
        news += 1.0 / totals[task, 1, 1]
        due += totals[task, 1, 1] >= reviews[task]
    return news, due


@vectorised_kernel
def inverse_factors(gram: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """For each A = gram[p] + precision: the triangular R with R'R = A^-1, and log |A|.

    One elimination yields both. A pivot that rounding has eaten is lifted, so the result is always finite.
    """
    n_tasks, dimension, _ = gram.shape
    factors, log_dets = np.empty((n_tasks, dimension, dimension)), np.empty(n_tasks)
    pivot_row = np.empty(dimension)
    for task in range(n_tasks):
        work, log_det = factors[task], 0.0
        for i in range(dimension):
            for j in range(dimension):
                work[i, j] = gram[task, i, j] + precision[i, j]
        for k in range(dimension):
            pivot = max(work[k, k], 1e-14 * (gram[task, k, k] + precision[k, k]))
            log_det += math.log(pivot)
            work[k, k], scale = 1.0, 1.0 / math.sqrt(pivot)
            for j in range(dimension):
                pivot_row[j] = work[k, j] * scale
            for j in range(dimension):
                work[k, j] = pivot_row[j] if j <= k else 0.0
            for i in range(k + 1, dimension):
                multiple = pivot_row[i]
                work[i, k] = 0.0
                for j in range(dimension):
                    work[i, j] -= multiple * pivot_row[j]
        log_dets[task] = log_det
    return factors, log_dets
