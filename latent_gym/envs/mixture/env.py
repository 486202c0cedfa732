"""The mixture env, in its single and its vector form."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from latent_gym.data.streams import random_stream
from latent_gym.data.trajectories import Trajectories
from latent_gym.envs.drawing import Layout
from latent_gym.envs.emissions.ids import UnlabelledEmission
from latent_gym.envs.latent import LatentEnv, LatentVectorEnv
from latent_gym.envs.mixture import chains, gridworlds
from latent_gym.envs.mixture.generator import TrajectoryGenerator
from latent_gym.envs.problem import Problem, chosen, split_options
from latent_gym.mdp import MixtureMDP, solve_finite_horizon
from latent_gym.mdp.checks import whole_number, within_limit

MAX_ACTION_VALUES = 100_000_000
_DIAGNOSTIC_TRAJECTORIES = 300

MODELS: dict[str, Callable[..., tuple[MixtureMDP, Layout]]] = {
    "grid": gridworlds.paper_grid,
    "permuted": gridworlds.permuted,
    "wind": gridworlds.windy,
    "random": chains.random_mixture,
    "bump": chains.bump,
}


class _HiddenLabel:
    """The truth behind a mixture env, for those who measure agents and estimators.

    Attributes:
        model: the hidden `MixtureMDP`.
        horizon: the number of steps in an episode.
        optimal_return: the expected return of an episode for an agent that is told the label.
    """

    def _build(self, model_seed: int, model: str = "grid", horizon: int = 50, **options: Any) -> Problem:
        make_model = chains.from_arrays if "transitions" in options else chosen("model", model, MODELS)
        self.horizon = whole_number("horizon", horizon, high=100_000)
        (model_options,) = split_options(options, make_model, also=["horizon"])
        self.model: MixtureMDP
        self.model, layout = make_model(random_stream(model_seed, "model"), **model_options)
        joint = self.model.joint
        within_limit(
            "action values (horizon x K x S x A)", self.horizon * joint.rewards.size, MAX_ACTION_VALUES
        )
        action_values = solve_finite_horizon(joint, self.horizon)
        values = action_values.max(-1, keepdims=True)
        self.optimal_return = float(joint.start @ values[0, :, 0])
        emission = UnlabelledEmission(self.model.n_states)
        return Problem(joint, emission, values - action_values, layout, self.horizon)

    def generate(self, n_trajectories: int, length: ArrayLike, seed: int | None = None) -> Trajectories:
        """Trajectories under the behaviour policies, with their true `labels`. The env itself is not touched.

        `length` counts steps, and is one number or one for each trajectory. Chains have no actions, and a
        model that never pays has no rewards.
        """
        return self._generator.generate(n_trajectories, length, random_stream(seed, "trajectory"))

    def diagnostics(self, agent: Any) -> dict[str, float]:
        """{"clustering_error": of `agent.classify` on a fixed set of generated episodes}, or {}."""
        if not hasattr(agent, "classify"):
            return {}
        from latent_gym.metrics import clustering_error

        data = self._generator.generate(
            _DIAGNOSTIC_TRAJECTORIES, self.horizon, random_stream(0, "diagnostics")
        )
        assert data.labels is not None
        return {"clustering_error": clustering_error(data.labels, agent.classify(data))}

    @cached_property
    def _generator(self) -> TrajectoryGenerator:
        return TrajectoryGenerator(self.model)


class MixtureEnv(_HiddenLabel, LatentEnv):
    """Each reset draws a hidden label, which picks the episode's start law, dynamics and rewards.

    ## Action Space
    `Discrete(A)`; `Discrete(1)` for chains. Any other action raises `ValueError`.

    ## Observation Space
    `Discrete(S)`: the state. The label is never shown.

    ## Rewards
    Those of the episode's component.

    ## Starting State
    A label drawn from `model.weights`, then a state from that component's start law.

    ## Episode End
    The env truncates an episode after `horizon` steps. Users' models can also have terminal states.

    ## Information
    `regret`: the expected loss of the action, over the rest of the episode, against the optimum that knows
    the label; 0.0 after a reset.

    ## Arguments
    - `model`: "grid", "random", "bump", "permuted" or "wind", with that builder's arguments.
    - `transitions`, `rewards`, `start`, `weights`, `policies`, `terminal`, `bernoulli`: your own mixture, in
      place of `model`; see `MixtureMDP.from_arrays`.
    - `horizon`: the number of steps in an episode.
    - `model_seed`: picks a random model. The reset seed drives only the noise and the labels.
    - `render_mode`: "rgb_array" or "ansi".
    """

    def __init__(self, *, model_seed: int = 0, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(self._build(model_seed, **arguments), render_mode)
        self._elapsed = 0

    @property
    def label(self) -> int:
        """The current episode's hidden label."""
        return self._state // self.model.n_states

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        self._elapsed = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        elapsed, state = self._elapsed, self._state
        if elapsed == self.horizon:
            raise ResetNeeded("call reset() before step(): the episode has reached its horizon")
        obs, reward, terminated, _, info = LatentEnv.step(self, action)
        info["regret"] = self._problem.gaps.item(elapsed, state, int(action))
        self._elapsed = elapsed = elapsed + 1
        return obs, reward, terminated, elapsed == self.horizon, info


class MixtureVectorEnv(_HiddenLabel, LatentVectorEnv):
    """`num_envs` copies of one `MixtureEnv`, with the same arguments. Each copy draws its own labels."""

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
