"""Where a model's states lie on the page, and drawing the current one as text or pixels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from latent_gym.mdp.checks import Indices

WALL = -1
_COLOURS = {
    ".": (238, 238, 232),
    "#": (64, 64, 72),
    "S": (190, 214, 240),
    "G": (96, 184, 112),
    "H": (214, 104, 96),
    "@": (32, 80, 176),
}
_LINE_COLOUR = (176, 176, 176)
_FRAME_PIXELS = 320


@dataclass(frozen=True)
class Layout:
    """States on a grid of cells.

    Attributes:
        cells: [rows, columns], the state in each cell, or `WALL`.
        marks: by state, "S" (start), "G" (goal) or "H" (hazard).
    """

    cells: Indices
    marks: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def in_rows(cls, n_states: int, marks: Mapping[int, str] | None = None) -> Self:
        """States in reading order, for a model with no geometry."""
        columns = min(n_states, max(10, math.isqrt(n_states)))
        cells = np.pad(np.arange(n_states), (0, -n_states % columns), constant_values=WALL)
        return cls(cells.reshape(-1, columns), marks or {})

    @property
    def n_states(self) -> int:
        return int(self.cells.max()) + 1

    @property
    def places(self) -> Indices:
        """For each state, its index in the flattened cells."""
        return self.cells.ravel().argsort()[-self.n_states :]

    def draw(self, state: int, render_mode: str | None) -> str | NDArray[np.uint8] | None:
        """The frame that shows the agent, "@", in `state`."""
        if render_mode is None:
            return None
        symbols = [[self._symbol(cell) for cell in row] for row in self.cells.tolist()]
        if render_mode == "rgb_array":
            return _paint(symbols, self.cells == state)
        return "".join(" ".join(row) + "\n" for row in np.where(self.cells == state, "@", symbols))

    def _symbol(self, cell: int) -> str:
        return "#" if cell == WALL else self.marks.get(cell, ".")


def _paint(symbols: list[list[str]], occupied: NDArray[np.bool_]) -> NDArray[np.uint8]:
    side = 2 * int(np.clip(_FRAME_PIXELS // max(occupied.shape) // 2, 3, 24))  # Video codecs want even sizes.
    colours = np.array([[_COLOURS[symbol] for symbol in row] for row in symbols], np.uint8)
    frame = colours.repeat(side, 0).repeat(side, 1)
    frame[::side] = frame[:, ::side] = frame[-1] = frame[:, -1] = _LINE_COLOUR
    offsets = np.arange(side) - side / 2
    disc = np.hypot(offsets[:, None], offsets) <= side / 3
    frame[np.kron(occupied, disc)] = _COLOURS["@"]
    return frame
