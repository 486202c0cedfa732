"""What all our agents share: spaces, a seeded stream, SB3's `predict`, saving and loading."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from latent_agents.autoreset import AutoresetFilter
from latent_gym.data.archive import load_archive, save_archive
from latent_gym.data.files import StrPath
from latent_gym.data.streams import random_stream


class BaseAgent(ABC):
    """An agent that sees only spaces and observations.

    Args:
        observation_space, action_space: those of one env, also when batches come from a vector env.
        seed: fixes all the agent's randomness.
        autoreset_mode: the vector env's `metadata["autoreset_mode"]`. Without it the agent works the mode
            out, and until then skips the rows around an episode's end that might be resets.
    """

    format_version: ClassVar[int] = 1

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self._rng = random_stream(seed, "agent")
        self._autoreset = AutoresetFilter(autoreset_mode)

    @abstractmethod
    def act(self, obs: Any) -> Any:
        """Choose an action for one observation, or an array of actions for a batch."""

    @abstractmethod
    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        """Learn from one step or one batch. Bad input raises `ValueError` and changes nothing."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """Stable-Baselines3's call: the best known action, or the exploring one if not `deterministic`.

        It learns nothing and leaves the course of training unchanged.
        """
        return self._predict(observation, deterministic), None

    def save(self, path: StrPath) -> None:
        """Write the agent to `path`, atomically."""
        content = {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "options": self._get_options(),
            "rng": self._rng,
            "autoreset": self._autoreset.get_state(),
            "state": self._get_state(),
        }
        save_archive(path, type(self).__name__, self.format_version, content)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved agent, which goes on exactly as the saved one would have."""
        content = load_archive(path, cls.__name__, cls.format_version)
        agent = cls(content["observation_space"], content["action_space"], **content["options"])
        agent._rng = content["rng"]
        agent._autoreset = AutoresetFilter.from_state(content["autoreset"])
        agent._set_state(content["state"])
        return agent

    @abstractmethod
    def _predict(self, obs: Any, deterministic: bool) -> Any:
        """The action or actions for `predict`, with no effect on later calls of `act` and `observe`."""

    def _get_options(self) -> dict[str, Any]:
        """The constructor's own keyword arguments."""
        return {}

    @abstractmethod
    def _get_state(self) -> dict[str, Any]:
        """All that was learned, in the types that `save_archive` takes."""

    @abstractmethod
    def _set_state(self, state: dict[str, Any]) -> None:
        """Take over what `_get_state` returned."""


def checked_outcomes(
    count: int, reward: Any, terminated: Any, truncated: Any
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """The rewards and end flags of `count` steps as new flat arrays. Raises `ValueError`."""
    try:
        rewards = np.array(reward, np.float64).reshape(count)
        flags = np.empty((2, count), np.bool_)
        flags[0], flags[1] = terminated, truncated
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected a reward and two end flags for each of {count} steps: {error}") from None
    if not np.isfinite(rewards).all():
        raise ValueError(f"a reward must be a finite number, got {rewards[~np.isfinite(rewards)][0]}")
    return rewards, flags[0], flags[1]
