"""The geometry that the gridworlds share."""

from collections.abc import Sequence

import numpy as np

from latent_gym.envs.drawing import WALL
from latent_gym.mdp.checks import Floats, Indices, real_number, whole_number

MAX_SIDE = 100

Size = int | Sequence[int]


def grid_cells(size: Size, walls: Sequence[Sequence[int]] = ()) -> Indices:
    """The cells [rows, columns] numbered in reading order, with `WALL` at each (row, column) of `walls`."""
    sides = list(size) if isinstance(size, list | tuple) and len(size) == 2 else [size, size]
    free = np.ones([whole_number("size", side, high=MAX_SIDE) for side in sides], np.bool_)
    if not isinstance(walls, list | tuple | np.ndarray) or any(np.shape(wall) != (2,) for wall in walls):
        raise ValueError(f"walls must be a list of (row, column) pairs, got {walls!r}")
    for row, column in walls:
        row = whole_number("a wall's row", row, 0, free.shape[0] - 1)
        free[row, whole_number("a wall's column", column, 0, free.shape[1] - 1)] = False
    return np.where(free, free.cumsum().reshape(free.shape) - 1, WALL)


def neighbours(cells: Indices) -> Indices:
    """[S, 4]: the state reached by going up, right, down or left. Walls and edges block."""
    padded = np.pad(cells, 1, constant_values=WALL)
    ahead = np.stack([padded[:-2, 1:-1], padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2]], -1)
    return np.asarray(np.where(ahead == WALL, cells[..., None], ahead)[cells != WALL])


def slippery_moves(slip: float) -> Floats:
    """[intended direction, actual direction]: a move slips with probability `slip`, half to each side."""
    slip = real_number("slip", slip)
    return np.stack([np.roll([1 - slip, slip / 2, 0, slip / 2], turn) for turn in range(4)])
