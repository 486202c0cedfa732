"""Sparse transition counts with reward statistics, between ids or between states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.compiled import lean_kernel

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

END = -1
"""The target of a step that terminates its episode."""

SOURCE, ACTION, TARGET = range(3)
COUNT, REWARD_SUM, REWARD_SQUARES, REWARD_TOP = range(4)


class Counts:
    """One entry for each (source, action, target) seen, in the order of first sight.

    Attributes:
        visits: how often each action was taken at each source; it may have spare rows of zeros.
    """

    def __init__(self, n_actions: int) -> None:
        self.visits: Ints = np.zeros((1, n_actions), np.int64)
        self._size = 0
        self._edges: Ints = np.empty((0, 3), np.int64)
        self._statistics: Floats = np.empty((0, 4))
        self._slots: Ints = np.empty(0, np.int64)  # An open-addressing hash table of entry numbers.

    @property
    def edges(self) -> Ints:
        """Columns `SOURCE`, `ACTION`, `TARGET`."""
        return self._edges[: self._size]

    @property
    def statistics(self) -> Floats:
        """For each edge, columns `COUNT`, `REWARD_SUM`, `REWARD_SQUARES`, `REWARD_TOP`."""
        return self._statistics[: self._size]

    def make_room(self, n_nodes: int) -> None:
        """Allow for sources and targets below `n_nodes`."""
        self.visits = grown(self.visits, n_nodes)

    def add(self, edges: Ints, statistics: Floats, names: Ints) -> None:
        """Add entries, which may repeat, after renaming each y to `names[y]`. Call `make_room` first."""
        done = 0
        while done < len(edges):
            if self._size == len(self._edges):
                self._double()
            done, self._size = _add(
                edges,
                statistics,
                names,
                done,
                self._edges,
                self._statistics,
                self._slots,
                self._size,
                self.visits,
            )

    def _double(self) -> None:
        edges, statistics = self.edges, self.statistics
        room = max(512, 2 * self._size)
        self._edges, self._statistics = np.empty((room, 3), np.int64), np.empty((room, 4))
        self._slots, self._size = np.full(2 * room, -1), 0
        self.visits[:] = 0
        self.add(edges, statistics, np.arange(len(self.visits)))

    def renamed(self, names: Ints) -> "Counts":
        """The counts pooled over all sources, and all targets, that share a name."""
        pooled = Counts(self.visits.shape[1])
        pooled.make_room(int(names.max(initial=0)) + 1)
        pooled.add(self.edges, self.statistics, names)
        return pooled

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs."""
        return {"edges": self.edges, "statistics": self.statistics}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Fill empty counts from what `get_state` returned."""
        self.make_room(int(state["edges"].max(initial=0)) + 1)
        self.add(state["edges"], state["statistics"], np.arange(len(self.visits)))


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """`array` if it has `length` rows, or else a copy with spare rows of zeros."""
    if length <= len(array):
        return array
    larger = np.zeros((length + length // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@lean_kernel
def _add(
    new_edges: Ints,
    new_statistics: Floats,
    names: Ints,
    first: int,
    edges: Ints,
    statistics: Floats,
    slots: Ints,
    size: int,
    visits: Ints,
) -> tuple[int, int]:
    """Add new entries from `first` on until the table is full. Returns how far it got, and the size."""
    for new in range(first, len(new_edges)):
        if size == len(edges):
            return new, size
        source, action, target = names[new_edges[new, SOURCE]], new_edges[new, ACTION], new_edges[new, TARGET]
        if target != END:
            target = names[target]
        slot = (((source * 1_000_003 + target) * 8191 + action) * 0x5851F42D4C957F2D >> 32) & (len(slots) - 1)
        entry = slots[slot]
        while entry >= 0 and not (
            edges[entry, SOURCE] == source
            and edges[entry, TARGET] == target
            and edges[entry, ACTION] == action
        ):
            slot = (slot + 1) & (len(slots) - 1)
            entry = slots[slot]
        if entry < 0:
            slots[slot] = size
            edges[size, SOURCE], edges[size, ACTION], edges[size, TARGET] = source, action, target
            for column in range(4):
                statistics[size, column] = new_statistics[new, column]
            size += 1
        else:
            for column in range(REWARD_TOP):
                statistics[entry, column] += new_statistics[new, column]
            statistics[entry, REWARD_TOP] = max(
                statistics[entry, REWARD_TOP], new_statistics[new, REWARD_TOP]
            )
        visits[source, action] += int(new_statistics[new, COUNT])
    return len(new_edges), size
