"""A bounded sample of raw transitions, from which codes can be learned anew."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from latent_agents.tabular.counts import ACTION, SOURCE, Floats, Ints

_BYTES = 64 << 20
_LEAST_ROWS, _MOST_ROWS = 1_024, 65_536


def stacked(keys: Sequence[bytes], dtype: DTypeLike) -> NDArray[Any]:
    """The observations [n, D] whose bytes are `keys`."""
    return np.frombuffer(b"".join(keys), dtype).reshape(len(keys), -1 if keys else 0)


class TransitionSample:
    """Keeps every transition until it is full, then drops the oldest of the commonest (code, action) pairs.

    What is dropped never depends on a step's outcome, so the sample stays fair to the dynamics.

    Attributes:
        before, after: each step's observations, as bytes. Consecutive steps share one object.
        complete: whether nothing has been dropped yet.
    """

    def __init__(self, observation_bytes: int, n_actions: int) -> None:
        self.capacity = min(max(_BYTES // observation_bytes, _LEAST_ROWS), _MOST_ROWS)
        self.before: list[bytes] = []
        self.after: list[bytes] = []
        self.complete = True
        self._steps = np.empty((self.capacity, 4))
        self._n_actions = n_actions

    def __len__(self) -> int:
        return len(self.before)

    @property
    def steps(self) -> Floats:
        """[n, 4]: the steps as they were counted, in the form that `Experience.add` takes."""
        return self._steps[: len(self.before)]

    def add(self, before: bytes, after: bytes, step: tuple[int, int, int, float]) -> None:
        """Keep one more transition."""
        if len(self.before) == self.capacity:
            self._keep(self.balanced(self.capacity * 3 // 4, np.arange(self.capacity)[::-1]))
        self._steps[len(self.before)] = step
        self.before.append(before)
        self.after.append(after)

    def balanced(self, count: int, order: Ints) -> Ints:
        """`count` rows, shared among the (code, action) pairs as equally as can be, preferred in `order`."""
        pairs = (self.steps[:, SOURCE] * self._n_actions + self.steps[:, ACTION])[order]
        by_pair = pairs.argsort(kind="stable")
        ranks = np.empty_like(order)
        ranks[by_pair] = np.arange(len(order)) - pairs[by_pair].searchsorted(pairs[by_pair])
        return np.sort(order[ranks.argsort(kind="stable")[:count]])

    def _keep(self, rows: Ints) -> None:
        self._steps[: len(rows)] = self._steps[rows]
        self.before, self.after = ([keys[row] for row in rows.tolist()] for keys in (self.before, self.after))
        self.complete = False

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs. Each distinct observation is stored once."""
        numbers: dict[bytes, int] = {}
        places = [numbers.setdefault(key, len(numbers)) for key in self.before + self.after]
        return {
            "observations": stacked(list(numbers), np.uint8),
            "places": np.array(places, np.int64).reshape(2, len(self)),
            "steps": self.steps,
            "complete": self.complete,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""
        keys = [row.tobytes() for row in state["observations"]]
        self.before, self.after = ([keys[place] for place in places] for places in state["places"].tolist())
        self.steps[:], self.complete = state["steps"], state["complete"]
