"""Value iteration for continuing and episodic tasks, with an optional bonus."""

import math

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import Floats, Ints
from latent_agents.tabular.model import Bools, Model

EPISODIC_DISCOUNT = 0.99
CONTINUING_DISCOUNT = 0.9999  # Short of 1, so that values stay bounded among absorbing states.
_STEP = 0.9  # Short of 1, so that periodic chains converge.
_TOLERANCE = 1e-4


def discount_of(model: Model) -> float:
    """A task counts as continuing until an episode terminates."""
    return EPISODIC_DISCOUNT if model.episodic else CONTINUING_DISCOUNT


def iterate_values(model: Model, values: Floats, sweeps: int, doubt: Floats | None = None) -> Floats:
    """Update `values` in place and return each pair's index; -inf where the action is not offered.

    With m and v the mean and variance of r + discount V(next), L the pair's `doubt`, and U the best reward
    plus the greatest value, the index is min(U, m + sqrt(2 L v) + (U - m) L / (1 + L)). In a continuing task
    values are relative: the greatest is 0.
    """
    index = np.empty(model.visits.shape)
    _iterate(
        *model[:4],
        model.noise.ravel(),
        model.offered.ravel(),
        np.zeros(index.size) if doubt is None else doubt.ravel(),
        model.best_reward,
        model.episodic,
        discount_of(model),
        _TOLERANCE * (model.best_reward - model.least_reward),
        sweeps,
        values,
        index.ravel(),
        np.empty(index.size),
    )
    return index


@lean_kernel
def _iterate(
    pairs: Ints,
    targets: Ints,
    probabilities: Floats,
    rewards: Floats,
    noise: Floats,
    offered: Bools,
    doubt: Floats,
    best_reward: float,
    episodic: bool,
    discount: float,
    tolerance: float,
    sweeps: int,
    values: Floats,
    index: Floats,
    squares: Floats,
) -> None:
    n_states = len(values) - 1
    n_actions = len(index) // n_states
    for _ in range(sweeps):
        top = -np.inf
        for state in range(n_states + episodic):
            top = max(top, values[state])
        for pair in range(len(index)):
            index[pair] = squares[pair] = 0.0
        for outcome in range(len(pairs)):
            value = rewards[outcome] + discount * values[targets[outcome]]
            index[pairs[outcome]] += probabilities[outcome] * value
            squares[pairs[outcome]] += probabilities[outcome] * value * value
        ceiling = best_reward + discount * top
        for pair in range(len(index)):
            mean, level = index[pair], doubt[pair]
            variance = max(0.0, squares[pair] - mean * mean) + noise[pair]
            bonus = math.sqrt(2 * level * variance) + (ceiling - mean) * level / (1 + level)
            index[pair] = min(ceiling, mean + bonus) if offered[pair] else -np.inf
        least_change, most_change, top, bottom = np.inf, -np.inf, -np.inf, np.inf
        for state in range(n_states):
            value = -np.inf
            for pair in range(state * n_actions, (state + 1) * n_actions):
                value = max(value, index[pair])
            change = value - values[state]
            values[state] += _STEP * change
            if value > -np.inf:
                least_change, most_change = min(least_change, change), max(most_change, change)
                top, bottom = max(top, values[state]), min(bottom, values[state])
        if episodic:
            least_change, most_change, top = min(least_change, 0.0), max(most_change, 0.0), 0.0
        for state in range(n_states):  # A state with no action counts as the worst of the others.
            values[state] = max(values[state], bottom) - top
        if most_change - least_change < tolerance:
            break
