"""statisticalRL's tabular learners behind our act/observe calls."""

import importlib
from typing import Any

import numpy as np


class StatisticalRL:
    """`name` is UCRL2, UCRL3 or PSRL. For continuing tasks with rewards in [0, 1]."""

    def __init__(self, name: str, observation_space: Any, action_space: Any, seed: int = 0) -> None:
        np.infty = np.inf  # UCRL3 uses this name, which NumPy 2 dropped.  # noqa: NPY201
        np.random.seed(seed)  # They draw from the global generator.  # noqa: NPY002
        kind = getattr(importlib.import_module(f"statisticalrl_learners.MDPs_discrete.{name}"), name)
        self._learner = kind(int(observation_space.n), int(action_space.n), 0.05)
        self._started = False

    def act(self, obs: int) -> int:
        if not self._started:
            self._learner.reset(obs)
            self._started = True
        return int(self._learner.play(obs))

    def observe(self, obs: int, action: int, reward: float, next_obs: int, *ends: bool) -> None:
        self._learner.update(obs, action, reward, next_obs)
