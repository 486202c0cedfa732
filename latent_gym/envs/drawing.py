"""Where a model's states lie on the page, and drawing the current one as text or pixels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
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
}
_AGENT_COLOUR = (32, 80, 176)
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

    @cached_property
    def n_states(self) -> int:
        return int(self.cells.max()) + 1

    @cached_property
    def places(self) -> Indices:
        """For each state, its index in the flattened cells."""
        return self.cells.ravel().argsort()[-self.n_states :]

    def draw(self, state: int, render_mode: str | None) -> str | NDArray[np.uint8] | None:
        """The frame that shows the agent in `state`, as "@" or as a disc."""
        place = self.places.item(state)
        if render_mode == "ansi":
            return f"{self._text[: 2 * place]}@{self._text[2 * place + 1 :]}"
        if render_mode == "rgb_array":
            frame, side = self._pixels.copy(), len(self._pixels) // len(self.cells)
            row, column = divmod(place, self.cells.shape[1])
            offsets = np.arange(side) - side / 2
            cell = frame[row * side :, column * side :][:side, :side]
            cell[np.hypot(offsets[:, None], offsets) <= side / 3] = _AGENT_COLOUR
            return frame
        return None

    @cached_property
    def _text(self) -> str:
        symbols = {**self.marks, WALL: "#"}
        return "".join(" ".join(symbols.get(cell, ".") for cell in row) + "\n" for row in self.cells.tolist())

    @cached_property
    def _pixels(self) -> NDArray[np.uint8]:
        side = 2 * int(np.clip(_FRAME_PIXELS // max(self.cells.shape) // 2, 3, 24))  # Codecs want even sizes.
        colours = np.array([_COLOURS[symbol] for symbol in self._text.split()], np.uint8)
        frame = colours.reshape(*self.cells.shape, 3).repeat(side, 0).repeat(side, 1)
        frame[::side] = frame[:, ::side] = frame[-1] = frame[:, -1] = _LINE_COLOUR
        return frame
