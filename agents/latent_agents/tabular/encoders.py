"""Turning observations into ids 0, 1, 2, ... in the order of first sight."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.experience import Experience
from latent_gym.experiment.protocol import UnsupportedSpaceError

UNSEEN = -1


class Encoder(ABC):
    """Names observations. A *key* is an observation that has been checked against the space.

    Attributes:
        ids: the ids of keys that are hashable. The agent looks observations up here before all else.
    """

    warm_up: ClassVar[int] = 100
    """The least number of uniformly random steps before the first states are formed."""

    def __init__(self) -> None:
        self.ids: dict[Hashable, int] = {}

    @abstractmethod
    def keys(self, obs: Any) -> tuple[list[Any], bool]:
        """The keys of one observation or of a batch, and whether it was one. Raises `ValueError`."""

    @abstractmethod
    def find(self, key: Any) -> int:
        """The key's id, or `UNSEEN`."""

    def find_all(self, obs: Any) -> tuple[Ints, bool]:
        """The ids of one observation or of a batch, and whether it was one. Raises `ValueError`."""
        keys, single = self.keys(obs)
        return np.array(list(map(self.find, keys)), np.int64), single

    @abstractmethod
    def admit(self, key: Any) -> int:
        """The key's id. A key that has none gets the next free one."""

    def remember(self, key: Any, action: int, reward: float, next_key: Any, terminated: bool) -> None:  # noqa: B027
        """Take note of a step whose observations are not in `ids`."""

    def refit(
        self, experience: Experience, states: Ints, rng: np.random.Generator
    ) -> tuple[Experience, Ints]:
        """Revise the ids before the decoder runs. Returns the experience and the states under the new ids."""
        return experience, states

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs to carry on."""

    @abstractmethod
    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""


class DiscreteEncoder(Encoder):
    """For Discrete, MultiDiscrete and MultiBinary spaces, and Tuples and Dicts of them.

    A key is an int for a Discrete space, and otherwise the flat tuple of the observation's parts.
    """

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self._space = space
        self._low, self._high = _bounds(space)
        self._scalar = isinstance(space, spaces.Discrete)
        self._legal = range(self._low[0], self._high[0]) if self._scalar else range(0)

    def keys(self, obs: Any) -> tuple[list[Any], bool]:
        if type(obs) is int and obs in self._legal:
            return [obs], True
        try:
            parts = _flatten(self._space, obs)
        except (TypeError, ValueError, KeyError, IndexError) as error:
            raise ValueError(f"observation {obs!r} does not fit {self._space}: {error}") from None
        rows = np.atleast_2d(parts)
        legal = (rows >= self._low) & (rows < self._high) & (rows == np.floor(rows))
        if not legal.all():
            culprit = obs if parts.ndim == 1 else rows[legal.all(axis=1).argmin()].squeeze().tolist()
            raise ValueError(f"observation {culprit!r} is outside {self._space}")
        return self._as_keys(rows.astype(np.int64)), parts.ndim == 1

    def _as_keys(self, rows: Ints) -> list[Any]:
        return list(rows[:, 0].tolist() if self._scalar else map(tuple, rows.tolist()))

    def find(self, key: Any) -> int:
        return self.ids.get(key, UNSEEN)

    def admit(self, key: Any) -> int:
        return self.ids.setdefault(key, len(self.ids))

    def get_state(self) -> dict[str, Any]:
        return {"observations": np.array(list(self.ids), np.int64).reshape(-1, len(self._low))}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for key in self._as_keys(state["observations"]):
            self.admit(key)


def _bounds(space: Space[Any]) -> Ints:
    """The least value, and one more than the greatest, of each part of an observation: shape (2, parts)."""
    if isinstance(space, spaces.Discrete):
        return np.array([[int(space.start)], [int(space.start) + int(space.n)]])
    if isinstance(space, spaces.MultiDiscrete):
        return np.cumsum([space.start.ravel(), space.nvec.ravel()], axis=0, dtype=np.int64)
    if isinstance(space, spaces.MultiBinary):
        return _bounds(spaces.MultiDiscrete(np.full(space.shape, 2)))
    if isinstance(space, spaces.Tuple | spaces.Dict) and len(space):
        return np.hstack(
            [_bounds(part) for part in (space.values() if isinstance(space, Mapping) else space)]
        )
    raise UnsupportedSpaceError(
        f"observations must be Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those, not {space}"
    )


def _flatten(space: Space[Any], obs: Any) -> Any:
    """Shape (parts,) for one observation, and (batch, parts) for a batch."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flatten(part, obs[name]) for name, part in space.items()], axis=-1)
    if isinstance(space, spaces.Tuple):
        return np.concatenate([_flatten(*pair) for pair in zip(space, obs, strict=True)], axis=-1)
    values, shape = np.asarray(obs), space.shape or ()
    if values.dtype.kind not in "biuf":
        raise TypeError("expected whole numbers")
    if values.shape == shape:
        return values.reshape(-1)
    if values.shape[1:] == shape:
        return values.reshape(len(values), int(np.prod(shape)))
    raise ValueError(f"expected shape {shape}, or a batch of those")
