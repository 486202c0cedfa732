"""The baseline that learns nothing."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from latent_agents.base import BaseAgent, checked_outcomes
from latent_gym.data.streams import random_stream

_DRAWN_AHEAD = 1024


class RandomAgent(BaseAgent):
    """Acts at random, in any action space."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed=seed, autoreset_mode=autoreset_mode)
        self._predict_rng = random_stream(seed, "predict")
        self._drawn: list[int] = []
        self._ids, self._actions = _integers(observation_space), _integers(action_space)

    def act(self, obs: Any) -> Any:
        count = None if type(obs) is int and obs in self._ids else _batch_size(self.observation_space, obs)
        if count is not None or not self._actions:
            return self._sample(count, self._rng)
        if not self._drawn:
            self._drawn = self._sample(_DRAWN_AHEAD, self._rng).tolist()
        return self._drawn.pop()

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        """Learns nothing, but refuses a bad reward, id or discrete action, as the other agents do."""
        if not (type(obs) is type(next_obs) is int and obs in self._ids and next_obs in self._ids):
            _batch_size(self.observation_space, obs)
            _batch_size(self.observation_space, next_obs)
        if not (type(action) is int and action in self._actions):
            _batch_size(self.action_space, action)
        if not (isinstance(reward, float | int) and math.isfinite(reward)):
            checked_outcomes(np.size(reward), reward, terminated, truncated)

    def _predict(self, obs: Any, deterministic: bool) -> Any:
        return self._sample(_batch_size(self.observation_space, obs), self._predict_rng)

    def _sample(self, count: int | None, rng: np.random.Generator) -> Any:
        if self._actions:
            return rng.integers(self._actions.start, self._actions.stop, count)
        space = copy.deepcopy(self.action_space) if count is None else batch_space(self.action_space, count)
        space.seed(int(rng.integers(2**63)))
        return space.sample()

    def _get_state(self) -> dict[str, Any]:
        return {"drawn": np.array(self._drawn, np.int64), "predict_rng": self._predict_rng}

    def _set_state(self, state: dict[str, Any]) -> None:
        self._drawn, self._predict_rng = state["drawn"].tolist(), state["predict_rng"]


def _integers(space: Space[Any]) -> range:
    return range(space.start, space.start + space.n) if isinstance(space, spaces.Discrete) else range(0)


def _batch_size(space: Space[Any], value: Any) -> int | None:
    """How many elements of `space` the batch `value` holds; None for a single one."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        key: Any = next(iter(space.keys())) if isinstance(space, spaces.Dict) else 0
        return _batch_size(space[key], value[key])
    if space.shape is None:
        return None
    array = np.asarray(value)
    if isinstance(space, spaces.Discrete):
        ids, legal = array.ravel().tolist(), _integers(space)
        if array.dtype.kind not in "iu" or min(ids) not in legal or max(ids) not in legal:
            raise ValueError(f"{value!r} is not in {space}")
    if space.shape not in (array.shape, array.shape[1:]):
        raise ValueError(f"expected an element of {space} or a batch of them, got shape {array.shape}")
    return None if array.shape == space.shape else len(array)
