"""The multi-task linear bandit, in its single and its vector form."""

from typing import Any

import numpy as np

from latent_gym.envs.bandit.linear_tasks import LinearTasks
from latent_gym.envs.bandit.stepping import BanditEnv, BanditVectorEnv
from latent_gym.envs.problem import split_options


class _HiddenTasks:
    """The truth behind the env, for those who measure agents.

    Attributes:
        model: the `LinearTasks`, with their `subspace` and `parameters`.
    """

    def _build(self, model_seed: int, arguments: dict[str, Any]) -> LinearTasks:
        self.model = LinearTasks(model_seed, **split_options(arguments, LinearTasks)[0])
        return self.model

    def diagnostics(self, agent: Any) -> dict[str, float]:
        """The rank of `agent.subspace`, and the sine of the widest angle from the true subspace to it; or {}.

        Fixed arms show the subspace only within their span, so there the angle is left out.
        """
        learned, truth = getattr(agent, "subspace", None), self.model.subspace
        if learned is None:
            return {}
        found = {"rank": float(learned.shape[1])}
        if self.model.fixed_arms is None:
            found["subspace_error"] = float(np.linalg.norm(truth - learned @ (learned.T @ truth), 2))
        return found


class MultiTaskLinearBanditEnv(_HiddenTasks, BanditEnv):
    """Many linear bandits whose parameters lie in one hidden subspace.

    ## Action Space
    `Discrete(n_arms)`: a row of the arms on offer. Any other action raises `ValueError`.

    ## Observation Space
    `{"task": Discrete(n_tasks), "arms": Box(n_arms, dimension)}`, with float32 features.

    ## Rewards
    The chosen arm's features times the task's unit parameter vector, plus Gaussian noise; or a click.

    ## Starting State
    Task 0 after a reset with a seed. A reset without one keeps the turn.

    ## Episode End
    None. `gym.make` truncates after 1,000 steps unless `max_episode_steps=-1`.

    ## Information
    `regret`: the best arm's mean reward less the chosen arm's; 0.0 after a reset.

    ## Arguments
    - `n_tasks` (50), `dimension` (50), `rank` (3), `n_arms` (20), `noise` (0.1, a standard deviation).
    - `arms`: "fresh" from N(0, I/d) at each step; "correlated", where features i and j have the correlation
      0.9^|i-j|; or "fixed", one set of unit arms for all tasks and steps.
    - `n_outliers` (0): so many of the last tasks are orthogonal to the subspace.
    - `leak` (0): the share of every other task's squared length that lies outside the subspace.
    - `arrivals`: "turns", "uniform", "zipf" (task p at the rate 1/(p+1)), or a rate for each task.
    - `click_rate`: if given, rewards are 0 or 1, with log-odds logit(click_rate) + sqrt(d) x . theta.
    - `model_seed`: picks the subspace, the tasks and fixed arms. The reset seed drives the rest.
    - `render_mode`: "rgb_array" or "ansi"; both show the arms' true worth.
    """

    def __init__(self, *, model_seed: int = 0, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(self._build(model_seed, arguments), render_mode)


class MultiTaskLinearBanditVectorEnv(_HiddenTasks, BanditVectorEnv):
    """`num_envs` copies of one `MultiTaskLinearBanditEnv`. Copy i starts at task i."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        model_seed: int = 0,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(self._build(model_seed, arguments), num_envs, 1, max_episode_steps, render_mode)
