"""The wrapper that measures every agent, whoever owns the loop."""

import math
from collections.abc import Callable
from operator import index
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

TOTALS = ("regret", "reward", "episodes", "episode_reward")


class OutOfSteps(Exception):
    """Stops an algorithm that asks for more steps than the run has."""


def round_steps(steps: int) -> list[int]:
    """The numbers 1, 2, 5, 10, 20, ... below `steps`, and `steps` itself."""
    rounds = (digit * 10**power for power in range(len(str(steps))) for digit in (1, 2, 5))
    return [*(each for each in rounds if each < steps), steps]


def checkpoints(steps: int) -> list[int]:
    """The steps at which totals are kept: 200 evenly spaced ones, and the round ones."""
    return sorted({-(-steps * part // 200) for part in range(1, 201)}.union(round_steps(steps)))


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Sums regret and reward over exactly `steps` steps, and keeps the sums at `checkpoints(steps)`.

    The first reset uses `seed` and later ones use none, whatever seeds the caller passes, so that all agents
    meet the same noise. `on_checkpoint` is told the number of steps taken.
    """

    def __init__(
        self, env: gym.Env[Any, Any], steps: int, seed: int, on_checkpoint: Callable[[int], None]
    ) -> None:
        super().__init__(env)
        self.checkpoints = checkpoints(steps)
        self._seed: int | None = seed
        self._on_checkpoint = on_checkpoint
        self._step = env.step
        space = env.action_space
        self._actions = (
            range(space.start, space.start + space.n) if isinstance(space, gym.spaces.Discrete) else None
        )
        self._rows: list[tuple[float, float, int, float]] = []
        self._until_checkpoint = 1
        self._regret = self._reward = self._episode_reward = self._reward_at_reset = 0.0
        self._episodes = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seed, self._seed = self._seed, None
        self._reward_at_reset = self._reward
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        try:
            legal = self._actions is None or index(action) in self._actions
        except TypeError:
            legal = False
        if not legal:
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        _, reward, terminated, truncated, info = outcome = self._step(action)
        # Without float(), a float32 reward would make the sum float32.
        self._reward += float(reward)
        self._regret += float(info["regret"]) if "regret" in info else math.nan
        if terminated or truncated:
            self._episodes += 1
            self._episode_reward += self._reward - self._reward_at_reset
        self._until_checkpoint -= 1
        if not self._until_checkpoint:
            self._keep_totals()
        return outcome

    def totals(self) -> dict[str, NDArray[np.float64]]:
        """Each of `TOTALS` at each checkpoint. Regret is NaN if the env does not report it at every step."""
        if len(self._rows) < len(self.checkpoints):
            raise ValueError(f"the agent stopped before its {self.checkpoints[-1]:,} steps were taken")
        return dict(zip(TOTALS, np.array(self._rows).T.copy(), strict=True))

    def _keep_totals(self) -> None:
        step = self.checkpoints[len(self._rows)]
        if not math.isfinite(self._reward):
            raise ValueError(f"the env gave a NaN or infinite reward within the first {step:,} steps")
        self._rows.append((self._regret, self._reward, self._episodes, self._episode_reward))
        if len(self._rows) < len(self.checkpoints):
            self._until_checkpoint = self.checkpoints[len(self._rows)] - step
        else:
            self._step = _refuse_step
        self._on_checkpoint(step)


def _refuse_step(action: Any) -> Any:
    raise OutOfSteps
