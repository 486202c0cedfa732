"""What the search for clusters works on: each trajectory's counts, in one sparse matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from latent_agents.mixture.events import Events
from latent_agents.mixture.laws import Floats, Ints, Law


@dataclass(frozen=True)
class Counts:
    """Visits to G rows and F cells.

    Attributes:
        matrix: (N, G + F) counts, the rows' columns first.
        row_of: (G + F,) each column's row.
        families: the names of the families counted.
        family_of: (G,) each row's place in `families`.
        pseudo_counts: (G, 2) each row's pseudo-count m, and m / W.
    """

    matrix: csr_array
    row_of: NDArray[np.uint32]
    families: tuple[str, ...]
    family_of: Ints
    pseudo_counts: Floats

    @classmethod
    def of(cls, events: Mapping[str, Events], laws: Mapping[str, Law], order: Ints) -> "Counts":
        """Count the families in `laws`, with the trajectories in this `order`."""
        cells = [summed(events[family].draws[order]) for family in laws]
        rows = [_by_row(counts, law) for counts, law in zip(cells, laws.values(), strict=True)]
        sizes = [len(law.rows.keys) for law in laws.values()]
        firsts = np.cumsum([0, *sizes])
        row_of = [first + law.rows.of_cell for first, law in zip(firsts[:-1], laws.values(), strict=True)]
        family_of = np.repeat(np.arange(len(laws)), sizes)
        return cls(
            hstack(rows + cells, format="csr"),
            np.concatenate([np.arange(firsts[-1]), *row_of]).astype(np.uint32),
            tuple(laws),
            family_of,
            np.array([(law.pseudo_count, law.pseudo_count / law.width) for law in laws.values()])[family_of],
        )

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def n_rows(self) -> int:
        return len(self.family_of)

    @cached_property
    def pooled(self) -> Floats:
        """(G + F,) the column sums."""
        return np.asarray(self.matrix.T @ np.ones(len(self)))

    @cached_property
    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The matrix for compiled loops, where unsigned indices save a test for wrapping around."""
        indices = self.matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        return self.matrix.indptr.astype(np.uint32), indices, self.matrix.data

    @cached_property
    def longest(self) -> int:
        """The most columns that one trajectory has."""
        return int(np.diff(self.matrix.indptr).max())

    def priors(self, taus: Floats, pooled: Floats) -> Floats:
        """(G + F,) tau for a row and tau b_f for a cell, where the law b comes from the `pooled` counts."""
        pseudo_count, per_cell = self.pseudo_counts[self.row_of].T
        law = (pooled + per_cell) / (pooled[self.row_of] + pseudo_count)
        law[: self.n_rows] = 1
        return np.asarray(taus[self.family_of[self.row_of]] * law)

    def take(self, members: Ints | slice) -> "Counts":
        return replace(self, matrix=self.matrix[members])


def summed(matrix: csr_array) -> csr_array:
    matrix.sum_duplicates()
    return matrix


def _by_row(cells: csr_array, law: Law) -> csr_array:
    columns = law.rows.of_cell.astype(np.int32)[cells.indices]
    shape = cells.shape[0], len(law.rows.keys)
    return summed(csr_array((cells.data.copy(), columns, cells.indptr.copy()), shape))
