"""Mixtures of gridworlds. A builder's parameters after its random stream are env arguments."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from latent_gym.envs.drawing import Layout
from latent_gym.envs.grids import Size, grid_cells, neighbours, slippery_moves
from latent_gym.mdp import FiniteMDP, MixtureMDP, Outcomes
from latent_gym.mdp.checks import Floats, Indices, real_number, whole_number

Built = tuple[MixtureMDP, Layout]

_HOLES = [12, 19, 29, 35, 41, 42, 46, 49, 52, 54, 59]
_CHEAP_CELLS = [10, 22, 25, 31, 38, 44, 61]
_GOAL = 63
# The behaviour policies' odds of (left, right, up, down), by component, where the best move is left or right.
# Where it is up or down they are the mirror images.
_POLICY_ODDS = [[[129, 43, 43, 105], [101, 64, 40, 101]], [[179, 113, 113, 235], [218, 73, 103, 218]]]


def paper_grid(rng: Generator, equal_policies: bool = False) -> Built:
    """The 8x8 gridworld of Kausik, Tan and Tewari (ICML 2023), with actions left, right, up and down.

    With probability 0.6, component 0 replaces the action by the best move and component 1 by the worst.
    """
    cells = grid_cells(8)
    ahead = neighbours(cells)[:, [3, 1, 0, 2]]
    ahead[_GOAL] = _GOAL
    entering = np.full(cells.size, -0.01)
    entering[_HOLES], entering[_CHEAP_CELLS], entering[_GOAL] = -0.5, -0.005, 1
    rewards = entering[ahead]
    rewards[_GOAL] = 0
    values = np.zeros(cells.size)
    for _ in range(100):  # Uniform actions make uniform moves.
        values = (rewards + 0.98 * values[ahead]).mean(1)
    best, worst = values[ahead].argmax(1), values[ahead].argmin(1)
    moves = 0.04 + 0.84 * np.eye(4)
    start = np.full(cells.size, 1 / cells.size)
    components = [
        _gridworld(ahead, 0.4 * moves + 0.6 * moves[pushed, None], rewards, start) for pushed in (best, worst)
    ]
    odds = np.concatenate([_POLICY_ODDS, np.flip(_POLICY_ODDS, (1, 2))], 1)[:, best]
    policies = odds / odds.sum(-1, keepdims=True)
    model = MixtureMDP(components, policies=policies.mean(0) if equal_policies else policies)
    return model, Layout(cells, {**dict.fromkeys(_HOLES, "H"), _GOAL: "G"})


def permuted(
    rng: Generator, size: Size = 5, slip: float = 0.2, n_components: int = 3, weights: ArrayLike | None = None
) -> Built:
    """In component k, action a means direction a + k. The far corner pays 1 and leads to the start."""
    cells = grid_cells(size)
    ahead, goal = neighbours(cells), cells.size - 1
    components = [
        _gridworld(ahead * (ahead != goal), np.roll(slippery_moves(slip), -k, 0), ahead == goal, None)
        for k in range(whole_number("n_components", n_components, high=4))
    ]
    return MixtureMDP(components, weights), Layout(cells, {0: "S", goal: "G"})


def windy(
    rng: Generator,
    size: Size = 5,
    slip: float = 0.2,
    wind: float = 0.1,
    n_components: int = 3,
    weights: ArrayLike | None = None,
) -> Built:
    """In component k the wind blows in direction k + 1, and of the corners, which lead home, k pays."""
    cells = grid_cells(size)
    if min(cells.shape) < 3:
        raise ValueError(f"size must be at least 3, so that the centre is no corner, got {size!r}")
    ahead, centre = neighbours(cells), int(cells[cells.shape[0] // 2, cells.shape[1] // 2])
    corners = cells[[0, 0, -1, -1], [0, -1, -1, 0]][: whole_number("n_components", n_components, high=4)]
    successors = np.where(np.isin(ahead, corners), centre, ahead)
    calm = (1 - real_number("wind", wind)) * slippery_moves(slip)
    components = [
        _gridworld(successors, calm + wind * np.eye(4)[(k + 1) % 4], ahead == corner, cells.ravel() == centre)
        for k, corner in enumerate(corners)
    ]
    return MixtureMDP(components, weights), Layout(
        cells, {**dict.fromkeys(corners.tolist(), "G"), centre: "S"}
    )


def _gridworld(successors: Indices, moves: Floats, rewards: ArrayLike, start: ArrayLike | None) -> FiniteMDP:
    """From `successors` and `rewards` [S, direction], and the chances `moves` [(S,) action, direction]."""
    parts = np.broadcast_arrays(successors[:, None], moves, np.asarray(rewards)[:, None])
    return FiniteMDP(Outcomes(*parts), start=start)
