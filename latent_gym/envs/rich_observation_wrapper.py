"""A wrapper that hides any env's discrete states behind many ids."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np
from gymnasium import Env, Wrapper
from gymnasium.spaces import Discrete
from gymnasium.utils import RecordConstructorArgs

from latent_gym.data.streams import random_stream
from latent_gym.envs.emissions.ids import IdEmission
from latent_gym.envs.rich.learned_states import decoding_score


class RichObservation(Wrapper[int, Any, Any, Any], RecordConstructorArgs):
    """Show each state of a `Discrete`-observation env as one of its own `ids_per_state` ids, drawn anew.

    Everything else passes through, and the inner env runs exactly as it would without the wrapper.

    Args:
        env: an env whose observation space is `Discrete`, with any start.
        ids_per_state: one number, or one for each state.
        model_seed: picks which ids each state owns, and their weights. The reset seed drives the draws.

    Attributes:
        emission: `emission.owners[id]` is the state behind an id, counted from 0.
    """

    def __init__(
        self, env: Env[Any, Any], ids_per_state: int | Sequence[int] = 10, model_seed: int = 0
    ) -> None:
        RecordConstructorArgs.__init__(self, ids_per_state=ids_per_state, model_seed=model_seed)
        Wrapper.__init__(self, env)
        space = env.observation_space
        if not isinstance(space, Discrete):
            raise ValueError(f"RichObservation needs a Discrete observation space, got {space}")
        self._first_state, self._n_states = int(space.start), int(space.n)
        self.emission = IdEmission(self._n_states, random_stream(model_seed, "emission"), ids_per_state)
        self.emission.seed(np.random.default_rng())
        self.observation_space = self.emission.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self.emission.seed(random_stream(seed, "observation"))
        return self._hide(state), info

    def step(self, action: Any) -> tuple[int, SupportsFloat, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(action)
        return self._hide(state), reward, terminated, truncated, info

    def diagnostics(self, agent: Any) -> dict[str, float]:
        """{"ari": how well `agent.decode` matches the inner env's states}, or {}."""
        return decoding_score(agent, self.emission, np.arange(self._n_states))

    def _hide(self, state: Any) -> int:
        index = int(state) - self._first_state
        if not 0 <= index < self._n_states:
            raise ValueError(f"the wrapped env gave {state!r}, which is outside {self.env.observation_space}")
        return self.emission.emit(index)
