"""The hidden models. A builder takes the model's random stream; its other parameters are env arguments."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import breadth_first_order

from latent_gym.envs.drawing import WALL, Layout
from latent_gym.envs.grids import Size, grid_cells, neighbours, slippery_moves
from latent_gym.envs.problem import MAX_OUTCOMES
from latent_gym.mdp import FiniteMDP, Outcomes
from latent_gym.mdp.checks import real_number, whole_number, within_limit

MAX_CHAIN_LENGTH = 1_000

Built = tuple[FiniteMDP, Layout]


def grid(rng: Generator, size: Size = 5, slip: float = 0.2, walls: Sequence[Sequence[int]] = ()) -> Built:
    """From the top-left to the bottom-right cell, where any action pays 1 and leads back to the start."""
    cells = grid_cells(size, walls)
    goal = int(cells[-1, -1])
    if WALL in (cells[0, 0], goal):
        raise ValueError("walls cannot cover the start (top left) or the goal (bottom right)")
    successors = neighbours(cells)[:, None].repeat(4, 1)
    rewards = np.zeros(successors.shape)
    successors[goal], rewards[goal] = 0, 1
    model = FiniteMDP(Outcomes(successors, np.broadcast_to(slippery_moves(slip), rewards.shape), rewards))
    chain, _ = model.under_policy(np.full(model.rewards.shape, 0.25))
    if goal not in breadth_first_order(chain, 0)[0]:
        raise ValueError("the walls cut the goal off from the start")
    return model, Layout(cells, {0: "S", goal: "G"})


def river_swim(rng: Generator, n_states: int = 6) -> Built:
    """Action 0 drifts left to a tiny reward; action 1 swims right, against the current, to a large one."""
    states = np.arange(whole_number("n_states", n_states, 2, MAX_CHAIN_LENGTH))
    successors = np.clip(states[:, None, None] + np.array([[-1, 0, 1]] * 2), 0, n_states - 1)
    probabilities = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (n_states, 1, 1))
    probabilities[0, 1], probabilities[-1, 1] = [0, 0.4, 0.6], [0.4, 0.6, 0]
    rewards = np.zeros(successors.shape)
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    model = FiniteMDP(Outcomes(successors, probabilities, rewards), bernoulli=True)
    return model, Layout(states[None], {0: "S", n_states - 1: "G"})


def random_model(rng: Generator, n_states: int = 5, n_actions: int = 4) -> Built:
    """Rows from the flat Dirichlet, and Bernoulli rewards with uniform means."""
    shape = whole_number("n_states", n_states), whole_number("n_actions", n_actions)
    within_limit("outcomes (2 x n_actions x n_states squared)", 2 * shape[1] * shape[0] ** 2, MAX_OUTCOMES)
    model = FiniteMDP(rng.dirichlet(np.ones(n_states), shape), rng.random(shape), bernoulli=True)
    return model, Layout.in_rows(n_states, {0: "S"})


def trap(rng: Generator, n_states: int = 10) -> Built:
    """Two groups of states that look alike under action 0. Action 1 pays well in state 0 and nowhere else."""
    if whole_number("n_states", n_states, 2, MAX_CHAIN_LENGTH) % 2:
        raise ValueError(f"n_states must be even, to make two equal groups, got {n_states}")
    group = np.arange(n_states) >= n_states // 2
    moves = np.where(group[:, None] == group, 0.2, 0.8) / (n_states // 2)
    rewards = np.tile([0.5, 0], (n_states, 1))
    rewards[0, 1] = 0.95
    model = FiniteMDP(moves[:, None].repeat(2, 1), rewards, bernoulli=True)
    return model, Layout(np.arange(n_states).reshape(2, -1), {0: "G"})


def lock(rng: Generator, horizon: int = 10, n_actions: int = 10, decoy_reward: float = 0.1) -> Built:
    """The combination lock. State `3 * level + kind` is good for kinds 0 and 1, and dead for kind 2.

    One secret action in each good state leads to either good state of the next level, and pays 1 at the last
    level. Any other action leads to the dead states for good, and pays `decoy_reward` half the time.
    """
    levels = whole_number("horizon", horizon, high=MAX_CHAIN_LENGTH) + 1
    secrets = rng.integers(whole_number("n_actions", n_actions, 2, 100), size=(levels, 3, 1))
    good = np.arange(3)[:, None] < 2
    correct = ((np.arange(n_actions) == secrets) & good)[..., None]
    next_level = np.minimum(np.arange(levels) + 1, horizon)[:, None, None, None]
    successors = 3 * next_level + np.where(correct, [0, 1], 2)
    decoys = good[..., None] * [real_number("decoy_reward", decoy_reward), 0]
    rewards = np.where(correct, next_level == horizon, decoys)
    shape = 3 * levels, n_actions, 2
    states = np.arange(3 * levels)
    outcomes = Outcomes(successors.reshape(shape), np.full(shape, 0.5), rewards.reshape(shape))
    model = FiniteMDP(outcomes, start=(states < 2) / 2, terminal=states[-3:])
    marks = dict.fromkeys(range(2, 3 * levels, 3), "H") | dict.fromkeys((3 * horizon, 3 * horizon + 1), "G")
    return model, Layout(states.reshape(levels, 3).T, marks | {0: "S", 1: "S"})


def from_arrays(
    rng: Generator,
    transitions: ArrayLike = (),
    rewards: ArrayLike | None = None,
    start: ArrayLike | None = None,
    terminal: ArrayLike = (),
    bernoulli: bool = False,
) -> Built:
    """The user's own model; see `FiniteMDP`."""
    model = FiniteMDP(transitions, rewards, start, terminal, bernoulli)
    return model, Layout.in_rows(model.n_states)


MODELS: dict[str, Callable[..., Built]] = {
    "grid": grid,
    "river-swim": river_swim,
    "random": random_model,
    "trap": trap,
    "lock": lock,
}
