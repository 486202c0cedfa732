"""Exact average-reward planning, periodic and multichain models included (multichain policy iteration)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from latent_gym.mdp.checks import Floats, Indices
from latent_gym.mdp.finite import FiniteMDP
from latent_gym.mdp.planning import improved_policy, solve_discounted

# Poor policies can take astronomically long to leave a region, which makes their equations singular in
# floating point. Starting from the optimum under this discount avoids them.
_WARM_START_DISCOUNT = 1 - 1e-7
_ROUNDING = 1e-10


class AverageRewardSolution(NamedTuple):
    """The optimum of a model.

    Attributes:
        gain: [S], the best long-run reward a step from each state.
        bias: [S], the expected total of reward minus gain. Where episodes end, this is the optimal return.
        policy: [S], an optimal action for each state.
        gaps: [S, A], g + h(s) - r(s, a) - P(s, a) h, with g the gain from the start law. Over T steps their
            expected sum is T g minus the expected reward, up to the span of h. They are never negative if
            every state has the same gain.
    """

    gain: Floats
    bias: Floats
    policy: Indices
    gaps: Floats


def solve_average_reward(model: FiniteMDP) -> AverageRewardSolution:
    """Improve the policy's gain where possible, or else its bias among the actions that keep the gain."""
    policy, tried = solve_discounted(model, _WARM_START_DISCOUNT).argmax(1), set()
    while policy.tobytes() not in tried:
        tried.add(policy.tobytes())
        gain, bias = evaluate_average_reward(model, policy)
        tolerance = _ROUNDING * (np.abs(gain).max() + np.ptp(bias))
        next_gain, action_values = model.expected_next(gain), model.rewards + model.expected_next(bias)
        better = improved_policy(policy, next_gain, tolerance)
        if np.array_equal(better, policy):
            keeps_gain = next_gain >= gain[:, None] - tolerance
            better = improved_policy(policy, np.where(keeps_gain, action_values, -np.inf), tolerance)
        policy = better
    gaps = model.start @ gain + bias[:, None] - action_values
    return AverageRewardSolution(gain, bias, policy, np.where(np.abs(gaps) <= tolerance, 0, gaps))


def evaluate_average_reward(model: FiniteMDP, policy: ArrayLike) -> tuple[Floats, Floats]:
    """A policy's gain and bias [S]: g = P g and g + h = r + P h, with h of mean 0 in each closed class."""
    chain, rewards = model.under_policy(policy)
    _, classes = connected_components(chain, connection="strong")
    sources, targets = (classes[states] for states in chain.nonzero())
    is_transient = np.isin(classes, sources[sources != targets])
    closed, transient = np.flatnonzero(~is_transient), np.flatnonzero(is_transient)
    flow = sparse.eye_array(model.n_states, format="csr") - chain
    gain, bias = np.zeros(model.n_states), np.zeros(model.n_states)
    gain[closed], bias[closed] = _solve_closed(flow[closed][:, closed], rewards[closed], classes[closed])
    if transient.size:
        solve = splu(flow[transient][:, transient].tocsc()).solve
        gain[transient] = solve(chain[transient] @ gain)
        bias[transient] = solve((rewards - gain)[transient] + chain[transient] @ bias)
    return gain, bias


def _solve_closed(flow: sparse.csr_array, rewards: Floats, classes: ArrayLike) -> tuple[Floats, Floats]:
    """Solve (I - P) h + g = r for all closed classes at once, with g = h at each class's first state."""
    _, firsts, members = np.unique(classes, return_index=True, return_inverse=True)
    first_of = firsts[members]
    pick_first = sparse.csr_array((np.ones(len(members)), (np.arange(len(members)), first_of)), flow.shape)
    solve = splu((flow + pick_first).tocsc()).solve
    bias = solve(rewards)
    # The gain of a chain that pays h is the stationary mean of h.
    return bias[first_of], bias - solve(bias)[first_of]
