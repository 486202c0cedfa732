"""A bounded sample of raw transitions, from which codes can be learned anew."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from latent_agents.tabular.counts import ACTION, SOURCE, Floats, Ints

_BYTES = 64 << 20
_LEAST_ROWS, _MOST_ROWS = 2_048, 32_768


class TransitionSample:
    """Keeps every transition until it is full, and then drops the oldest of the commonest (code, action) pairs.

    What is dropped never depends on a step's outcome, so the sample stays fair to the dynamics.

    Attributes:
        complete: whether nothing has been dropped yet.
    """

    def __init__(self, dimensions: int, dtype: DTypeLike, n_actions: int) -> None:
        capacity = int(
            np.clip(_BYTES // (2 * dimensions * np.dtype(dtype).itemsize), _LEAST_ROWS, _MOST_ROWS)
        )
        self._observations = np.empty((2, capacity, dimensions), dtype)  # Memory is taken as rows are filled.
        self._steps = np.empty((capacity, 4))
        self._n_actions, self._size = n_actions, 0
        self.complete = True

    def __len__(self) -> int:
        return self._size

    @property
    def observations(self) -> NDArray[Any]:
        """[2, n, D]: before and after each step."""
        return self._observations[:, : self._size]

    @property
    def steps(self) -> Floats:
        """[n, 4]: the steps as they were counted, in the form that `Experience.add` takes."""
        return self._steps[: self._size]

    def add(self, before: NDArray[Any], after: NDArray[Any], step: tuple[int, int, int, float]) -> None:
        """Keep one more transition."""
        if self._size == len(self._steps):
            self._keep(self.balanced(self._size * 3 // 4, np.arange(self._size)[::-1]))
        row = self._size
        self._observations[0, row], self._observations[1, row], self._steps[row] = before, after, step
        self._size = row + 1

    def balanced(self, count: int, order: Ints) -> Ints:
        """`count` rows, shared among the (code, action) pairs as equally as can be, preferred in `order`."""
        pairs = (self.steps[:, SOURCE] * self._n_actions + self.steps[:, ACTION])[order]
        by_pair = pairs.argsort(kind="stable")
        ranks = np.empty_like(order)
        ranks[by_pair] = np.arange(len(order)) - pairs[by_pair].searchsorted(pairs[by_pair])
        return np.sort(order[ranks.argsort(kind="stable")[:count]])

    def _keep(self, rows: Ints) -> None:
        for array in *self._observations, self._steps:
            array[: len(rows)] = array[rows]
        self._size, self.complete = len(rows), False

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs."""
        return {"observations": self.observations, "steps": self.steps, "complete": self.complete}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""
        self._size, self.complete = len(state["steps"]), state["complete"]
        self.observations[:], self.steps[:] = state["observations"], state["steps"]
