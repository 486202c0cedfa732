"""The rich-observation env, in its single and its vector form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latent_gym.data.streams import random_stream
from latent_gym.envs.drawing import Layout
from latent_gym.envs.emissions.arrays import HadamardEmission, ImageEmission, VectorEmission
from latent_gym.envs.emissions.base import Emission
from latent_gym.envs.emissions.ids import IdEmission
from latent_gym.envs.latent import LatentEnv, LatentVectorEnv
from latent_gym.envs.problem import Problem, chosen, split_options
from latent_gym.envs.rich.learned_states import decoding_score
from latent_gym.envs.rich.models import MODELS, from_arrays
from latent_gym.mdp import FiniteMDP, solve_average_reward


def _ids(layout: Layout, rng: np.random.Generator, ids_per_state: Any = 20) -> Emission:
    return IdEmission(layout.n_states, rng, ids_per_state)


EMISSIONS: dict[str, Callable[..., Emission]] = {
    "ids": _ids,
    "vector": VectorEmission,
    "image": ImageEmission,
    "hadamard": HadamardEmission,
}


class _HiddenStates:
    """The truth behind a rich-observation env, for those who measure agents.

    Attributes:
        model: the hidden `FiniteMDP`.
        optimum: its gain, bias, optimal policy and gaps.
        emission: how states become observations. For ids, `emission.owners[id]` is the state.
        layout: the cell of each state in pictures.
    """

    def _build(self, model_seed: int, model: str = "grid", emission: str = "ids", **options: Any) -> Problem:
        make_model = from_arrays if "transitions" in options else chosen("model", model, MODELS)
        make_emission = chosen("emission", emission, EMISSIONS)
        model_options, emission_options = split_options(options, make_model, make_emission)
        self.model: FiniteMDP
        self.model, self.layout = make_model(random_stream(model_seed, "model"), **model_options)
        self.emission = make_emission(self.layout, random_stream(model_seed, "emission"), **emission_options)
        self.optimum = solve_average_reward(self.model)
        return Problem(self.model, self.emission, self.optimum.gaps[None], self.layout)

    def diagnostics(self, agent: Any) -> dict[str, float]:
        """{"ari": how well `agent.decode` matches the states in which it can have to act}, or {}."""
        entered = self.model.start + self.model.matrix.sum(0) > 0
        return decoding_score(agent, self.emission, np.flatnonzero(entered & ~self.model.terminal))


class RichObsEnv(_HiddenStates, LatentEnv):
    """A small finite MDP whose states show only through rich observations.

    ## Action Space
    `Discrete(A)`. On grids: 0 up, 1 right, 2 down, 3 left. Any other action raises `ValueError`.

    ## Observation Space
    Set by `emission`: `Discrete(Y)` for "ids", a float32 `Box` for "vector" and "hadamard", and a uint8 `Box`
    of shape (height, width, 1) for "image". Each id belongs to exactly one state.

    ## Rewards
    The hidden model's. The built-in ones lie in [0, 1].

    ## Starting State
    Drawn from `model.start`.

    ## Episode End
    At a terminal state, which only the lock and users' models have. The other models are continuing, and
    `gym.make` truncates them after 1,000 steps unless `max_episode_steps=-1`.

    ## Information
    `regret`: the expected loss of the action against the optimum; 0.0 after a reset.

    ## Arguments
    - `model`: "grid", "river-swim", "random", "trap" or "lock", with that builder's arguments.
    - `transitions`, `rewards`, `start`, `terminal`, `bernoulli`: your own `FiniteMDP`, in place of `model`.
    - `emission`: "ids", "vector", "image" or "hadamard", with that builder's arguments.
    - `model_seed`: picks the hidden model and emissions. The reset seed drives only the noise.
    - `render_mode`: "rgb_array" or "ansi"; both show the hidden state.
    """

    def __init__(self, *, model_seed: int = 0, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(self._build(model_seed, **arguments), render_mode)

    @property
    def state(self) -> int:
        """The current hidden state."""
        return self._state


class RichObsVectorEnv(_HiddenStates, LatentVectorEnv):
    """`num_envs` copies of one `RichObsEnv`, with the same arguments."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        model_seed: int = 0,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(self._build(model_seed, **arguments), num_envs, max_episode_steps, render_mode)
