"""Exact planning and policy evaluation over a finite horizon or with a discount."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve

from latent_gym.mdp.checks import Floats, Indices, real_number, whole_number
from latent_gym.mdp.finite import FiniteMDP

_ROUNDING = 1e-13


def solve_finite_horizon(model: FiniteMDP, horizon: int) -> Floats:
    """The optimal action values [horizon, S, A]: Q_t = r + P max_a Q_{t+1}, with Q_horizon = 0."""
    action_values = np.empty((whole_number("horizon", horizon), *model.rewards.shape))
    values = np.zeros(model.n_states)
    for step in reversed(range(horizon)):
        action_values[step] = model.rewards + model.expected_next(values)
        values = action_values[step].max(1)
    return action_values


def evaluate_finite_horizon(model: FiniteMDP, policy: ArrayLike, horizon: int) -> Floats:
    """The expected return [S] of `horizon` steps of a policy: actions [S] or probabilities [S, A]."""
    chain, rewards = model.under_policy(policy)
    values = np.zeros(model.n_states)
    for _ in range(whole_number("horizon", horizon)):
        values = rewards + chain @ values
    return values


def solve_discounted(model: FiniteMDP, discount: float) -> Floats:
    """The optimal action values [S, A], Q = r + discount P max_a Q, by policy iteration."""
    policy, tried = model.rewards.argmax(1), set()
    while policy.tobytes() not in tried:  # Rounding can make equally good policies alternate.
        tried.add(policy.tobytes())
        values = evaluate_discounted(model, policy, discount)
        action_values = model.rewards + discount * model.expected_next(values)
        policy = improved_policy(policy, action_values, _ROUNDING * np.abs(values).max())
    return action_values


def evaluate_discounted(model: FiniteMDP, policy: ArrayLike, discount: float) -> Floats:
    """The values [S] of a policy: V = (I - discount P)^-1 r."""
    if real_number("discount", discount) == 1:
        raise ValueError("discount must be below 1; without a discount, use the average-reward functions")
    chain, rewards = model.under_policy(policy)
    return np.asarray(spsolve(sparse.eye_array(model.n_states, format="csr") - discount * chain, rewards))


def improved_policy(policy: Indices, action_values: Floats, tolerance: float) -> Indices:
    """The greedy policy, keeping each action of `policy` that is within `tolerance` of the best."""
    current = action_values[np.arange(len(policy)), policy]
    return np.where(current >= action_values.max(1) - tolerance, policy, action_values.argmax(1))
