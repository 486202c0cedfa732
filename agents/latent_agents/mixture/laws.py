"""Sparse categorical laws, one for each component, shrunk towards their pooled law.

A *row* g is one distribution, such as that of the next state after (s, a), and a *cell* f is one of its W
outcomes. Only observed cells are stored, under the key `row * (W + 1) + outcome`; outcome W stands for any
that was unknown when the law was fitted.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SHARED = 1e12  # A shrinkage that leaves every component with the pooled law.
_PSEUDO_COUNTS: Floats = np.exp2(np.arange(-10, 15))


@dataclass(frozen=True)
class Law:
    """P_k(f) = (C_kf + shrinkage b_f) / (C_kg + shrinkage), with the pooled b_f = (C_f + m / W) / (C_g + m).

    Attributes:
        keys: (F,) the observed cells, sorted.
        counts: (F, K) soft counts C_kf.
        width: W.
        pseudo_count: m.
        shrinkage: the weight of the pooled law, in observations.
    """

    keys: Ints
    counts: Floats
    width: int
    pseudo_count: float
    shrinkage: float

    @cached_property
    def rows(self) -> "Rows":
        return Rows.of(self.keys // (self.width + 1))

    @property
    def n_parameters(self) -> int:
        """Free parameters in one component, if outcomes never seen are impossible."""
        return len(self.keys) - len(self.rows.keys)

    @cached_property
    def row_counts(self) -> Floats:
        """(G, K) soft counts C_kg."""
        return self.rows.sums(self.counts)

    @cached_property
    def probabilities(self) -> Floats:
        """(F, K) P_k(f) for the observed cells."""
        return self._smoothed(self.counts, self.row_counts[self.rows.of_cell])

    def lookup(self, keys: Ints) -> Floats:
        """(len(keys), K) P_k(f) for any cells. A row never seen is uniform."""
        row_counts = values_at(self.rows.keys, self.row_counts, keys // (self.width + 1))
        return self._smoothed(values_at(self.keys, self.counts, keys), row_counts)

    def dense(self, rows: Ints, component: int) -> Floats:
        """(len(rows), W) one component's distributions, for sorted `rows` that include all those seen."""
        unknown = rows * (self.width + 1) + self.width
        table = self.lookup(unknown)[:, [component]].repeat(self.width, axis=1)
        row_keys, outcomes = np.divmod(self.keys, self.width + 1)
        table[rows.searchsorted(row_keys), outcomes] = self.probabilities[:, component]
        return table

    def draw(self, rows: Ints, components: Ints, rng: np.random.Generator) -> Ints:
        """One outcome for each pair of a row and a component."""
        outcomes = rng.integers(self.width, size=len(rows))
        first, last = (self.keys.searchsorted((rows + end) * (self.width + 1)) for end in (0, 1))
        column = components * len(self.keys)
        point = self._mass_above_floor[column + first] + rng.random(len(rows))
        observed = point < self._mass_above_floor[column + last]
        cells = self._mass_above_floor.searchsorted(point[observed], "right") - 1 - column[observed]
        outcomes[observed] = self.keys[cells] % (self.width + 1)
        return outcomes

    @cached_property
    def _mass_above_floor(self) -> Floats:
        """Running sum, by component, of what observed cells have beyond an unobserved cell's mass."""
        floors = self._smoothed(np.zeros_like(self.row_counts), self.row_counts)
        return np.append(0.0, (self.probabilities - floors[self.rows.of_cell]).T.cumsum())

    def _smoothed(self, counts: Floats, row_counts: Floats) -> Floats:
        ones = np.ones((counts.shape[1], 1))
        pooled = (counts @ ones + self.pseudo_count / self.width) / (row_counts @ ones + self.pseudo_count)
        return np.asarray((counts + self.shrinkage * pooled) / (row_counts + self.shrinkage))


@dataclass(frozen=True)
class Rows:
    """How sorted cells fall into rows: each row's key and first cell, and each cell's row."""

    keys: Ints
    starts: Ints
    of_cell: Ints

    @classmethod
    def of(cls, row_keys: Ints) -> "Rows":
        opens = np.ones(len(row_keys), np.bool_)
        opens[1:] = row_keys[1:] != row_keys[:-1]
        return cls(row_keys[opens], opens.nonzero()[0], opens.cumsum() - 1)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts))


def values_at(keys: Ints, values: Floats, wanted: Ints) -> Floats:
    """The (F, K) `values` stored under the sorted `keys`, at the keys `wanted`; zero where there is none."""
    if not len(keys):
        return np.zeros((len(wanted), values.shape[1]))
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.asarray(values[places] * (keys[places] == wanted)[:, None])


def added(keys: Ints, values: Floats, more_keys: Ints, more_values: Floats) -> tuple[Ints, Floats]:
    """The sum of two sparse tables, the first with sorted keys, as sorted keys and their values."""
    united = np.sort(np.concatenate([keys, more_keys]))
    united = Rows.of(united).keys
    sums = np.zeros((len(united), values.shape[1]))
    sums[united.searchsorted(keys)] = values
    np.add.at(sums, united.searchsorted(more_keys), more_values)
    return united, sums


def best_pseudo_count(keys: Ints, counts: NDArray[Any], width: int) -> tuple[float, float]:
    """The m with the highest Dirichlet-multinomial evidence for `counts`, and that log evidence."""

    def log_rising(starts: NDArray[Any], lengths: NDArray[Any]) -> Any:
        distinct, repeats = np.unique(lengths, return_counts=True)
        return (gammaln(starts[:, None] + distinct) - gammaln(starts)[:, None]) @ repeats

    row_counts = Rows.of(keys // (width + 1)).sums(counts)
    evidence = log_rising(_PSEUDO_COUNTS / width, counts) - log_rising(_PSEUDO_COUNTS, row_counts)
    return float(_PSEUDO_COUNTS[evidence.argmax()]), float(evidence.max())
