"""The deep baseline with a memory."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import sb3_contrib
from gymnasium import spaces


class RecurrentPPO(sb3_contrib.RecurrentPPO):
    """sb3-contrib's RecurrentPPO with its defaults, also shown its last action and reward.

    A hidden label shows in what actions do and pay, and the library's LSTM is fed only observations. For the
    library's class on the bare observations, name `sb3_contrib:RecurrentPPO`.
    """

    def __init__(self, env: gym.Env[Any, Any], device: str = "auto", **options: Any) -> None:
        super().__init__("MultiInputLstmPolicy", LastStepShown(env), device=device, **options)


class LastStepShown(gym.Wrapper[Any, Any, Any, Any]):
    """Adds the key "last_step": the flattened action and the reward, or zeros after a reset."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._size = spaces.flatdim(env.action_space) + 1
        last_step = spaces.Box(-np.inf, np.inf, (self._size,), np.float32)
        self.observation_space = spaces.Dict({**self._keyed(env.observation_space), "last_step": last_step})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return {**self._keyed(obs), "last_step": np.zeros(self._size, np.float32)}, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        flat_action: Any = spaces.flatten(self.action_space, action)
        last_step = np.append(flat_action, float(reward)).astype(np.float32)
        return {**self._keyed(obs), "last_step": last_step}, reward, terminated, truncated, info

    def _keyed(self, value: Any) -> Any:
        return value if isinstance(self.env.observation_space, spaces.Dict) else {"observation": value}
