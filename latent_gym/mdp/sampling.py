"""Drawing from many rows of a probability table at once."""

from functools import cached_property

import numpy as np

from latent_gym.mdp.checks import Floats, Indices

_SMALL_BATCH = 128  # Below this, the calls that the guide table needs cost more than they save.
_GUIDE_CELLS = 1 << 21


class RowSampler:
    """Inverse-transform sampling from a table [..., B] whose leading axes are flattened into rows.

    Attributes:
        cumulative: [rows, B], the running sums, each row ending at exactly 1.
    """

    def __init__(self, probabilities: Floats) -> None:
        sums = probabilities.reshape(-1, probabilities.shape[-1]).cumsum(1)
        self.cumulative: Floats = sums / sums[:, -1:]
        # Row r covers [r, r + 1) of one sorted line, so a single search serves all rows.
        self._edges = (self.cumulative + np.arange(len(sums))[:, None]).ravel()
        self._below_one = 1 - 2 * float(np.spacing(float(len(sums))))
        wanted = min(64 * sums.shape[1], max(1, _GUIDE_CELLS // len(sums)))
        self._cells_per_row = 1 << wanted.bit_length() - 1

    def draw(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """One entry from each of `rows`, as an index into the flattened table."""
        points = rng.random(len(rows))
        points *= self._below_one
        points += rows
        if len(rows) < _SMALL_BATCH:
            return np.asarray(self._edges.searchsorted(points, "right"))
        entries: Indices = self._guide.take((points * self._cells_per_row).astype(np.intp))
        unsure = (entries < 0).nonzero()[0]
        entries[unsure] = self._edges.searchsorted(points[unsure], "right")
        return entries

    @cached_property
    def _guide(self) -> Indices:
        """For each equal cell of the line, the entry that covers all of it, or -1."""
        bounds = np.arange(len(self.cumulative) * self._cells_per_row + 1) / self._cells_per_row
        first = self._edges.searchsorted(bounds[:-1], "right")
        return np.where(self._edges[first] >= bounds[1:], first, -1)
