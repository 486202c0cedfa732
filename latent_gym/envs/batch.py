"""The base of the native vector envs: spaces, checks of actions, time limits and autoreset."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from latent_gym.mdp.checks import Floats, Indices, whole_number

MAX_COPIES = 1_000_000
RENDER_METADATA = {"render_modes": ["rgb_array", "ansi"], "render_fps": 8}

Flags = NDArray[np.bool_]


def checked_render_mode(render_mode: str | None) -> str | None:
    """`render_mode`, if our envs have it."""
    if render_mode not in (None, "rgb_array", "ansi"):
        raise ValueError(f"render_mode must be 'rgb_array', 'ansi' or None, got {render_mode!r}")
    return render_mode


class BatchEnv(VectorEnv[Any, Any, Any], ABC):
    """Copies of one env, stepped together as arrays, with Gymnasium's default `NextStep` autoreset.

    A subclass writes `_restart`, `_advance` and `_observe`, and draws from `self.np_random`.
    `max_episode_steps` of None or -1 means no time limit.
    """

    metadata: dict[str, Any] = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        observation_space: Space[Any],
        action_space: Discrete,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, high=MAX_COPIES)
        self.render_mode = checked_render_mode(render_mode)
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)
        self._n_actions = int(action_space.n)
        self._time_limit = int(np.iinfo(np.intp).max)
        if max_episode_steps not in (None, -1):
            self._time_limit = whole_number("max_episode_steps", max_episode_steps)
        self._elapsed = np.zeros(self.num_envs, np.intp)
        self._ended: Indices | None = None  # The copies that the next step resets; None before any reset.
        self._everywhere = np.ones(self.num_envs, np.bool_)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Restart every copy. The copies share one random stream, which a list of seeds fixes jointly."""
        if options and "reset_mask" in options:
            raise ValueError(
                "this env resets its copies itself; for reset_mask, use vectorization_mode='sync'"
            )
        if isinstance(seed, Sequence):
            self.np_random = np.random.default_rng(seed)
        else:
            super().reset(seed=seed)
        self._elapsed[:] = 0
        self._ended = np.empty(0, np.intp)
        self._restart(np.arange(self.num_envs))
        return self._observe(), {"regret": np.zeros(self.num_envs), "_regret": self._everywhere.copy()}

    def step(self, actions: Any) -> tuple[Any, Floats, Flags, Flags, dict[str, Any]]:
        """Step every copy, except that a copy whose episode has just ended is reset and paid nothing."""
        ended = self._ended
        if ended is None:
            raise ResetNeeded("call reset() before step()")
        rewards, terminated, regrets = self._advance(self._checked(actions))
        self._elapsed += 1
        if len(ended):
            self._restart(ended)
            self._elapsed[ended] = rewards[ended] = regrets[ended] = terminated[ended] = False
        truncated = self._elapsed >= self._time_limit
        self._ended = (terminated | truncated).nonzero()[0]
        info = {"regret": regrets, "_regret": self._everywhere.copy()}
        return self._observe(), rewards, terminated, truncated, info

    def _checked(self, actions: Any) -> Indices:
        given = np.asarray(actions)
        if given.shape == self._elapsed.shape and given.dtype.kind in "iu":
            indices = given.astype(np.intp, copy=False)
            unsigned = indices.view(np.uintp)  # Negative actions become huge, so one bound checks both ends.
            if unsigned.item(unsigned.argmax()) < self._n_actions:
                return indices
        raise ValueError(
            f"illegal actions {given!r}: expected {self.num_envs} integers from 0 to {self._n_actions - 1}"
        )

    @abstractmethod
    def _restart(self, copies: Indices) -> None:
        """Begin a new episode in each of `copies`."""

    @abstractmethod
    def _advance(self, actions: Indices) -> tuple[Floats, Flags, Floats]:
        """Step all copies, those about to restart too. Returns new arrays: rewards, terminated, regrets."""

    @abstractmethod
    def _observe(self) -> Any:
        """A new batch of observations. Called once after each reset and each step."""
